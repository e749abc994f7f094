"""Liveness and readiness. They need no token, and say nothing about any service."""

from fastapi import APIRouter, Response

from server.http.dependencies import CurrentRuntime, reply
from store.engine import key_values

router = APIRouter(tags=["Probes"])


@router.get("/livez")
async def live() -> Response:
    """200 while the process answers. It does not depend on the store, so an outage there restarts nothing."""
    return reply({"status": "alive"})


@router.get("/readyz")
def ready(runtime: CurrentRuntime) -> Response:
    """200 when records can be stored, which only a real write shows; otherwise 503."""
    with runtime.store.write() as session:
        key_values.put(session, "ready", runtime.plane.clock())
    return reply({"status": "ready"})
