"""Each format's `read` gives a reading, or None if the body is not of that format. The first that fits is taken."""

from collections.abc import Callable
from typing import Any

from collectors.health.formats import (
    aspnet,
    elasticsearch,
    generic_json,
    ietf,
    kubernetes,
    litellm,
    microprofile,
    plain_text,
    spring,
    terminus,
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
    generic_json.read,
)
TEXT_FORMATS: tuple[Callable[[str], HealthResult | None], ...] = (kubernetes.read, plain_text.read)
