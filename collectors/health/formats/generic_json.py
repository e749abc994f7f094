"""Bodies that teams write themselves, above all `{healthy, checks: {name: {healthy, latency_ms or error}}}`."""

from typing import Any

from breakerboard._protocol.reports import CheckStatus
from collectors.health.result import HealthResult, component, meaning, table

_VERDICTS = ("healthy", "status", "ok")


def read(body: dict[str, Any]) -> HealthResult | None:
    components = []
    for name, entry in table(body.get("checks")).items():
        if isinstance(entry, dict):
            components.append(component(name, _verdict(entry), entry.get("latency_ms"), entry.get("error")))
        else:
            components.append(component(name, entry, error=None if meaning(entry) else entry))
    status = _verdict(body)
    if status is None and any(each.status == "down" for each in components):
        status = "down"
    if status is None and not components:
        return None
    return HealthResult("JSON", status, components, why=component("", status, error=body.get("error")).error)


def _verdict(entry: dict[str, Any]) -> CheckStatus | None:
    return next(filter(None, (meaning(entry.get(key)) for key in _VERDICTS)), None)
