"""The sources and targets that the server polls."""

from fastapi import APIRouter, Response

from queries.sources import SourceStatus, sources
from server.http.dependencies import API, CurrentRuntime, MayRead, reply

router = APIRouter(tags=["Reading"])


@router.get(API + "/sources", response_model=list[SourceStatus])
def list_sources(runtime: CurrentRuntime, who: MayRead) -> Response:
    """Each one's last success, its error, and what it found. Worst first."""
    return reply(sources(runtime.plane, who))
