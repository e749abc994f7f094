"""Where `breakerboard import` sends what it has read from a file."""

import asyncio

from fastapi import APIRouter, Request, Response

from breakerboard._protocol.records import Record, Score
from collectors.files.importer import ImportReceipt
from collectors.files.storing import StoreTarget
from server.http.dependencies import API, CurrentRuntime, MaySend, reply
from server.http.openapi import documented
from server.routes.ingest import sent_items

router = APIRouter(prefix=f"{API}/import", tags=["Sending"])


@router.post("/requests", openapi_extra=documented(takes=list[Record], gives=ImportReceipt))
async def import_requests(request: Request, runtime: CurrentRuntime, who: MaySend) -> Response:
    """Like `POST requests`, but a record may be as old as the coarsest rollups, and is kept as long as they are."""
    target = StoreTarget(runtime.store, runtime.plane.clock)
    return reply(await asyncio.to_thread(target.add_records, await sent_items(request, Record, who)))


@router.post("/scores", openapi_extra=documented(takes=list[Score], gives=ImportReceipt))
async def import_scores(request: Request, runtime: CurrentRuntime, who: MaySend) -> Response:
    """Like `POST scores`, and says how many of them found no request."""
    target = StoreTarget(runtime.store, runtime.plane.clock)
    return reply(await asyncio.to_thread(target.add_scores, await sent_items(request, Score, who)))
