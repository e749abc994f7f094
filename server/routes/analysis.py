"""What to know before a change, and after it."""

from dataclasses import dataclass, fields
from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from insights.diagnosis.findings import Finding
from insights.whatif.deadline_advice import Recommendation
from insights.whatif.deadline_preview import WhatIf
from insights.whatif.queueing import QueueSign
from insights.whatif.track_record import TrackRecord
from model.errors import Refused
from queries.changes.impact import ChangeImpact, change_impact
from queries.diagnosis.headline import diagnosis
from queries.whatif.predictions import deadline_preview
from queries.whatif.readiness import Readiness, readiness
from queries.whatif.track_record import track_record
from server.http.dependencies import SERVICE, CurrentRuntime, MayRead, QueryRange, reply
from server.http.label_parameters import QueryWhere, with_overflow_noted

router = APIRouter(prefix=SERVICE, tags=["Deciding"])

_PathParameter = Annotated[str | None, Query(description="The primary by default.")]


@dataclass(frozen=True, slots=True)
class Curve:
    path: str
    start: datetime
    end: datetime
    requests: int
    cut_off: int
    finished: int
    live_ms: float | None
    recommended: Recommendation | None
    curve: list[WhatIf]
    queue: QueueSign | None
    track_record: TrackRecord


@dataclass(frozen=True, slots=True, kw_only=True)
class WhatIfReply(WhatIf):
    # What shows that the path's calls queue, if anything does.
    queue: QueueSign | None
    track_record: TrackRecord


@dataclass(frozen=True, slots=True)
class Diagnosed:
    # The main finding as one paragraph, with its times in UTC.
    text: str
    main: Finding
    others: tuple[Finding, ...]


@router.get("/what-if", response_model=WhatIfReply)
def what_if(
    service: str,
    runtime: CurrentRuntime,
    who: MayRead,
    range_: QueryRange,
    deadline_ms: Annotated[float | None, Query(allow_inf_nan=False, description="Optional with a hedge.")] = None,
    path: _PathParameter = None,
    hedge_after_ms: Annotated[float | None, Query(allow_inf_nan=False, description="The live one by default.")] = None,
    hedge: Annotated[Literal["prefer", "race"] | None, Query(description="The live one by default.")] = None,
) -> Response:
    """What the range's traffic would have come to at this deadline. `estimate` is null where there are only bounds."""
    with runtime.plane.view(who, service) as view:
        seen = deadline_preview(view, _named(path, view.chain.primary), range_)
        asked = {"hedge_after_ms": hedge_after_ms, "hedge": hedge}
        if given := {name: value for name, value in asked.items() if value is not None}:
            seen = seen.hedged(**given)
            deadline_ms = seen.live_ms if deadline_ms is None else deadline_ms
        if deadline_ms is None:
            raise Refused("invalid", "Give deadline_ms. It may be left out only with a hedge, where an SDK reports one")
        then, record = seen.at(deadline_ms), track_record(view, seen.path)
    predicted = {field.name: getattr(then, field.name) for field in fields(then)}
    return reply(WhatIfReply(**predicted, queue=seen.queue, track_record=record))


@router.get("/what-if/curve", response_model=Curve)
def what_if_curve(
    service: str, runtime: CurrentRuntime, who: MayRead, range_: QueryRange, path: _PathParameter = None
) -> Response:
    """The what-if over a spread of deadlines, and the one that suits the service's objectives."""
    with runtime.plane.view(who, service) as view:
        seen = deadline_preview(view, _named(path, view.chain.primary), range_)
        record = track_record(view, seen.path)
    rests_on = seen.range.start, seen.range.end, seen.requests, seen.cut_off, seen.finished
    return reply(Curve(seen.path, *rests_on, seen.live_ms, seen.recommended, seen.curve, seen.queue, record))


@router.get("/diagnosis", response_model=Diagnosed)
def diagnose(service: str, runtime: CurrentRuntime, who: MayRead, range_: QueryRange, where: QueryWhere) -> Response:
    """For a range up to now, how things stand now. For one in the past, its worst trouble."""
    with runtime.plane.view(who, service) as whole:
        view = whole.narrowed(where)
        found = diagnosis(view, range_)
        return with_overflow_noted(reply(Diagnosed(found.text(now=view.now), found.main, found.others)), view, range_)


@router.get("/readiness", response_model=Readiness)
def ready(service: str, runtime: CurrentRuntime, who: MayRead, breaker: _PathParameter = None) -> Response:
    """Where the traffic would go if this breaker were forced open, and whether that path is ready for it."""
    with runtime.plane.view(who, service) as view:
        return reply(readiness(view, _named(breaker, view.chain.primary, "breaker")))


@router.get("/changes/{version}/outcome", response_model=ChangeImpact)
def change_outcome(service: str, version: int, runtime: CurrentRuntime, who: MayRead) -> Response:
    """A change's figures before it, as predicted, and after it."""
    with runtime.plane.view(who, service) as view:
        return reply(change_impact(view, view.change(version)))


def _named(name: str | None, primary: str | None, parameter: str = "path") -> str:
    if chosen := name or primary:
        return chosen
    raise Refused("invalid", f"give {parameter}, since no path of this service is known to be the primary")
