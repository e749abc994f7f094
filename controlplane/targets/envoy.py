"""Envoy's admin API, on one proxy. A cluster is forced open through runtime keys; nothing can force it closed."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from typing import Any

from breakerboard._protocol.reports import Forced
from controlplane.targets.adapter import CALLERS_GET_ERRORS, Http, Snapshot, TargetBreaker, TargetError, get_object
from controlplane.targets.envoy_clusters import Clusters, has_healthy_host
from controlplane.targets.envoy_routes import RouteKeys

NO_ADMIN_LAYER = (
    "Envoy has no admin layer, so it takes no changes. "
    "Add {name: admin, admin_layer: {}} to layered_runtime.layers in its bootstrap"
)
_STILL_REACHED = "Force open does not stop the requests that reach it through the aggregate cluster {}"
_PANIC = "{} has no healthy host, and still gets traffic: Envoy is in panic mode"
# The routes and the clusters' configs can run to megabytes, and seldom change.
_DUMP_FRESH_S = 60
_CLUSTER_LISTS = "static_clusters", "dynamic_active_clusters"


class Envoy:
    system = "Envoy"
    neutral = ""

    def __init__(self, http: Http, shifts: Mapping[str, Mapping[str, int]]) -> None:
        """`shifts` has, by cluster, the runtime values that move its traffic elsewhere."""
        self._http = http
        self._shifts = shifts
        self._routes: RouteKeys | None = None
        self._routes_at = float("-inf")
        self._configs: dict[str, Any] = {}
        self._configs_at = float("-inf")

    async def look(self) -> Snapshot:
        status, runtime = await get_object(self._http, "/runtime")
        if status == 200:
            status, listed = await get_object(self._http, "/clusters", {"format": "json"})
        if status != 200 or "layers" not in runtime:
            raise TargetError(f"HTTP {status}, and not the reply of Envoy's admin API; give the admin port's URL")
        statuses = {each["name"]: each for each in listed.get("cluster_statuses", ())}
        layer = await self._admin_layer(runtime["layers"])
        await self._refresh_routes()
        await self._refresh_configs(statuses)
        entries = runtime.get("entries", {})
        in_effect = {key: entry.get("final_value") for key, entry in entries.items()}
        clusters = Clusters(statuses, self._configs, in_effect)
        breakers = {name: self._breaker(name, clusters, layer is not None) for name in statuses}
        notes = [breakers[name].note or "" for name in self._shifts if name in breakers and not breakers[name].switches]
        notes += [_no_such_cluster(name, statuses) for name in self._shifts if name not in statuses]
        notes += [_PANIC.format(name) for name in statuses if clusters.is_in_panic(name)]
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

    def _breaker(self, name: str, clusters: Clusters, takes_changes: bool) -> TargetBreaker:
        state = clusters.state(name)
        maintenance = {f"upstream.maintenance_mode.{name}": "100"}
        shift = {key: str(value) for key, value in self._shifts.get(name, {}).items()}
        problem = None if takes_changes else NO_ADMIN_LAYER
        if shift and self._routes and (unfit := self._routes.problem(name, self._shifts[name])):
            problem, shift = problem or unfit, {}
        is_forced = any(way and way.items() <= clusters.runtime.items() for way in (shift, maintenance))
        forced: Forced | None = "open" if is_forced else None
        if problem:
            return TargetBreaker(state, forced, {}, note=problem)
        if shift:
            sets = ", ".join(f"{key} to {value}" for key, value in shift.items())
            return TargetBreaker(state, forced, {"open": shift}, note=f"Force open sets Envoy's {sets}")
        danger = f"{name} has no shift key, and Envoy's maintenance mode reroutes nothing: {CALLERS_GET_ERRORS}"
        aggregates = clusters.aggregates_of(name)
        note = _STILL_REACHED.format(aggregates[0]) if aggregates else None
        return TargetBreaker(state, forced, {"open": maintenance}, danger, note)

    async def _admin_layer(self, names: list[str]) -> int | None:
        """Its place among the layers. Where the bootstrap is hidden, the last, which is where it belongs."""
        _, dump = await get_object(self._http, "/config_dump", {"mask": "bootstrap.layered_runtime"})
        if not dump.get("configs"):
            return len(names) - 1 if names else None
        layers = dump["configs"][0].get("bootstrap", {}).get("layered_runtime", {}).get("layers", ())
        admin = next((layer.get("name") for layer in layers if "admin_layer" in layer), None)
        return names.index(admin) if admin in names else None

    async def _refresh_routes(self) -> None:
        if self._shifts and time.monotonic() - self._routes_at > _DUMP_FRESH_S:
            mask = {"mask": "static_route_configs,dynamic_route_configs"}
            _, dump = await get_object(self._http, "/config_dump", mask)
            self._routes = RouteKeys.of(dump) if dump else None
            # A proxy that has just started may not have been sent its routes yet.
            if self._routes is None or self._routes.fractions or self._routes.splits:
                self._routes_at = time.monotonic()

    async def _refresh_configs(self, statuses: Mapping[str, Any]) -> None:
        """They matter only for a cluster with no healthy host, which an aggregate cluster always is."""
        if time.monotonic() - self._configs_at > _DUMP_FRESH_S and not all(map(has_healthy_host, statuses.values())):
            _, dump = await get_object(self._http, "/config_dump", {"mask": ",".join(_CLUSTER_LISTS)})
            lists = (each.get(kind, ()) for each in dump.get("configs", ()) for kind in _CLUSTER_LISTS)
            self._configs = {each["cluster"]["name"]: each["cluster"] for listed in lists for each in listed}
            self._configs_at = time.monotonic()


def _no_such_cluster(name: str, clusters: Iterable[str]) -> str:
    """TOML reads `shift.api.example.com` as the cluster `api`."""
    dotted = next((cluster for cluster in clusters if cluster.startswith(f"{name}.")), None)
    fix = f'. A name with dots needs quotes: shift."{dotted}"' if dotted else ""
    return f"shift names {name}, which is not a cluster of this proxy{fix}"
