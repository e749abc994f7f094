"""Envoy's admin API, on one proxy. A cluster is forced open through runtime keys; nothing can force it closed."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from breakerboard._protocol.reports import BreakerState, Forced
from controlplane.targets.adapter import CALLERS_GET_ERRORS, Http, Snapshot, TargetBreaker, TargetError, get_object
from controlplane.targets.envoy_routes import RouteKeys

NO_ADMIN_LAYER = (
    "Envoy has no admin layer, so it takes no changes. "
    "Add {name: admin, admin_layer: {}} to layered_runtime.layers in its bootstrap"
)
# The routes can run to megabytes, and seldom change.
_ROUTES_FRESH_S = 60


class Envoy:
    system = "Envoy"
    neutral = ""

    def __init__(self, http: Http, shifts: Mapping[str, Mapping[str, int]]) -> None:
        """`shifts` has, by cluster, the runtime values that move its traffic elsewhere."""
        self._http = http
        self._shifts = shifts
        self._routes: RouteKeys | None = None
        self._routes_at = float("-inf")

    async def look(self) -> Snapshot:
        status, runtime = await get_object(self._http, "/runtime")
        if status == 200:
            status, listed = await get_object(self._http, "/clusters", {"format": "json"})
        if status != 200 or "layers" not in runtime:
            raise TargetError(f"HTTP {status}, and not the reply of Envoy's admin API; give the admin port's URL")
        clusters = {each["name"]: each for each in listed.get("cluster_statuses", ())}
        layer = await self._admin_layer(runtime["layers"])
        await self._refresh_routes()
        entries = runtime.get("entries", {})
        in_effect = {key: entry.get("final_value") for key, entry in entries.items()}
        breakers = {name: self._breaker(name, each, in_effect, layer is not None) for name, each in clusters.items()}
        notes = [breakers[name].note or "" for name in self._shifts if name in breakers and not breakers[name].switches]
        notes += [
            f"shift names {name}, which is not a cluster of this proxy" for name in self._shifts if name not in clusters
        ]
        if self._shifts and self._routes is None:
            notes.append("/config_dump cannot be read, so nothing shows that a route reads the keys in shift")
        if layer is None:
            return Snapshot(breakers, {}, [NO_ADMIN_LAYER, *notes])
        return Snapshot(breakers, {key: entry["layer_values"][layer] for key, entry in entries.items()}, notes)

    async def set(self, switches: Mapping[str, str]) -> None:
        """All in one request, so that weights never add up to nothing. An empty value removes the key."""
        status, body = await self._http.call("POST", "/runtime_modify", switches)
        if status != 200:
            raise TargetError(NO_ADMIN_LAYER if b"admin layer" in body else f"Envoy answered with HTTP {status}")

    def _breaker(
        self, name: str, cluster: dict[str, Any], in_effect: Mapping[str, str], takes_changes: bool
    ) -> TargetBreaker:
        maintenance = {f"upstream.maintenance_mode.{name}": "100"}
        shift = {key: str(value) for key, value in self._shifts.get(name, {}).items()}
        problem = None if takes_changes else NO_ADMIN_LAYER
        if shift and self._routes and (unfit := self._routes.problem(name, self._shifts[name])):
            problem, shift = problem or unfit, {}
        is_forced = any(way and way.items() <= in_effect.items() for way in (shift, maintenance))
        forced: Forced | None = "open" if is_forced else None
        if problem:
            return TargetBreaker(_state(cluster), forced, {}, note=problem)
        if shift:
            note = "Force open sets Envoy's " + ", ".join(f"{key} to {value}" for key, value in shift.items())
            return TargetBreaker(_state(cluster), forced, {"open": shift}, note=note)
        danger = f"{name} has no shift key, and Envoy's maintenance mode reroutes nothing: {CALLERS_GET_ERRORS}"
        return TargetBreaker(_state(cluster), forced, {"open": maintenance}, danger)

    async def _admin_layer(self, names: list[str]) -> int | None:
        """Its place among the layers. Where the bootstrap is hidden, the last, which is where it belongs."""
        _, dump = await get_object(self._http, "/config_dump", {"mask": "bootstrap.layered_runtime"})
        if not dump.get("configs"):
            return len(names) - 1 if names else None
        layers = dump["configs"][0].get("bootstrap", {}).get("layered_runtime", {}).get("layers", ())
        admin = next((layer.get("name") for layer in layers if "admin_layer" in layer), None)
        return names.index(admin) if admin in names else None

    async def _refresh_routes(self) -> None:
        if self._shifts and time.monotonic() - self._routes_at > _ROUTES_FRESH_S:
            mask = {"mask": "static_route_configs,dynamic_route_configs"}
            _, dump = await get_object(self._http, "/config_dump", mask)
            self._routes = RouteKeys.of(dump) if dump else None
            # A proxy that has just started may not have been sent its routes yet.
            if self._routes is None or self._routes.fractions or self._routes.splits:
                self._routes_at = time.monotonic()


def _state(cluster: dict[str, Any]) -> BreakerState:
    """Open once no host is left. An ejected host's `eds_health_status` still says HEALTHY."""
    hosts = [host.get("health_status", {}) for host in cluster.get("host_statuses", ())]
    out = [
        host.get("failed_outlier_check")
        or host.get("failed_active_health_check")
        or host.get("eds_health_status") in ("UNHEALTHY", "DRAINING", "TIMEOUT")
        for host in hosts
    ]
    return "unknown" if not hosts else "open" if all(out) else "closed"
