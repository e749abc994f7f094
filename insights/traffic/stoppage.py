"""Whether a service has stopped: its requests, its instances, or both."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from model.config.services import AlertSettings
from model.records import Origin
from model.reports import UNREACHABLE_FOR, ReceivedReport
from model.rollups.tally import Metric, Tally
from model.rollups.timeline import Timeline

# No pause shorter than this is a stoppage.
SHORTEST = timedelta(seconds=20)
# How late news of a request may be. Traces are exported after they end, and counters are scraped and then polled.
_DELAYS = {Origin.RECORDS: timedelta(seconds=40), Origin.OTLP: timedelta(seconds=90)}
COUNTERS_DELAY = timedelta(minutes=3)
# The span before the pause whose traffic says what to expect.
_USUAL = timedelta(minutes=5)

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
    """`recent` reaches up to now. With `is_uncounted`, a pause in the requests shows nothing."""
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
    delay = SHORTEST if found.is_certain else _DELAYS.get(recent.origin or Origin.RECORDS, COUNTERS_DELAY)
    were_due = per_minute * (pause / timedelta(minutes=1)) >= settings.min_requests
    return found if pause >= min(delay, settings.silent_after) and (were_due or state == "lost") else None
