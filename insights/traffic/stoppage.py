"""Whether a service has stopped: its requests, its instances, or both. Or whether only its counters have."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from model import resilience4j
from model.changes.config_state import ConfigState
from model.config.services import AlertSettings
from model.records import Origin
from model.reports import UNREACHABLE_FOR, ReceivedReport
from model.rollups.tally import Metric, Tally
from model.rollups.timeline import Timeline, Totals

# No pause shorter than this is a stoppage.
SHORTEST = timedelta(seconds=20)
# How late news of a request may be. Traces are exported after they end, and counters are scraped and then polled.
_DELAYS = {Origin.RECORDS: timedelta(seconds=40), Origin.OTLP: timedelta(seconds=90)}
_COUNTERS_DELAY = timedelta(minutes=3)
# The span before the pause whose traffic says what to expect.
_USUAL = timedelta(minutes=5)
# The span before the pause whose calls say which breakers were in use.
LAST_CALLS = timedelta(minutes=2)

# "lost" ones fell silent without signing off. With "none", no instance has reported lately.
InstancesState = Literal["live", "lost", "signed_off", "none"]


@dataclass(frozen=True, slots=True)
class Stoppage:
    since: datetime
    instances: InstancesState
    # Until then. It is 0 where only the instances show that the service has stopped.
    per_minute: float

    @property
    def is_certain(self) -> bool:
        """A pause in the requests alone may be a lull, or records on their way."""
        return self.instances in ("lost", "signed_off")


def traffic(tally: Tally) -> float:
    """Its requests. Counters of attempts have none while every call is refused, and the service has not stopped."""
    return tally.requests or tally.count(Metric.MISS)


def stoppage(
    recent: Timeline,
    reporters: Sequence[ReceivedReport],
    settings: AlertSettings,
    now: datetime,
    *,
    is_uncounted: bool = False,
) -> Stoppage | None:
    """`recent` reaches up to now. With `is_uncounted`, a pause in the requests shows nothing: see `hiding_calls`."""
    instances = [each for each in reporters if each.kind == "instance" and now - each.seen_at <= UNREACHABLE_FOR]
    newest = max(instances, key=lambda each: each.seen_at, default=None)
    state: InstancesState = "none" if newest is None else "signed_off" if newest.report.leaving else "lost"
    state = "live" if any(each.is_live(now) for each in instances) else state
    busy = {at: count for at, count in zip(recent.times, map(traffic, recent.tallies), strict=True) if count}
    if not busy or is_uncounted:
        return Stoppage(newest.seen_at, state, 0) if newest and state == "lost" else None
    last = max(busy) + recent.step
    span = max(timedelta(minutes=1), min(_USUAL, last - min(busy)))
    per_minute = sum(count for at, count in busy.items() if at >= last - _USUAL) / (span / timedelta(minutes=1))
    found, pause = Stoppage(last, state, per_minute), now - last
    delay = SHORTEST if found.is_certain else _DELAYS.get(recent.origin or Origin.RECORDS, _COUNTERS_DELAY)
    were_due = per_minute * (pause / timedelta(minutes=1)) >= settings.min_requests
    return found if pause >= min(delay, settings.silent_after) and (were_due or state == "lost") else None


def counted_by_events(reporters: Sequence[ReceivedReport], now: datetime) -> dict[str, bool]:
    """The Resilience4j breakers of replicas that still answer, and whether each is forced, and so counts no calls."""
    # Any other counters go on whatever Resilience4j does.
    if not any(each.kind == "source" and each.poll.system == resilience4j.SYSTEM for each in reporters):
        return {}
    found: dict[str, bool] = {}
    for each in reporters:
        if each.poll.system in (resilience4j.SYSTEM, "Spring Boot") and each.is_live(now):
            # A poll that fails keeps the breakers that it last saw.
            answering = {check.name for check in each.report.checks if check.status == "healthy"}
            for breaker in each.report.breakers:
                if not each.poll.error or breaker.instance in answering:
                    is_forced = breaker.forced is not None and breaker.state == "unknown"
                    found[breaker.name] = found.get(breaker.name, False) or is_forced
    return found


def hiding_calls(
    breakers: Mapping[str, bool], last_calls: Totals, state: ConfigState, settings: AlertSettings, now: datetime
) -> list[str]:
    """Those of `counted_by_events` whose being forced explains that nothing has been counted since `last_calls`.

    One that was idle by then explains nothing, nor does an override that came later. An override that has just ended
    still does, until its counters have had time to move.
    """
    paused = last_calls.range.end
    used = {
        cell.path for metric in (Metric.ANSWERED, Metric.MISS) for cell in last_calls.tally.cells(metric) if cell.count
    }

    def hides(name: str) -> bool:
        if not _was_overridden(state, name, now - settings.silent_after, now):
            return breakers[name]
        was_in_time = _was_overridden(state, name, last_calls.range.start, paused + _COUNTERS_DELAY)
        return was_in_time and (breakers[name] or not _was_overridden(state, name, now, now))

    is_from_counters = last_calls.origin is not None and last_calls.origin.is_estimated
    return [name for name in breakers if is_from_counters and name in used and hides(name)]


def _was_overridden(state: ConfigState, breaker: str, start: datetime, end: datetime) -> bool:
    made = (
        each.time for each in state.log if (each.name, each.target) == ("forced", breaker) and start < each.time <= end
    )
    return any(state.at(instant).value("forced", breaker, instant) for instant in (start, *made))
