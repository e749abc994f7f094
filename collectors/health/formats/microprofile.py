"""MicroProfile Health, as Quarkus and Helidon serve it: `{status, checks: [{name, status, data}]}`."""

from typing import Any

from collectors.health.result import HealthResult, component, meaning, rows, table


def read(body: dict[str, Any]) -> HealthResult | None:
    if "status" not in body or not isinstance(body.get("checks"), list):
        return None
    components = [
        component(check.get("name", "check"), check.get("status"), error=table(check.get("data")).get("error"))
        for check in rows(body["checks"])
    ]
    return HealthResult("MicroProfile", meaning(body["status"]), components)
