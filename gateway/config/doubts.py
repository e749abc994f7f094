"""Values that can be served, but are probably not what was meant."""

from collections.abc import Iterator

from gateway.config.schema import GatewayConfig

LIKELY_SECONDS_UNDER = 100


def doubts_about(config: GatewayConfig) -> Iterator[str]:
    for model in config.models:
        place, first = f"model {model.name!r}", model.providers[0]
        times = [(place, "budget_ms", model.budget_ms)] + [
            (f"{place}: path {path.name!r}", key, getattr(path, key))
            for path in model.providers
            for key in ("deadline_ms", "stall_ms", "hedge_after_ms")
        ]
        for where, key, ms in times:
            if ms and ms < LIKELY_SECONDS_UNDER:
                yield f"{where}: {key} is in milliseconds; for {ms:g} seconds, write {ms * 1000:g}"
        if model.budget_ms is not None and model.budget_ms < first.deadline_ms:
            yield (
                f"{place}: budget_ms is under the deadline_ms of {first.name!r}, so a call that hangs there uses it all"
                " and opens no breaker; raise budget_ms or lower the deadline"
            )
