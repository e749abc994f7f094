"""`/_cluster/health` of Elasticsearch and OpenSearch, which answers 200 even when red."""

from typing import Any

from collectors.health.result import HealthResult, meaning

_WHY = {"red": "a primary shard is unassigned", "yellow": "a replica shard is unassigned"}


def read(body: dict[str, Any]) -> HealthResult | None:
    if "cluster_name" not in body or "status" not in body:
        return None
    colour = str(body["status"]).lower()
    why = f"the cluster is {colour}: {_WHY[colour]}" if colour in _WHY else None
    return HealthResult("Elasticsearch or OpenSearch", meaning(colour) or "unknown", why=why)
