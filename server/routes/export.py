"""The incident export."""

from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from fastapi import APIRouter, Query, Response

from dashboard.export import Format, export
from model.errors import Refused
from server.http.dependencies import SERVICE, CurrentRuntime, MayRead, QueryRange

router = APIRouter(prefix=SERVICE, tags=["Deciding"])


@router.get("/export", response_class=Response, responses={200: {"content": {"text/html": {}, "text/csv": {}}}})
def export_incident(
    service: str,
    runtime: CurrentRuntime,
    who: MayRead,
    range_: QueryRange,
    format: Format = "html",
    zone: Annotated[str, Query(description="The time zone to write times in, such as Europe/Paris.")] = "UTC",
) -> Response:
    """One self-contained report with charts, timeline and changes, or its figures as CSV."""
    try:
        info = ZoneInfo(zone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise Refused("invalid", "zone must be the name of a time zone, such as UTC or Europe/Paris") from None
    with runtime.plane.view(who, service) as view:
        file = export(view, range_, format, info)
    headers = {"Content-Disposition": f'attachment; filename="{file.name}"'}
    return Response(file.content, media_type=file.media_type, headers=headers)
