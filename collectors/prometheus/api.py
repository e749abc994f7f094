"""Asks a Prometheus. Its methods block."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import unquote_plus

import httpx
import msgspec
import requests
from prometheus_api_client import PrometheusConnect
from prometheus_api_client.exceptions import PrometheusApiClientException
from urllib3.exceptions import HTTPError
from urllib3.util import Retry

from collectors.polling.http import MIB, ReplyTooLarge, SourceError, in_plain_words, refusal, request_headers, trust
from collectors.prometheus.config import PrometheusSource
from collectors.prometheus.increases import STEP_S, MetricSeries
from collectors.prometheus.promql import Query
from model.rollups.tiers import floor_to
from model.times import from_ms

MOST_BYTES = 32 * MIB
_QUOTED_LABEL = re.compile(r'[{,]\s*"[^"]+"\s*[=!]')
_NOT_PROMETHEUS = "it does not answer as Prometheus does. For a /metrics URL, use [[scrape]] instead of [[prometheus]]"


class TooHeavy(SourceError):
    """A shorter window may work."""


class _Envelope(msgspec.Struct):
    status: str
    error: str = ""
    warnings: list[str] = []


class Api:
    def __init__(self, source: PrometheusSource) -> None:
        trust(source.ca_file)
        url = httpx.URL(source.url)
        self._timeout_s = source.timeout_s
        # A reply that was cut short is still a 200, and says so only here.
        self.warnings: list[str] = []
        self._session = requests.Session()
        self._session.trust_env = False
        self._session.stream = True
        self._session.verify = str(source.ca_file or os.environ.get("SSL_CERT_FILE", "")) or True
        self._session.params = dict(url.params)
        self._session.hooks["response"].append(self._read)
        base = str(url.copy_with(query=None, fragment=None)).rstrip("/").removesuffix("/api/v1")
        self._client = PrometheusConnect(
            base, headers=request_headers(source), retry=Retry(0), session=self._session, timeout=source.timeout_s
        )

    def close(self) -> None:
        self._session.close()

    def now_ms(self) -> int:
        """By Prometheus's own clock. Only as a vector do Prometheus and VictoriaMetrics answer it alike."""
        found = self.newest(Query(expression="vector(time())"))
        if not found:
            raise SourceError(_NOT_PROMETHEUS)
        return round(found[0].samples[-1][1] * 1000)

    def newest(self, query: Query) -> list[MetricSeries]:
        """A series that has vanished gives nothing, not zero."""
        return _series(self._ask(lambda: self._client.custom_query(str(query))))

    def between(self, start_ms: int, end_ms: int, query: Query) -> list[MetricSeries]:
        """A plain metric gives its very samples: steps would lose what came between the last one and a restart."""
        if not query.expression:
            window = f"{query}[{end_ms - start_ms}ms]"
            return _series(self._ask(lambda: self._client.custom_query(window, {"time": f"{end_ms / 1000:.3f}"})))
        start, end = (from_ms(floor_to(ms, STEP_S)) for ms in (start_ms, end_ms))
        return _series(self._ask(lambda: self._client.custom_query_range(str(query), start, end, str(STEP_S))))

    def _ask(self, call: Callable[[], Any]) -> Any:
        self._give_up_at = time.monotonic() + self._timeout_s
        try:
            return call()
        except (PrometheusApiClientException, KeyError, requests.JSONDecodeError):
            raise SourceError(_NOT_PROMETHEUS) from None
        except OSError as error:  # which all of requests' own are
            kind = TooHeavy if "no answer" in (why := in_plain_words(error, self._timeout_s)) else SourceError
            raise kind(why) from None

    def _read(self, response: requests.Response, **_: Any) -> None:
        """The client reads without limit, and drops the reply's error and warnings. This comes first."""
        body = bytearray()
        with response:
            while chunk := _next_chunk(response):
                body += chunk
                if len(body) > MOST_BYTES:
                    raise TooHeavy(f"{ReplyTooLarge(MOST_BYTES)}; narrow the selector")
                if time.monotonic() > self._give_up_at:
                    raise TimeoutError
        response._content = bytes(body)
        status, envelope = response.status_code, None
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            envelope = msgspec.json.decode(body, type=_Envelope)
        if envelope and envelope.error:
            is_quoting = _QUOTED_LABEL.search(unquote_plus(response.url)) and "unexpected" in envelope.error
            hint = "quoted label names need Prometheus 3; " if is_quoting else ""
            refused = f"{hint}Prometheus refused a query: {envelope.error}"
            raise (TooHeavy if status in (422, 503) else SourceError)(refused)
        if status not in (200, 404):
            raise SourceError(refusal(status, response.headers.get("location")))
        if status == 404 or envelope is None:
            raise SourceError(_NOT_PROMETHEUS)
        self.warnings += envelope.warnings


def _next_chunk(response: requests.Response) -> bytes:
    """Whatever has arrived, so that a reply that trickles is still held to the time limit."""
    try:
        return bytes(response.raw.read1(MIB, decode_content=True))
    except HTTPError as error:
        raise ConnectionError from error


def _series(result: list[Any]) -> list[MetricSeries]:
    if result and not isinstance(result[0], dict):
        raise SourceError("a query gives one number; it must give series with labels")
    found = [(each["metric"], each.get("values") or ([each["value"]] if "value" in each else [])) for each in result]
    return [
        MetricSeries(labels, [(round(t * 1000), float(v)) for t, v in samples]) for labels, samples in found if samples
    ]
