"""The routes."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any

import breakerboard as bb
from gateway.config.schema import GatewayConfig, ModelKind
from gateway.http.access import ClientKeys
from gateway.http.call_options import call_options
from gateway.http.errors import ErrorReply, for_callers_mistake, for_no_answer, for_shutdown
from gateway.http.exchange import HttpExchange
from gateway.model_request import ROUTES, MalformedRequest, ModelRequest
from gateway.providers.errors import ProviderError
from gateway.providers.events import EventBatch
from gateway.providers.failure_log import FailureLog
from gateway.services import ModelService

_ONE_MODEL = "/v1/models/"

log = logging.getLogger("breakerboard.gateway")


class GatewayRoutes:
    def __init__(self, config: GatewayConfig, services: Mapping[str, ModelService]) -> None:
        self._services = services
        self._kinds = {model.name: model.kind for model in config.models}
        self._failures = {
            (model.name, path.name): FailureLog(model.name, path.name)
            for model in config.models
            for path in model.providers
        }
        self._keys = ClientKeys(config.clients)
        self._most_bytes = round(config.max_body_mb * 1e6)
        self._routes: dict[str, tuple[str, Callable[[HttpExchange], Awaitable[None]]]] = {
            **{f"/v1/{route}": ("POST", partial(self._ask, kind)) for kind, route in ROUTES.items()},
            "/v1/models": ("GET", self._models),
            "/health": ("GET", self._health),
        }

    async def handle(self, method: str, path: str, exchange: HttpExchange) -> None:
        try:
            await self._dispatch(method, path, exchange)
        except ErrorReply as error:
            await exchange.refuse(error)
        except MalformedRequest as error:
            await exchange.refuse(ErrorReply(400, "invalid_request", str(error), param=error.field))
        except ProviderError as error:
            await exchange.refuse(for_callers_mistake(error).with_header("x-breakerboard-path", error.path))
        except asyncio.CancelledError:
            if not exchange.has_hung_up:
                await exchange.refuse(for_shutdown())
        except Exception:
            log.exception("request %s failed in the gateway", exchange.request_id)
            await exchange.refuse(ErrorReply(500, "internal_error", "The gateway failed. Its log says why."))

    async def _dispatch(self, method: str, path: str, exchange: HttpExchange) -> None:
        if path in self._routes:
            allowed, route = self._routes[path]
        elif path.startswith(_ONE_MODEL):
            allowed, route = "GET", partial(self._model, path.removeprefix(_ONE_MODEL))
        else:
            served = ", ".join(f"{method} {path}" for path, (method, _) in self._routes.items())
            raise ErrorReply(404, "unknown_url", f"The gateway serves {served}.")
        if method != allowed and (method, allowed) != ("HEAD", "GET"):
            raise ErrorReply(405, "method_not_allowed", f"{path} takes {allowed}.").with_header("allow", allowed)
        await route(exchange)

    async def _health(self, exchange: HttpExchange) -> None:
        """It says nothing of providers or Breakerboard, since restarting the gateway would mend neither."""
        await exchange.reply(200, b'{"status": "ok"}')

    async def _models(self, exchange: HttpExchange) -> None:
        self._keys.identify(exchange.headers)
        models = [_described(name) for name in self._services]
        await exchange.reply(200, json.dumps({"object": "list", "data": models}).encode())

    async def _model(self, name: str, exchange: HttpExchange) -> None:
        self._keys.identify(exchange.headers)
        if name not in self._services:
            raise self._no_such_model(name)
        await exchange.reply(200, json.dumps(_described(name)).encode())

    async def _ask(self, kind: ModelKind, exchange: HttpExchange) -> None:
        client = self._keys.identify(exchange.headers)
        request = ModelRequest(kind, await exchange.body(self._most_bytes))
        service = self._service_for(request)
        options = call_options(request, exchange.headers, client, exchange.request_id)
        exchange.cancel_on_hang_up()
        try:
            if request.streams:
                # Opened before any header is sent, so that a refusal can still have its status.
                async with service.astream(request, **options) as stream:
                    self._note_answer(request, stream, exchange)
                    await _relay(stream, exchange)
            else:
                answer = await service.acall(request, **options)
                self._note_answer(request, answer, exchange)
                await exchange.reply(200, answer.value)
        except bb.NoAnswer as refusal:
            self._log_failures(request, refusal.attempts)
            await exchange.refuse(for_no_answer(refusal, request.asked_waits_s))

    def _note_answer(
        self, request: ModelRequest, answer: bb.Answer[Any] | bb.AsyncStream[Any], exchange: HttpExchange
    ) -> None:
        exchange.add_header("x-breakerboard-path", str(answer.path))
        if answer.age_s is not None:
            exchange.add_header("age", str(int(answer.age_s)))
        if answer.degraded:
            self._log_failures(request, answer.attempts)

    def _log_failures(self, request: ModelRequest, attempts: Sequence[bb.Attempt]) -> None:
        for attempt in attempts:
            if failures := self._failures.get((request.model, attempt.path)):
                failures.note_attempt(attempt)

    def _no_such_model(self, name: str) -> ErrorReply:
        message = f"There is no model {name!r:.200}. The gateway has {', '.join(self._services)}."
        return ErrorReply(404, "model_not_found", message, param="model")

    def _service_for(self, request: ModelRequest) -> ModelService:
        if request.model not in self._services:
            raise self._no_such_model(request.model)
        if (kind := self._kinds[request.model]) and kind != request.kind:
            message = f"The model {request.model!r} is served at /v1/{ROUTES[kind]}."
            raise ErrorReply(400, "wrong_route", message, param="model")
        return self._services[request.model]


async def _relay(stream: bb.AsyncStream[EventBatch], exchange: HttpExchange) -> None:
    last = b""
    await exchange.begin_stream()
    async for batch in stream:
        # A client may hang up at [DONE], so the stream is first read to its end, to be cached and counted whole.
        if batch.is_last:
            last = batch.data
        else:
            await exchange.write(batch.data)
    await exchange.end(last)


def _described(model: str) -> dict[str, object]:
    return {"id": model, "object": "model", "created": 0, "owned_by": "breakerboard"}
