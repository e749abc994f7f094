"""What to say of requests that are left out, since another origin carries the traffic. Origins go by their labels."""

from __future__ import annotations

from collections.abc import Mapping

from model import formats

_NAMES = {"records": "records", "otlp": "OTLP", "prometheus": "Prometheus"}


def left_out(source: str, others: Mapping[str, int]) -> str:
    counts = [f"{formats.counted(count, 'request')} from {_NAMES[other]}" for other, count in others.items()]
    verb = "is" if sum(others.values()) == 1 else "are"
    return f"Traffic is read from {_NAMES[source]}, so {formats.listed(counts)} {verb} left out."


def are_strays(source: str, others: Mapping[str, int]) -> bool:
    """Whether an origin that would come first was passed over, for having too little."""
    return any(list(_NAMES).index(other) < list(_NAMES).index(source) for other in others)
