"""Spring Boot's actuator. It says UP while Resilience4j's breakers are open, so their own states are read."""

from typing import Any

from breakerboard._protocol.reports import BreakerReport
from collectors.health.result import HealthResult, component, meaning, table, tables
from model.resilience4j import breaker_state

_DEEPEST = 6
_NO_DETAILS = "It shows no components. In Spring Boot, set management.endpoint.health.show-details"


def read(body: dict[str, Any]) -> HealthResult | None:
    if not _children(body) and body.get("status") not in ("UP", "DOWN", "OUT_OF_SERVICE", "UNKNOWN"):
        return None
    reading = HealthResult("Spring Boot", meaning(body.get("status")), note=None if _children(body) else _NO_DETAILS)
    _walk(body, (), reading)
    return reading


def _children(node: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Breakers stand under `details`, and in the actuator's v2 format so does everything else."""
    below = tables(node.get("components")) | tables(node.get("details"))
    return {name: child for name, child in below.items() if isinstance(child.get("status"), str)}


def _walk(node: dict[str, Any], above: tuple[str, ...], reading: HealthResult) -> None:
    for name, child in _children(node).items():
        details = table(child.get("details"))
        if ("failureRate" in details or above[-1:] == ("circuitBreakers",)) and "state" in details:
            reading.breakers.append(BreakerReport(name, *breaker_state(details["state"]) or ("unknown", None)))
            continue
        reading.components.append(component(".".join((*above, name)), child["status"], error=details.get("error")))
        if len(above) < _DEEPEST:
            _walk(child, (*above, name), reading)
