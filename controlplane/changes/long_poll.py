"""Hands each service's config to the instances that long-poll for it."""

from __future__ import annotations

import asyncio
import itertools
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from breakerboard._protocol.live_config import LiveConfig, LiveSetting, LiveTrial, TimedValue
from controlplane.plane import ControlPlane
from model.changes.config_state import ConfigState
from model.errors import StoreUnavailable
from store.changes import changelog

# How soon a change that another server made is noticed. This server's own go out at once.
WATCH_INTERVAL_S = 0.2


def live_config(state: ConfigState, now: datetime) -> LiveConfig:
    """Expiry goes out as seconds left, so that it holds on an instance whose clock is wrong."""
    settings = [
        LiveSetting(name, target, [TimedValue(_plain(c.value), _seconds_left(c.expires_at, now)) for c in stack])
        for (name, target), stack in state.stacks(now).items()
    ]
    config = LiveConfig(state.version, state.fingerprint, settings)
    if (trial := state.trial(now)) and trial.share and (ttl_s := _seconds_left(trial.expires_at, now)):
        # With the first step's salt, a key that has the new value keeps it as the trial widens.
        salt = state.origin(trial).fingerprint
        config.trial = LiveTrial(trial.version, trial.name, trial.target, _plain(trial.value), trial.share, salt, ttl_s)
    return config


def _plain(value: float | str | None) -> float | str | None:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _seconds_left(expires_at: datetime | None, now: datetime) -> float | None:
    return None if expires_at is None else (expires_at - now).total_seconds()


@dataclass
class _Channel:
    """A service that someone is polling."""

    state: ConfigState | None = None
    # When the reading that gave `state` began. A reading that began earlier may end later, and must not win.
    ticket: int = -1
    pollers: int = 0
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    reading: asyncio.Lock = field(default_factory=asyncio.Lock)

    def set(self, state: ConfigState, ticket: int) -> None:
        if ticket > self.ticket:
            differs = self.state is None or self.state.fingerprint != state.fingerprint
            self.state, self.ticket = state, ticket
            if differs:
                self.changed.set()
                self.changed = asyncio.Event()


class LongPolls:
    """Lives on one event loop. Keep `watch` running."""

    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane
        self._channels: dict[str, _Channel] = {}
        self._tickets = itertools.count()
        self._stopping = False

    async def next_config(self, service: str, fingerprint: str | None, wait_s: float) -> LiveConfig | None:
        """The config, as soon as it differs from `fingerprint`, or None if it does not within `wait_s`."""
        if self._stopping:
            raise StoreUnavailable("the server is stopping")
        channel = self._channels.setdefault(service, _Channel())
        channel.pollers += 1
        try:
            # What is held here may lag behind another server that this instance has just heard from.
            if channel.state is None or channel.state.fingerprint != fingerprint:
                await self._read(service, channel)
            if channel.state and channel.state.fingerprint == fingerprint and not self._stopping:
                with suppress(TimeoutError):
                    async with asyncio.timeout(wait_s):
                        await channel.changed.wait()
            if channel.state is None or channel.state.fingerprint == fingerprint:
                return None
            return live_config(channel.state, self._plane.clock())
        finally:
            channel.pollers -= 1
            if not channel.pollers:
                del self._channels[service]

    async def watch(self) -> None:
        loop = asyncio.get_running_loop()

        def on_change(service: str, state: ConfigState) -> None:
            loop.call_soon_threadsafe(self._publish, service, state)

        self._plane.listeners.append(on_change)
        seen = None
        try:
            while True:
                await asyncio.sleep(WATCH_INTERVAL_S)
                with suppress(StoreUnavailable):
                    if self._channels and (mark := await asyncio.to_thread(self._watermark)) != seen:
                        for service, channel in list(self._channels.items()):
                            await self._read(service, channel)
                        seen = mark
        finally:
            self._plane.listeners.remove(on_change)

    def stop(self) -> None:
        """Ends the open polls, which would hold up the server's exit."""
        self._stopping = True
        for channel in self._channels.values():
            channel.changed.set()

    def _publish(self, service: str, state: ConfigState) -> None:
        channel = self._channels.get(service)
        if channel and channel.state and state.version > channel.state.version:
            channel.set(state, next(self._tickets))

    async def _read(self, service: str, channel: _Channel) -> None:
        """Those who ask at once share a reading, provided that it began after they asked."""
        asked = next(self._tickets)
        async with channel.reading:
            if channel.ticket < asked:
                ticket = next(self._tickets)
                channel.set(await asyncio.to_thread(self._load, service), ticket)

    def _load(self, service: str) -> ConfigState:
        with self._plane.store.read() as session:
            return ConfigState(changelog.of_service(session, service))

    def _watermark(self) -> object:
        with self._plane.store.read() as session:
            return changelog.watermark(session)
