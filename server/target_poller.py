"""Polls one replica of Resilience4j or Envoy. Each poll also brings it in line with the overrides."""

from __future__ import annotations

import asyncio

from breakerboard._protocol.reports import BreakerReport, RefusedSetting
from collectors.config import EnvoyTarget, TargetSettings
from collectors.polling.http import MIB, Client, SourceError
from collectors.polling.poller import Poller, PollResult, listed
from controlplane.plane import ControlPlane
from controlplane.targets.adapter import Adapter, TargetError
from controlplane.targets.envoy import Envoy
from controlplane.targets.reconcile import Reconciled, Reconciler
from controlplane.targets.resilience4j import Resilience4j
from model.formats import counted
from model.reports import BreakerCapability

MOST_BYTES = 32 * MIB


class TargetPoller(Poller):
    reporter_kind = "target"

    def __init__(self, target: TargetSettings, replica: str, plane: ControlPlane | None) -> None:
        """With no plane, it only looks."""
        url = target.replicas[replica]
        name = target.name if len(target.replicas) == 1 else f"{target.name} {replica}"
        super().__init__(target, name, [url])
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
