"""Whether Envoy's clusters take traffic. Their hosts' health alone does not say."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from breakerboard._protocol.reports import BreakerState

_PANIC_KEY = "upstream.healthy_panic_threshold"


def has_healthy_host(status: Mapping[str, Any]) -> bool:
    """`status` is a cluster's entry in `/clusters`. An ejected host's `eds_health_status` still says HEALTHY."""
    return any(
        not (
            health.get("failed_outlier_check")
            or health.get("failed_active_health_check")
            or health.get("eds_health_status") in ("UNHEALTHY", "DRAINING", "TIMEOUT")
        )
        for health in (host.get("health_status", {}) for host in status.get("host_statuses", ()))
    )


@dataclass(frozen=True, slots=True)
class Clusters:
    # By name: the entries of `/clusters`, and those of `/config_dump` as far as they have been read.
    statuses: Mapping[str, Mapping[str, Any]]
    configs: Mapping[str, Mapping[str, Any]]
    runtime: Mapping[str, str]

    def state(self, name: str) -> BreakerState:
        """Open if it has hosts, and none of them gets traffic."""
        if members := self._members(name):
            states = {self._own_state(member) for member in members}
            return "closed" if "closed" in states else "open" if states == {"open"} else "unknown"
        return "open" if self._is_passed_over(name) else self._own_state(name)

    def is_in_panic(self, name: str) -> bool:
        return self.state(name) == "closed" and not self._members(name) and not has_healthy_host(self.statuses[name])

    def aggregates_of(self, name: str) -> list[str]:
        return [each for each in self.configs if name in self._members(each)]

    def _members(self, name: str) -> list[str]:
        """Those of an aggregate cluster, which has no hosts of its own."""
        kind = self.configs.get(name, {}).get("cluster_type", {}).get("typed_config", {})
        listed = kind.get("clusters", ()) if ".aggregate." in kind.get("@type", "") else ()
        return [member for member in listed if member in self.statuses]

    def _is_passed_over(self, name: str) -> bool:
        """An aggregate cluster panics only once none of its members has a healthy host."""
        if has_healthy_host(self.statuses[name]) or not self.statuses[name].get("host_statuses"):
            return False
        siblings = (member for each in self.aggregates_of(name) for member in self._members(each))
        return any(has_healthy_host(self.statuses[member]) for member in siblings)

    def _own_state(self, name: str) -> BreakerState:
        if has_healthy_host(self.statuses[name]):
            return "closed"
        if not self.statuses[name].get("host_statuses") or name not in self.configs:
            return "unknown"
        return "closed" if self._sends_in_panic(self.configs[name]) else "open"

    def _sends_in_panic(self, config: Mapping[str, Any]) -> bool:
        """With too few healthy hosts, Envoy by default sends to all of them. The dump leaves out a threshold's 0."""
        balancing = config.get("common_lb_config", {})
        threshold = balancing.get("healthy_panic_threshold", {"value": 50}).get("value", 0)
        in_runtime = self.runtime.get(_PANIC_KEY, "")
        fails = balancing.get("zone_aware_lb_config", {}).get("fail_traffic_on_panic")
        return (int(in_runtime) if in_runtime.isdecimal() else threshold) >= 1 and not fails
