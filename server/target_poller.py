"""Polls one replica of Resilience4j or Envoy. Each poll also brings it in line with the overrides."""

from __future__ import annotations

import asyncio
import itertools
import logging
import time

from breakerboard._protocol.reports import BreakerReport, RefusedSetting
from collectors.config import EnvoyTarget, TargetSettings
from collectors.polling.http import MIB, Client, SourceError
from collectors.polling.poller import Poller, PollResult, listed
from controlplane.plane import ControlPlane
from controlplane.targets.adapter import Adapter, TargetError
from controlplane.targets.envoy import Envoy
from controlplane.targets.reconcile import Reconciled, Reconciler
from controlplane.targets.release import release
from controlplane.targets.resilience4j import Resilience4j
from model.errors import StoreUnavailable
from model.formats import counted
from model.reports import BreakerCapability

log = logging.getLogger("breakerboard.sources")

MOST_BYTES = 32 * MIB
_RELEASE_FOR_S, _RELEASE_EVERY_S = 600, 2


class TargetPoller(Poller):
    reporter_kind = "target"

    def __init__(self, target: TargetSettings, replica: str, plane: ControlPlane | None) -> None:
        """With no plane, it only looks."""
        url = target.replicas[replica]
        name = target.name if len(target.replicas) == 1 else f"{target.name} {replica}"
        super().__init__(target, name, [url])
        self.replica = replica
        self._plane = plane
        self._adapter = _adapter(target, url)
        self._reconciler = Reconciler(self._adapter, target.service, replica, target.paths)
        self._alarm: asyncio.TimerHandle | None = None

    async def poll(self) -> PollResult:
        try:
            result = await (self._reconciler.reconcile(self._plane) if self._plane else self._reconciler.look())
        except TargetError as error:
            raise SourceError(str(error)) from None
        self._wake_at_expiry(result)
        breakers = result.breakers
        return PollResult(
            system=self._adapter.system,
            found=counted(len(breakers), "breaker") + (f": {listed(breakers)}" if breakers else ""),
            notes=result.notes,
            breakers=[BreakerReport(name, each.state, each.forced) for name, each in breakers.items()],
            offers=[
                BreakerCapability(name, tuple(each.switches), each.danger, each.note) for name, each in breakers.items()
            ],
            refused=[RefusedSetting("forced", name, why) for name, why in result.refused.items()],
            config_version=result.version,
            fingerprint=result.fingerprint,
        )

    async def release(self) -> None:
        """For one that has left the config file: puts back what overrides have set on it, and tries for a while."""
        assert self._plane
        service, give_up = self.source.service, time.monotonic() + _RELEASE_FOR_S
        about = f"{service}: the target {self.name} has left the config file"
        for tries in itertools.count():
            try:
                if await release(self._plane.store, self._adapter, service, self.replica):
                    log.info("%s, and its breakers are no longer forced", about)
                return
            except Exception as error:
                is_plain = isinstance(error, SourceError | TargetError | StoreUnavailable)
                why = self._text(str(error)) if is_plain else type(error).__name__
            if time.monotonic() > give_up:
                log.error("%s, and may stay forced until it is reset by hand: %s", about, why)
                return
            if not tries:
                log.warning("%s, and may still be forced: %s. It will be tried again", about, why)
            await asyncio.sleep(_RELEASE_EVERY_S)

    def _wake_at_expiry(self, result: Reconciled) -> None:
        if self._alarm:
            self._alarm.cancel()
        if self._plane and result.next_expiry:
            left_s = (result.next_expiry - self._plane.clock()).total_seconds()
            self._alarm = asyncio.get_running_loop().call_later(left_s + 0.01, self.wake)


def _adapter(target: TargetSettings, url: str) -> Adapter:
    http = Client(target, url, MOST_BYTES)
    if isinstance(target, EnvoyTarget):
        return Envoy(http, {target.paths.get(name, name): values for name, values in target.shift.items()})
    return Resilience4j(http, url)
