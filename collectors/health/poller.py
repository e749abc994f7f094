"""Polls one health URL."""

from __future__ import annotations

import asyncio
import time

from breakerboard._protocol.reports import CheckReport, CheckStatus
from collectors.config import HealthSource
from collectors.health import parsing
from collectors.polling.http import MIB, Client, NotAsked, ReplyTooLarge, SourceError, refusal
from collectors.polling.poller import Poller, PollResult
from model.formats import counted

MOST_BYTES = MIB
# Reading more than this would hold up the other polls, and the API.
_READ_IN_PLACE = 32 * 1024
_ACCEPT = "application/json, application/health+json, */*;q=0.8"
# These say that the URL or the credentials are wrong, more than that the service is.
_MISDIRECTED = (401, 403, 404, 405)


class HealthPoller(Poller):
    def __init__(self, source: HealthSource) -> None:
        super().__init__(source)
        self._client = Client(source, source.url, MOST_BYTES)

    async def poll(self) -> PollResult:
        started = time.monotonic()
        try:
            reply = await self._client.get(_ACCEPT)
        except SourceError as error:
            cannot_tell = isinstance(error, NotAsked) or (isinstance(error, ReplyTooLarge) and error.status < 400)
            return self._failed("unknown" if cannot_tell else "down", str(error))
        latency_ms = round((time.monotonic() - started) * 1000, 2)
        if len(reply.body) > _READ_IN_PLACE:
            reading = await asyncio.to_thread(parsing.read, reply.status, reply.body)
        else:
            reading = parsing.read(reply.status, reply.body)
        status = reading.status or "unknown"
        redirects = 300 <= reply.status < 400 and status == "unknown"
        if redirects or (reply.status in _MISDIRECTED and not reading.components):
            return self._failed(status, refusal(reply.status, reply.headers.get("location")))
        notes = [reading.note] if reading.note else []
        if reading.slow_to_s and "interval_s" not in self.source.model_fields_set:
            self.interval_s = reading.slow_to_s
            notes.append(f"It is polled every {reading.slow_to_s:g} s. To poll more often, set interval_s")
        found = [f"{status} (HTTP {reply.status})"]
        found += [counted(len(reading.components), "component")] if reading.components else []
        found += [counted(len(reading.breakers), "breaker")] if reading.breakers else []
        own = CheckReport(self.name, status, latency_ms, reading.why)
        return PollResult(reading.system, ", ".join(found), None, notes, [own, *reading.components], reading.breakers)

    def _failed(self, status: CheckStatus, why: str) -> PollResult:
        finding = self.without_answer(why)
        finding.checks[:1] = [CheckReport(self.name, status, error=why)]
        return finding
