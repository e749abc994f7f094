"""Each format's `read` gives a reading, or None if the body is not of that format. The first that fits is taken."""

from collections.abc import Callable
from typing import Any

from collectors.health.formats import (
    aspnet,
    checks,
    elasticsearch,
    ietf,
    kubernetes,
    litellm,
    microprofile,
    spring,
    terminus,
    words,
)
from collectors.health.result import HealthResult

JSON_FORMATS: tuple[Callable[[dict[str, Any]], HealthResult | None], ...] = (
    elasticsearch.read,
    litellm.read,
    litellm.read_readiness,
    aspnet.read,
    terminus.read,
    microprofile.read,
    ietf.read,
    spring.read,
    checks.read,
)
TEXT_FORMATS: tuple[Callable[[str], HealthResult | None], ...] = (kubernetes.read, words.read)
