"""ASP.NET Core with the health checks UI's writer: `{status, totalDuration, entries: {name: {status, duration}}}`."""

import re
from typing import Any

from collectors.health.result import HealthResult, component, meaning, tables

_TIME_SPAN = re.compile(r"(\d\d):(\d\d):(\d\d(?:\.\d{1,9})?)", re.ASCII)


def read(body: dict[str, Any]) -> HealthResult | None:
    if "status" not in body or not isinstance(body.get("entries"), dict):
        return None
    components = [
        component(name, e.get("status"), _ms(e.get("duration")), e.get("exception") or e.get("description"))
        for name, e in tables(body["entries"]).items()
    ]
    return HealthResult("ASP.NET", meaning(body["status"]), components)


def _ms(span: object) -> float | None:
    parts = _TIME_SPAN.fullmatch(str(span))
    return round((int(parts[1]) * 3600 + int(parts[2]) * 60 + float(parts[3])) * 1000, 4) if parts else None
