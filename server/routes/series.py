"""A service's figures over time."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from insights.traffic.breakdown import Breakdown
from insights.traffic.series import TimeSeries
from queries.series import breakdown, series
from server.http.dependencies import SERVICE, CurrentRuntime, MayRead, QueryRange, reply

router = APIRouter(prefix=SERVICE, tags=["Reading"])

_Points = Annotated[int, Query(ge=10, le=1000, description="Roughly how many steps to give.")]


@router.get("/series", response_model=TimeSeries)
def over_time(
    service: str, runtime: CurrentRuntime, who: MayRead, range_: QueryRange, points: _Points = 150
) -> Response:
    """What the Service page's charts draw. Each list has a value for each of `times`, and null where there is none."""
    with runtime.plane.view(who, service) as view:
        return reply(series(view, range_, points=points))


@router.get("/breakdown", response_model=Breakdown)
def in_detail(service: str, runtime: CurrentRuntime, who: MayRead, range_: QueryRange) -> Response:
    """What the Service page's tables show beyond the summary: misses by error, stages, retries and tokens."""
    with runtime.plane.view(who, service) as view:
        return reply(breakdown(view, range_))
