"""Puts back what overrides have set on a replica that leaves the config file, since nothing would end them there."""

from __future__ import annotations

import asyncio

from controlplane.targets.adapter import Adapter, TargetError
from controlplane.targets.saved_values import SavedValues, plan
from store.engine import key_values
from store.engine.database import Store


def saved_key(service: str, replica: str) -> str:
    """Where the store keeps a replica's `SavedValues`."""
    return f"holds/{service}/{replica}"


async def release(store: Store, adapter: Adapter, service: str, replica: str) -> bool:
    """False if the server held nothing there, and then the replica is not asked. Raises `TargetError`."""
    key = saved_key(service, replica)

    def load() -> SavedValues:
        with store.read() as session:
            return key_values.get(session, key, SavedValues) or SavedValues()

    def forget() -> None:
        with store.write() as session:
            key_values.put(session, key, SavedValues(autos=saved.autos))

    async def still_to_set() -> dict[str, str]:
        return plan(saved.switches, (await adapter.look()).switches, {}, adapter.neutral)[1]

    saved = await asyncio.to_thread(load)
    if not saved.switches:
        return False
    if writes := await still_to_set():
        await adapter.set(writes)
        if await still_to_set():
            raise TargetError("it still reports a breaker as forced")
    await asyncio.to_thread(forget)
    return True
