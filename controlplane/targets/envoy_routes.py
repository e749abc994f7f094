"""Whether runtime keys would move a cluster's traffic. Envoy accepts any key, and ignores those no route reads."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class RouteKeys:
    fractions: set[str]
    # For each weighted route that has keys: by key, the cluster and its weight in the config.
    splits: list[dict[str, tuple[str, int]]]

    @classmethod
    def of(cls, config_dump: object) -> RouteKeys:
        nodes = list(_objects(config_dump))
        splits = [
            {
                f"{node['runtime_key_prefix']}.{each.get('name')}": (each.get("name"), int(each.get("weight", 0)))
                for each in node.get("clusters", ())
            }
            for node in nodes
            if "runtime_key_prefix" in node
        ]
        return cls({node["runtime_key"] for node in nodes if isinstance(node.get("runtime_key"), str)}, splits)

    def problem(self, cluster: str, values: Mapping[str, int]) -> str | None:
        known = self.fractions.union(*self.splits)
        if unread := [key for key in values if key not in known]:
            return f"No route reads the runtime key {unread[0]}. Routes read: {', '.join(sorted(known)) or 'none'}"
        for split in (split for split in self.splits if split.keys() & values.keys()):
            weights = {name: values.get(key, weight) for key, (name, weight) in split.items()}
            if weights.get(cluster) or not any(weights.values()):
                return f"The shift must give {cluster} the weight 0, and leave another cluster a weight above 0"
        return None


def _objects(node: object) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):
        yield node
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _objects(child)
