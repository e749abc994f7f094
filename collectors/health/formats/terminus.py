"""NestJS Terminus: `{status, info, error, details}`. `details` has the entries of the other two."""

from typing import Any

from collectors.health.result import HealthResult, component, meaning, tables


def read(body: dict[str, Any]) -> HealthResult | None:
    if body.get("status") not in ("ok", "error", "shutting_down") or not isinstance(body.get("details"), dict):
        return None
    components = [
        component(name, entry.get("status"), entry.get("responseTime"), entry.get("message"))
        for name, entry in tables(body["details"]).items()
    ]
    why = "it is shutting down" if body["status"] == "shutting_down" else None
    return HealthResult("Terminus", meaning(body["status"]), components, why=why)
