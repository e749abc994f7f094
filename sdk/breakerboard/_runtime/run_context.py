"""The run that a call is made in: what passes down to the call, and what the call tells the run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar

from msgspec.structs import replace

from breakerboard._concurrency.clock import SYSTEM, to_ms
from breakerboard._protocol.records import MOST_RUN_CALLS, Attempt, Record, RunCall, RunLink

current_run: ContextVar[RunContext | None] = ContextVar("breakerboard run", default=None)


class RunContext:
    """Calls in any thread or task may note themselves at once, so each step here is a single operation."""

    def __init__(self, link: RunLink, labels: dict[str, str], trace_id: str | None, budget_ms: float) -> None:
        self.link = link
        self.labels = labels
        self.trace_id = trace_id
        self.started = SYSTEM.now()
        self.ends = self.started + budget_ms / 1000
        self.is_open = True
        self.calls: dict[tuple[str, str | None], RunCall] = {}
        self._faults: dict[object, tuple[RunCall, Callable[[], bool]]] = {}
        self.mistake: BaseException | None = None
        """The last error that a call passed through as the caller's own."""

    @property
    def first_fault(self) -> RunCall | None:
        """The first call whose primary gave no answer. One that was skipped on purpose counts only if none failed."""
        faults = [call for call, is_discarded in list(self._faults.values()) if not is_discarded()]
        return min(faults, key=lambda call: call.cause == "skipped" and call.answered, default=None)

    def left_s(self) -> float:
        return self.ends - SYSTEM.now()

    def note(
        self,
        service: str,
        request_id: str | None,
        attempts: Sequence[Attempt],
        total_ms: float,
        primary: str,
        is_discarded: Callable[[], bool] = bool,
    ) -> None:
        """A call that has ended, with its last attempt last. A stream is noted at its commit, and again at its end."""
        last = attempts[-1]
        fault = last if last.cause else None
        if not fault and last.path != primary:
            missed = (each for each in attempts if each.cause not in (None, "skipped"))
            fault = next(missed, Attempt(primary, 0, "skipped" if len(attempts) > 1 else "error"))
        start_ms = max(to_ms(SYSTEM.now() - self.started) - total_ms, 0)
        cause, error = (fault.cause, fault.error) if fault else (None, None)
        call = RunCall(service, last.path, round(start_ms, 3), total_ms, request_id, cause, error, not last.cause)
        key = service, request_id
        is_listed = len(self.calls) < MOST_RUN_CALLS - 2 or key in self.calls
        if cause and (is_listed or (first := self.first_fault) is None or first.cause == "skipped" != cause):
            self._faults[key], is_listed = (call, is_discarded), True
        if is_listed:
            self.calls[key] = call

    def note_record(self, record: Record, primary: str) -> None:
        """A call that the app ran itself. Its attempts may leave out what the server fills in."""
        attempts = [replace(each, cause=each.cause or "error") for each in record.earlier_attempts]
        attempts.append(
            Attempt(record.path, record.latency_ms, record.cause or (record.error and "error"), record.error)
        )
        total_ms = record.total_ms or sum(each.latency_ms for each in attempts)
        self.note(
            record.service, record.id, attempts, total_ms, attempts[0].path if record.chose_first_path else primary
        )


def open_run() -> RunContext | None:
    """A task that was started in a run and outlives it is no longer part of it."""
    run = current_run.get()
    return run if run and run.is_open else None
