"""How a stage is doing, in one service and across the services that share it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from breakerboard._protocol.records import CUT_OFF
from insights.fleet.health import InstanceBreaker
from insights.stats.proportions import wilson
from model import formats
from model.rollups.tally import Metric, Tally

DependencyState = Literal["failing", "degraded", "unknown", "healthy"]
WORST_FIRST: tuple[DependencyState, ...] = ("failing", "degraded", "unknown", "healthy")

_FAILING_SHARE, _DEGRADED_SHARE = 0.5, 0.1
_LEAST_FAULTS = 5
# Wider than usual, since one request's retries fail together, and the state is worked out at every refresh.
_Z = 3
# A window in which fewer calls were wanted of a stage gives way to a longer one.
_ENOUGH = 20
_NOT_MADE = ("breaker_open", "forced_open")


@dataclass(frozen=True, slots=True)
class StageCalls:
    """One stage's calls over some time."""

    # Those that were made, however they ended.
    calls: int
    # By name, commonest first.
    errors: dict[str, int]
    # Cut off by a deadline after running long. Not those that another stage had left too little time.
    timed_out: int
    # Errors, time-outs and any other call that gave no result through the stage's own fault.
    faults: int
    # Not made, since its breaker, or that of a path which uses it, was open or forced open.
    skipped: int

    @property
    def failed_share(self) -> float:
        return self.faults / self.calls if self.calls else 0

    @property
    def surely_fails(self) -> bool:
        return self.faults >= _LEAST_FAULTS and wilson(self.failed_share, self.calls, _Z)[0] >= _DEGRADED_SHARE

    @property
    def fails_behind_a_breaker(self) -> bool:
        """Most calls are kept off, and the few that are let through all fail."""
        return self.faults == self.calls > 1 and self.skipped >= max(_ENOUGH, self.calls)

    @classmethod
    def of(cls, tally: Tally, stage: str, paths: Iterable[str] = ()) -> StageCalls:
        """The tally must have its detail. `paths` are those that use the stage."""
        errors: Counter[str] = Counter()
        for cell in tally.cells(Metric.STAGE_ERROR, name=stage):
            errors[cell.detail] += round(cell.count)
        misses = tally.split(Metric.STAGE_MISS, "detail", name=stage)
        others = sum(stat.count for cause, stat in misses.items() if cause not in (*_NOT_MADE, *CUT_OFF))
        calls, timed_out = round(tally.count(Metric.STAGE, name=stage)), _timed_out(tally, stage)
        # A sender may name a call's error and no cause.
        faults = min(calls, max(round(others), errors.total()) + timed_out)
        skipped = round(sum(misses[cause].count for cause in _NOT_MADE if cause in misses))
        skipped += round(sum(_kept_off(tally, path) for path in paths))
        return cls(calls, dict(errors.most_common()), timed_out, faults, skipped)

    @classmethod
    def joined(cls, parts: Sequence[StageCalls]) -> StageCalls:
        errors = sum((Counter(part.errors) for part in parts), Counter[str]())
        return cls(
            sum(part.calls for part in parts),
            dict(errors.most_common()),
            sum(part.timed_out for part in parts),
            sum(part.faults for part in parts),
            sum(part.skipped for part in parts),
        )


@dataclass(frozen=True, slots=True)
class StageStatus:
    state: DependencyState
    # The evidence, or what is missing. Plain text with no full stop.
    why: str
    # While it is in trouble, the commonest of its newest errors. Over a longer time an everyday one may outnumber it.
    error: str | None = None


def stage_status(
    windows: Sequence[StageCalls], breakers: Sequence[InstanceBreaker], *, is_overridden: bool = True
) -> StageStatus:
    """In one service. `windows` all end now, shortest first. `breakers` are the stage's, one for each instance."""
    seen = next((each for each in windows if _is_telling(each)), windows[-1])
    live = [each for each in breakers if each.live]
    calling = [each for each in live if each.forced != "open"]
    if live and not calling and not is_overridden:
        return StageStatus("unknown", "No override holds it open now, but its instances have yet to report that")
    if live and not calling:
        return StageStatus("unknown", "It is forced open, so nothing calls it")
    if not seen.calls + seen.skipped:
        return StageStatus("unknown", "No recent calls")
    # An open breaker keeps the failures few, so their share says little.
    tripped = sum(each.forced is None and each.state in ("open", "half_open") for each in calling)
    where = "Its breaker has opened" + (f" on {tripped:,} of {len(live):,} instances" if len(live) > 1 else "")
    failed = f"{seen.faults:,} of {formats.counted(seen.calls, 'recent call')} failed"
    error = next((name for window in windows for name in window.errors), None)
    if 2 * tripped > len(calling):
        return StageStatus("failing", where, error)
    if seen.surely_fails:
        return StageStatus("failing" if seen.failed_share >= _FAILING_SHARE else "degraded", failed, error)
    if seen.fails_behind_a_breaker:
        return StageStatus("failing", f"{failed}, and an open breaker kept off {seen.skipped:,} more", error)
    if tripped:
        return StageStatus("degraded", where, error)
    if not seen.calls:
        return StageStatus("unknown", "Its recent calls were all skipped")
    if seen.failed_share >= _DEGRADED_SHARE:
        return StageStatus("unknown", f"{failed}, too few to tell")
    return StageStatus("healthy", failed)


def shared_state(states: Iterable[DependencyState]) -> DependencyState:
    """Across services. One that cannot tell has no say, and it is failing only if that holds for most of the rest."""
    counts = Counter(state for state in states if state != "unknown")
    if 2 * counts["failing"] > counts.total():
        return "failing"
    return "degraded" if counts["failing"] or counts["degraded"] else "healthy" if counts else "unknown"


def _is_telling(window: StageCalls) -> bool:
    is_calm = window.calls + window.skipped >= _ENOUGH and window.failed_share < _DEGRADED_SHARE
    return window.surely_fails or window.fails_behind_a_breaker or is_calm


def _kept_off(tally: Tally, path: str) -> float:
    """The attempts that the path's own breaker stopped. Those name no stage."""
    by_stages = sum(cell.count for cell in tally.cells(Metric.STAGE_MISS, path) if cell.detail in _NOT_MADE)
    return max(0, sum(tally.count(Metric.MISS, path, cause) for cause in _NOT_MADE) - by_stages)


def _timed_out(tally: Tally, stage: str) -> int:
    """A path's deadline cuts off whichever stage is running. That is the stage's doing only if it had run long."""
    count = 0.0
    for path, made in tally.split(Metric.STAGE, "path", name=stage).items():
        misses = tally.split(Metric.STAGE_MISS, "detail", path, stage)
        if (cut := misses.get("deadline")) is None:
            continue
        unfinished = [stat for cause, stat in misses.items() if cause not in _NOT_MADE]
        finished = made.count - sum(stat.count for stat in unfinished)
        if finished > 0:
            long_ms = (made.total - sum(stat.total for stat in unfinished)) / finished
        else:
            long_ms = (tally.stat(Metric.MISS, path, "deadline").mean or 0) / 2
        count += cut.count if (cut.mean or 0) >= long_ms else 0
    return round(count)
