"""`/readyz?verbose` and its kin: a line for each check, which starts with `[+]` or `[-]`."""

import re

from collectors.health.result import HealthResult, component

_LINE = re.compile(r"^\[([+-])\](\S+) (.*)$", re.MULTILINE)


def read(text: str) -> HealthResult | None:
    components = [
        component(name, sign == "+", error=rest) for sign, name, rest in _LINE.findall(text) if "excluded:" not in rest
    ]
    if not components:
        return None
    return HealthResult(
        "Kubernetes", "down" if any(each.status == "down" for each in components) else "healthy", components
    )
