"""What Resilience4j's states mean here. Its health body, its metrics and its actuator all use these words."""

from breakerboard._protocol.reports import BreakerState, Forced

SYSTEM = "Resilience4j"

# A forced breaker stops counting, so nothing says what it would do alone. With metrics_only it goes on counting.
_STATES: dict[str, tuple[BreakerState, Forced | None]] = {
    "closed": ("closed", None),
    "open": ("open", None),
    "half_open": ("half_open", None),
    "forced_open": ("unknown", "open"),
    "disabled": ("unknown", "closed"),
    "metrics_only": ("closed", "closed"),
}


def breaker_state(word: object) -> tuple[BreakerState, Forced | None] | None:
    return _STATES.get(word.lower()) if isinstance(word, str) else None
