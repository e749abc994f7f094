"""`application/health+json`: `{status, checks: {"component:measurement": [one entry for each node]}}`."""

from typing import Any

from breakerboard._protocol.reports import CheckReport, CheckStatus
from collectors.health.result import HealthResult, component, meaning, number, rows, table

_MS_IN = {"ns": 1e-6, "us": 1e-3, "ms": 1, "s": 1000}
_WORST_FIRST: tuple[CheckStatus, ...] = ("down", "degraded", "healthy", "unknown")


def read(body: dict[str, Any]) -> HealthResult | None:
    checks = {name: rows(nodes) for name, nodes in table(body.get("checks")).items() if isinstance(nodes, list)}
    if "status" not in body or not (checks or str(body["status"]).lower() in ("pass", "warn", "fail")):
        return None
    own = component("", body["status"], error=body.get("output"))
    components = [_of_nodes(name, nodes) for name, nodes in checks.items() if nodes]
    return HealthResult("health+json", meaning(body["status"]), components, why=own.error)


def _of_nodes(name: str, nodes: list[dict[str, Any]]) -> CheckReport:
    """The worst node stands for them all."""
    each = [component(name, node.get("status"), _latency_ms(name, node), node.get("output")) for node in nodes]
    return min(each, key=lambda check: (_WORST_FIRST.index(check.status), -(check.latency_ms or 0)))


def _latency_ms(name: str, node: dict[str, Any]) -> float | None:
    value, factor = number(node.get("observedValue")), _MS_IN.get(str(node.get("observedUnit")))
    return value * factor if name.endswith("responseTime") and value is not None and factor else None
