"""The sources and targets that the server polls."""

from fastapi import APIRouter, Response

from queries.config_warnings import config_warnings
from queries.sources import SourceStatus, sources
from server.http.dependencies import API, CurrentRuntime, MayRead, reply

router = APIRouter(tags=["Reading"])


@router.get(API + "/sources", response_model=list[SourceStatus])
def list_sources(runtime: CurrentRuntime, who: MayRead) -> Response:
    """Each one's last success, its error, and what it found. Worst first."""
    return reply(sources(runtime.plane, who))


@router.get(API + "/config-warnings", response_model=list[str])
def list_config_warnings(runtime: CurrentRuntime, who: MayRead) -> Response:
    """A sentence each for a fault in the config file, keys that need a restart, and names that nothing has reported."""
    return reply(config_warnings(runtime.plane, who, runtime.plane.audiences))
