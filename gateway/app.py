"""One worker's ASGI app: it opens the connections and the services, serves, and closes them."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

from gateway.config.schema import GatewayConfig
from gateway.drain import Drain
from gateway.http.exchange import AsgiReceive, AsgiSend, HttpExchange
from gateway.http.routes import GatewayRoutes
from gateway.providers.calling import ProviderCall
from gateway.providers.connections import open_session
from gateway.providers.redaction import Redactor
from gateway.services import service_of


class GatewayApp:
    """Until it starts it holds only the config, so it can be sent to a worker, which never reads the file itself."""

    _routes: GatewayRoutes

    def __init__(self, config: GatewayConfig) -> None:
        self._config = config

    async def __call__(self, scope: Mapping[str, Any], receive: AsgiReceive, send: AsgiSend) -> None:
        if scope["type"] == "http":
            await self._routes.handle(scope["method"], scope["path"], HttpExchange(scope, receive, send))
        else:
            await self._lifespan(receive, send)

    async def _lifespan(self, receive: AsgiReceive, send: AsgiSend) -> None:
        await receive()
        async with AsyncExitStack() as stack:
            try:
                self._routes = await stack.enter_async_context(_opened(self._config))
            except ValueError as error:  # The SDK refuses what the environment says of Breakerboard.
                await send({"type": "lifespan.startup.failed", "message": str(error)})
                return
            await send({"type": "lifespan.startup.complete"})
            await receive()
        await send({"type": "lifespan.shutdown.complete"})


@asynccontextmanager
async def _opened(config: GatewayConfig) -> AsyncIterator[GatewayRoutes]:
    redactor = Redactor(path.api_key for model in config.models for path in model.providers if path.api_key)
    drain = Drain()
    drain.end_after_signal(config.drain_s)
    async with open_session() as session:
        make_function = partial(ProviderCall, session=session, redactor=redactor, drain=drain)
        # Side by side, since each may wait for Breakerboard.
        services = await asyncio.gather(*(asyncio.to_thread(service_of, each, make_function) for each in config.models))
        try:
            yield GatewayRoutes(config, {model.name: each for model, each in zip(config.models, services, strict=True)})
        finally:
            await asyncio.gather(*(asyncio.to_thread(service.close) for service in services))
