"""The sources and targets that the server polls."""

from fastapi import APIRouter, Response

from queries.sources import Source, sources
from server.http.dependencies import API, Reader, Running, reply

router = APIRouter(tags=["Reading"])


@router.get(API + "/sources", response_model=list[Source])
def list_sources(runtime: Running, who: Reader) -> Response:
    """Each one's last success, its error, and what it found. Worst first."""
    return reply(sources(runtime.plane, who))
