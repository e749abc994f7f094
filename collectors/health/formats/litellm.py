"""LiteLLM's `/health`, which answers 200 even if every model fails, and its `/health/readiness`."""

from collections import defaultdict
from typing import Any

from breakerboard._protocol.reports import CheckStatus
from collectors.health.result import HealthResult, component, meaning, rows

_PAID_INTERVAL_S = 300
_COSTS = "Unless its background checks are on, LiteLLM calls every model for each poll. /health/readiness is free"


def read(body: dict[str, Any]) -> HealthResult | None:
    if not {"healthy_endpoints", "unhealthy_endpoints"} <= body.keys():
        return None
    passing, failing = rows(body["healthy_endpoints"]), rows(body["unhealthy_endpoints"])
    # A model can have several deployments, which nothing in the body tells apart for sure.
    models: dict[str, tuple[list[object], list[object]]] = defaultdict(lambda: ([], []))
    for side, endpoints in enumerate((passing, failing)):
        for endpoint in endpoints:
            models[str(endpoint.get("model", "model"))][side].append(endpoint.get("error"))
    components = [
        component(model, _status(len(good), len(bad)), error=bad[0] if bad else None)
        for model, (good, bad) in sorted(models.items())
    ]
    return HealthResult(
        "LiteLLM", _status(len(passing), len(failing)), components, note=_COSTS, slow_to_s=_PAID_INTERVAL_S
    )


def read_readiness(body: dict[str, Any]) -> HealthResult | None:
    database = body.get("db")
    if "status" not in body or database not in ("connected", "disconnected", "stalled", "Not connected"):
        return None
    if database == "Not connected":  # none is configured
        return HealthResult("LiteLLM", meaning(body["status"]))
    check = component("db", database == "connected", error=database)
    return HealthResult("LiteLLM", "down" if check.status == "down" else meaning(body["status"]), [check])


def _status(passing: int, failing: int) -> CheckStatus:
    if failing:
        return "degraded" if passing else "down"
    return "healthy" if passing else "unknown"
