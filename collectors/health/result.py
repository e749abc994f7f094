"""What a health body comes to, and the words that the formats share."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from breakerboard._protocol.reports import BreakerReport, CheckReport, CheckStatus

_WORDS: dict[CheckStatus, tuple[str, ...]] = {
    "healthy": ("up", "ok", "pass", "passing", "healthy", "green", "ready", "alive", "live", "serving", "available"),
    "degraded": ("degraded", "warn", "warning", "yellow", "circuit_open", "circuit_half_open"),
    "down": (
        *("down", "fail", "failed", "failing", "error", "unhealthy", "red", "critical", "fatal", "unavailable"),
        *("out_of_service", "shutting_down", "not_ready", "not_serving"),
    ),
    "unknown": ("unknown",),
}
_MEANING = {word: status for status, words in _WORDS.items() for word in words}


@dataclass
class HealthResult:
    system: str
    # None leaves it to the HTTP status.
    status: CheckStatus | None
    components: list[CheckReport] = field(default_factory=list)
    breakers: list[BreakerReport] = field(default_factory=list)
    why: str | None = None
    note: str | None = None
    # Set where each poll costs money.
    slow_to_s: float | None = None


def meaning(word: object) -> CheckStatus | None:
    if isinstance(word, bool):
        return "healthy" if word else "down"
    return _MEANING.get(word.strip().lower().replace(" ", "_").replace("-", "_")) if isinstance(word, str) else None


def component(name: object, word: object, latency_ms: object = None, error: object = None) -> CheckReport:
    """Takes whatever the body held. An error is kept only while it fails, and only its first line."""
    status = meaning(word) or "unknown"
    why = error.strip().partition("\n")[0] if isinstance(error, str) and status != "healthy" else None
    return CheckReport(str(name), status, number(latency_ms), why or None)


def number(value: object) -> float | None:
    fits = isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= 1e9
    return float(value) if fits and isinstance(value, int | float) else None


def table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def tables(value: object) -> dict[str, dict[str, Any]]:
    """The entries of an object that are objects themselves."""
    return {name: entry for name, entry in table(value).items() if isinstance(entry, dict)}


def rows(value: object) -> list[dict[str, Any]]:
    return [entry for entry in value if isinstance(entry, dict)] if isinstance(value, list) else []
