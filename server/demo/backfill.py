"""The hour before the demo started, sent through the ordinary ingest route."""

from __future__ import annotations

import asyncio
from collections.abc import Collection
from datetime import datetime, timedelta

import httpx
import msgspec

from breakerboard._protocol.records import Receipt
from server.demo import history, incidents, simulation

# In minutes before the start.
_LENGTH = 60
_PAST_INCIDENT = range(38, 43)
_DEPLOY = 24
_OPENING_INCIDENTS = 10

_EARLIER_RELEASE = "1.4.1"
# Small enough that the instances' own batches never wait long behind one.
_MINUTES_PER_BATCH = 2


def minutes(now: datetime, opening: Collection[str], ago: range) -> bytes:
    """A body for the ingest route. The incidents that the demo opens with began ten minutes before `now`."""
    records = []
    for minute in ago:
        past = [incidents.SLOW_RERANKER] if minute in _PAST_INCIDENT else []
        end = now - timedelta(minutes=minute)
        records += history.records(
            end - timedelta(minutes=1),
            end,
            opening if minute < _OPENING_INCIDENTS else past,
            release=simulation.RELEASE if minute < _DEPLOY else _EARLIER_RELEASE,
        )
    return msgspec.json.encode(records)


async def send(url: str, now: datetime, opening: Collection[str]) -> None:
    """Newest first, so that the charts fill from the right."""
    async with httpx.AsyncClient(timeout=120, trust_env=False) as client:
        for first in range(0, _LENGTH, _MINUTES_PER_BATCH):
            body = await asyncio.to_thread(minutes, now, opening, range(first, first + _MINUTES_PER_BATCH))
            while (response := await client.post(f"{url}/api/v1/requests", content=body)).status_code == 503:
                await asyncio.sleep(float(response.headers["retry-after"]))
            if rejected := msgspec.json.decode(response.raise_for_status().content, type=Receipt).rejected:
                raise ValueError(rejected[0].error)
