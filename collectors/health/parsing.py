"""Weighs a health reply: its body, in whichever format it is, against its HTTP status."""

from __future__ import annotations

import json

from collectors.health.formats import JSON_FORMATS, TEXT_FORMATS
from collectors.health.result import HealthResult
from collectors.polling.poller import listed

STATUS_ONLY = "HTTP status"


def read(status: int, body: bytes) -> HealthResult:
    """The worse of the two wins: a 200 that says red is down, and so is a 503 that says healthy."""
    reading = _of_body(body)
    if status >= 400:
        # Elasticsearch answers 408 when it was asked to wait for a better colour.
        if reading.status != "degraded" or status >= 500:
            reading.status = "down"
    elif reading.status is None:
        reading.status = "healthy" if status < 300 else "unknown"
    if reading.status != "healthy" and reading.why is None:
        failing = [each.name for each in reading.components if each.status in ("down", "degraded")]
        said = f"it says that it is {reading.status}" if status < 300 else f"HTTP {status}"
        reading.why = f"failing: {listed(failing)}" if failing else said
    return reading


def _of_body(body: bytes) -> HealthResult:
    text = body.decode("utf-8-sig", errors="replace").strip()
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        if text.startswith("{"):
            return HealthResult("JSON", "unknown", why="its body starts as JSON, but cannot be read")
        value = text
    if isinstance(value, dict):
        readings = (read(value) for read in JSON_FORMATS)
    else:
        readings = (read(value if isinstance(value, str) else text) for read in TEXT_FORMATS)
    return next(filter(None, readings), HealthResult(STATUS_ONLY, None))
