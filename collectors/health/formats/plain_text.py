"""Bodies of one word or phrase, as from ASP.NET's plain writer and Qdrant."""

from breakerboard._protocol.reports import CheckStatus
from collectors.health.result import HealthResult, meaning

_PHRASES: dict[str, tuple[str, CheckStatus]] = {
    "healthz check passed": ("Qdrant", "healthy"),
    "livez check passed": ("Qdrant", "healthy"),
    "all shards are ready": ("Qdrant", "healthy"),
    "some shards are not ready": ("Qdrant", "down"),
    "I'm alive!": ("LiteLLM", "healthy"),
}


def read(text: str) -> HealthResult | None:
    system, status = _PHRASES.get(text, ("Plain text", meaning(text)))
    return HealthResult(system, status, why=f"it says {text}" if status != "healthy" else None) if status else None
