"""Reports the instance's state: at once when it changes, and every few seconds regardless."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Protocol
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from breakerboard._client.buffer import SendBuffer
from breakerboard._client.config_poller import ConfigPoller
from breakerboard._client.http import CLIENT, HttpClient, Unavailable
from breakerboard._concurrency.clock import SYSTEM
from breakerboard._log import Warnings, log
from breakerboard._protocol.reports import HEARTBEAT_S, Report, ReportReply

TICK_S = 0.25
GATHER_S = 0.02
SLOW_REPLY_S = 1


class ReportSource(Protocol):
    """The service, as the reporter sees it."""

    def describe(self) -> Report:
        """Bring the state up to date, and give it."""

    def acknowledged(self, report: Report, reply: ReportReply) -> None: ...


class Reporter:
    def __init__(
        self, server: HttpClient, source: ReportSource, buffer: SendBuffer, warnings: Warnings, poller: ConfigPoller
    ) -> None:
        self._server = server
        self._source = source
        self._buffer = buffer
        self._warnings = warnings
        self._poller = poller
        self._wake = threading.Event()
        self._sent: object = None
        self._due = 0.0
        self._epoch: float | None = None
        self._registered = self._signed_off = False
        self._one_at_a_time = threading.Lock()
        self._stop_after: Callable[[], object] | None = None
        self.not_before = 0.0
        self.standing_by = False
        """Set in a process that only starts workers. It is no instance, so it signs off and keeps quiet."""
        self.tried = threading.Event()

    def run(self) -> None:
        self._poller.tried.wait(1)  # Or the first report would show the instance behind on its config.
        while self._stop_after is None:
            self._poller.save()
            self._step(leaving=self.standing_by)
            if self._wake.wait(TICK_S) and self._stop_after is None:
                # Changes come in bunches. This also leaves the server free to hand a new config to the others first.
                time.sleep(GATHER_S)
            self._wake.clear()
        self._poller.save()
        self._stop_after()
        self._step(leaving=True, at_once=True)
        self._signed_off = True
        self._server.close()

    def wake(self) -> None:
        self._wake.set()

    def report_now(self) -> None:
        """Whether or not anything has changed: the server may have lost what it knew."""
        self._due = self.not_before = 0
        self._wake.set()

    def stop(self, after: Callable[[], object]) -> None:
        """Sign off once `after` returns."""
        self._stop_after = after
        self._wake.set()

    def epoch(self) -> float:
        """The server's time at zero on the monotonic clock. Until it is known, no record can be dated."""
        if self._epoch is None:
            self._step(leaving=False, at_once=True)
        if self._epoch is None:
            raise Unavailable("the server has not answered a report yet")
        return self._epoch

    def _step(self, *, leaving: bool, at_once: bool = False) -> None:
        try:
            # The sender reports too, when it needs the time. One at a time keeps an old state from arriving last.
            with self._one_at_a_time:
                if self._signed_off or (leaving and not self._registered):
                    return
                report, now = self._source.describe(), SYSTEM.now()
                news = leaving or now >= self._due or bool(report.transitions) or _gist(report) != self._sent
                if at_once or (news and now >= self.not_before):
                    self._send(report, leaving)
        except Exception as error:
            log.debug("a report failed", exc_info=True)
            self.not_before = SYSTEM.now() + self._server.pause_s(error)
        finally:
            self.tried.set()

    def _send(self, report: Report, leaving: bool) -> None:
        buffer = self._buffer
        report = replace(
            report,
            host=buffer.host,
            release=buffer.release,
            client=CLIENT,
            leaving=leaving,
            dropped=buffer.dropped,
            failed_judgements=buffer.failed_judgements,
        )
        # Often enough that no check looks stale, which it does after three of its intervals.
        self._due = SYSTEM.now() + min([HEARTBEAT_S, *(check.interval_s for check in report.checks)])
        self._sent, self._registered = None, True
        route = f"{self._server.service_route}/instances/{quote(buffer.instance, safe='')}"
        asked = SYSTEM.now()
        response = self._server.request("PUT", route, content=msgspec.json.encode(report))
        if not response.is_success:
            self._warnings.once("report", f"the server refused this instance's report: {response.text:.300}")
            self._epoch = self._epoch or time.time() - SYSTEM.now()
            raise Unavailable("refused")
        reply = msgspec.json.decode(response.content, type=ReportReply)
        self._set_epoch(reply.time.timestamp(), asked)
        self._sent, self._registered = None if leaving else _gist(report), not leaving
        self._server.recovered()
        self._source.acknowledged(report, reply)

    def _set_epoch(self, server_time: float, asked: float) -> None:
        # The reply's travel time makes records a little early, never a time in the server's future.
        earliest, latest = server_time - SYSTEM.now(), server_time - asked
        # If the process was frozen before it read the reply, that would be the whole of the freeze.
        was_held_up = latest - earliest > SLOW_REPLY_S
        if not (was_held_up and self._epoch is not None and earliest <= self._epoch <= latest):
            self._epoch = earliest


def _gist(report: Report) -> object:
    """What is worth a report of its own when it changes."""
    checks = [(check.name, check.error) for check in report.checks]
    state = report.fingerprint, report.refused, report.unread, report.breakers, report.level
    return state, checks, len(report.settings)
