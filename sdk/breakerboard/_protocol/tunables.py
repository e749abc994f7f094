"""The settings that can change while an app runs. The SDK and the server check values against this one table."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

Scope = Literal["service", "path", "stage", "breaker", "check"]
SettingValue = float | str

HOUR_MS = 3_600_000
DAY_S = 86_400


@dataclass(frozen=True, slots=True)
class Tunable:
    """One kind of setting. Its target is the name of a path, stage, breaker or check, or "" for the service."""

    name: str
    scope: Scope
    label: str
    unit: str = ""
    low: float = 0
    high: float = 1e12
    whole: bool = False
    choices: tuple[str, ...] = ()

    def problem(self, value: object) -> str | None:
        """Why this setting cannot take `value`, or None if it can."""
        if self.choices:
            return None if value in self.choices else f"{self.name} must be one of {', '.join(self.choices)}"
        fits = isinstance(value, int | float) and not isinstance(value, bool) and self.low <= value <= self.high
        if fits and isinstance(value, int | float) and (not self.whole or value == math.floor(value)):
            return None
        kind = "a whole number" if self.whole else "a number"
        return f"{self.name} must be {kind} from {self.low:,.15g} to {self.high:,.15g}"


TUNABLES = {
    tunable.name: tunable
    for tunable in (
        Tunable("deadline_ms", "path", "Deadline", "ms", 1, HOUR_MS),
        Tunable("stall_ms", "path", "Longest pause in a stream", "ms", 1, HOUR_MS),
        Tunable("hedge_after_ms", "path", "Hedge delay", "ms", 0, HOUR_MS),
        Tunable("hedge", "path", "Hedge mode", choices=("prefer", "race")),
        Tunable("max_retries", "path", "Retries", high=100, whole=True),
        Tunable("retry_base_s", "path", "First retry wait", "s", high=3600),
        Tunable("retry_factor", "path", "Retry wait growth", low=1, high=100),
        Tunable("retry_cap_s", "path", "Longest retry wait", "s", high=3600),
        Tunable("retry_budget", "path", "Retries allowed per attempt", high=100),
        Tunable("score_rate", "path", "Share of answers scored", high=1),
        Tunable("finish_rate", "path", "Share of cut-off calls left to finish", high=1),
        Tunable("shadow_rate", "path", "Share of requests also sent as shadow calls", high=1),
        Tunable("cache_max_age_s", "path", "Oldest cached answer", "s", 0.001, 365 * DAY_S),
        Tunable("cache_threshold", "path", "Cache similarity threshold", high=1),
        Tunable("stage_deadline_ms", "stage", "Stage deadline", "ms", 1, HOUR_MS),
        Tunable("forced", "breaker", "Override", choices=("open", "closed")),
        Tunable("failure_threshold", "breaker", "Errors in a row to trip", low=1, high=1_000_000, whole=True),
        Tunable("failure_rate", "breaker", "Failure share to trip", low=0.01, high=1),
        Tunable("recovery_timeout_s", "breaker", "Cooldown", "s", 0.001, DAY_S),
        Tunable("half_open_max_calls", "breaker", "Probes", low=1, high=10_000, whole=True),
        Tunable("check_timeout_s", "check", "Health check time limit", "s", 0.001, 3600),
        Tunable("budget_ms", "service", "Request budget", "ms", 1, HOUR_MS),
        Tunable("hedge_budget", "service", "Extra hedge calls allowed per request", high=100),
        Tunable("requests_per_minute", "service", "Requests per minute"),
        Tunable("tokens_per_minute", "service", "Tokens per minute"),
        Tunable("tokens_per_hour", "service", "Tokens per hour"),
        Tunable("key_requests_per_minute", "service", "Requests per minute for each key"),
        Tunable("key_tokens_per_minute", "service", "Tokens per minute for each key"),
        Tunable("key_tokens_per_hour", "service", "Tokens per hour for each key"),
        Tunable("level", "service", "Pinned load level", choices=("normal", "high", "critical")),
        Tunable("high_at", "service", "Load that starts level high", low=0.001),
        Tunable("critical_at", "service", "Load that starts level critical", low=0.001),
    )
}

# Those that each request can have a value of its own for, as a trial needs. The rest act on a whole instance.
PER_REQUEST = frozenset(
    {"deadline_ms", "stall_ms", "stage_deadline_ms", "budget_ms", "forced", "cache_max_age_s", "cache_threshold"}
    | {"max_retries", "retry_base_s", "retry_factor", "retry_cap_s", "score_rate", "finish_rate", "shadow_rate"}
    | {"hedge_after_ms", "hedge"}
)

SettingKey = tuple[str, str]  # a setting's name and its target
