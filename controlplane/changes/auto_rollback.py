"""Decides whether to roll back a guarded change, and does so. All of its state is in the store."""

from __future__ import annotations

from datetime import datetime, timedelta
from functools import partial

from controlplane.changes.requests import Undo
from controlplane.changes.submit import submit
from controlplane.plane import ControlPlane
from insights.impact.before_after import BeforeAndAfter
from insights.impact.figures import ENOUGH_REQUESTS
from insights.impact.regression import find_regression
from insights.impact.verdicts import Sides
from model import formats
from model.access import AUTOPILOT_ITSELF, SERVER
from model.changes.change import Change, GuardState, GuardStatus
from model.errors import Refused
from model.times import Range
from queries.changes import samples, trials
from queries.changes.samples import TrafficSample
from queries.service import ServiceView
from store.changes import guards

# How long records of the watch may still be on their way, such as those that instances kept while the server was down.
GRACE = timedelta(seconds=30)

_Decision = tuple[GuardState, str]


def watched(plane: ControlPlane) -> list[tuple[str, int]]:
    with plane.store.read() as session:
        return guards.watching(session)


def check(plane: ControlPlane, service: str, version: int, watching_since: datetime) -> None:
    """Looks once. `watching_since` is when this server took up the watch. It is safe to be stopped at any point."""
    with plane.view(SERVER, service) as view:
        change = view.state.change(version)
        assert change is not None
        assert change.guard is not None
        verdict, found = _no_longer_in_force(view, change), None
        ends = change.time + timedelta(seconds=change.guard.watch_s)
        is_over = view.now >= max(ends, watching_since) + GRACE
        if verdict is None:
            sides, other = _sides(view, change, ends)
            worse = partial(find_regression, sides, change.guard, view.chain.primary, view.settings, change.name)
            if not (found := worse()) and is_over:
                verdict = _unharmed(sides.tallies[1].requests, other, worse(surely=False))
    if found:
        found += " against its control group" if change.is_trial else ""
        verdict = _roll_back(plane, change, found, is_last_try=is_over)
    if verdict:
        with plane.store.write() as session:
            guards.put(session, service, version, GuardStatus(*verdict, plane.clock()))


def _sides(view: ServiceView, change: Change, ends: datetime) -> tuple[Sides, Change | None]:
    """With the first later change whose traffic is left out."""
    if change.is_trial:
        return trials.arms(view, change), None
    tally, other = samples.while_alone(view, change, ends)
    after = TrafficSample(Range(change.time, min(ends, view.now)), tally, by_version=True)
    return BeforeAndAfter(*samples.in_steps(view, samples.before(view, change), after)), other


def _unharmed(requests: float, other: Change | None, past_a_bound: str | None) -> _Decision:
    seen = formats.counted(requests, "request")
    apart = f" Those that also ran under version {other.version} are left out." if other else ""
    if past_a_bound:
        unsure = "That is past its bound, but not surely so, and the change was left in force."
        return "unproven", f"Over {seen}, {past_a_bound}. {unsure}{apart}"
    if requests >= ENOUGH_REQUESTS:
        return "passed", f"It stayed within its bounds over {seen}.{apart}"
    return "unproven", f"Only {seen} arrived, too few to tell.{apart}"


def _no_longer_in_force(view: ServiceView, change: Change) -> _Decision | None:
    if undo := view.state.made_under(_key(change)):
        return _undid(undo)
    status = view.state.status_of(change, view.now)
    if change.is_trial and status != "active":
        fate = {"expired": "ran out", "extended": "was widened", "undone": "was stopped"}.get(status, f"was {status}")
        return "ended", f"The trial {fate} before the guard had found harm."
    fate = "expired" if status == "expired" else f"was {status}"
    return None if status in ("active", "extended") else ("ended", f"The change {fate} during the watch.")


def _roll_back(plane: ControlPlane, change: Change, found: str, *, is_last_try: bool) -> _Decision | None:
    undo = Undo(version=change.version, reason=f"Guard: {found}", idempotency_key=_key(change))
    try:
        return _undid(submit(plane, AUTOPILOT_ITSELF if change.by_autopilot else SERVER, change.service, undo))
    except Refused as refusal:
        # If it was replaced just now, the next look says so. An undo that leaves no path is for a person to force.
        if refusal.code == "no_path_left" and is_last_try:
            return "blocked", f"{formats.capitalized(found)}, but undoing the change would have left no path."
        return None


def _undid(undo: Change) -> _Decision:
    fate, caveat = (
        ("undone", " With no control group, the cause may lie elsewhere.") if undo.is_for_all else ("stopped", "")
    )
    return "undid", f"It was {fate} by version {undo.version}, since {undo.reason.removeprefix('Guard: ')}.{caveat}"


def _key(change: Change) -> str:
    return f"guard-{change.fingerprint}"
