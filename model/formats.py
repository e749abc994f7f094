"""How figures are written inside a sentence."""

from __future__ import annotations

from collections.abc import Sequence

_CAUSES = {
    "deadline": "Deadline passed",
    "error": "Error",
    "empty": "Empty answer",
    "breaker_open": "Breaker open",
    "forced_open": "Forced open",
    "budget": "Out of budget",
    "skipped": "Skipped",
    "rate_limited": "Rate limited",
    "shed": "Shed under load",
    "saturated": "No free worker",
}


def cause(name: str) -> str:
    return _CAUSES.get(name, name)


def percent(share: float) -> str:
    """Never rounds some to none, nor most to all."""
    if 0 < share < 0.001:
        return "under 0.1%"
    if 0.999 < share < 1:
        return "over 99.9%"
    return f"{share:.1%}" if 0 < share < 0.0095 or 0.995 <= share < 1 else f"{share:.0%}"


def millis(ms: float) -> str:
    return f"{ms:,.0f} ms" if ms >= 1 or not ms else f"{ms:.1g} ms"


def score(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.2f}" if abs(value) >= 0.1 else f"{value:.2g}"


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if round(count) == 1 else 's'}"


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]
