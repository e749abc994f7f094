"""Asks LiteLLM what a call cost, where its reply does not say, as a stream's does not."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import litellm

from breakerboard._protocol.records import Attempt

_OWN_PRICES = ("input_cost_per_token", "output_cost_per_token")


def price(deployment: Mapping[str, Any], attempt: Attempt) -> float | None:
    params, info = deployment["litellm_params"], deployment.get("model_info") or {}
    inside, out = attempt.input_tokens or 0, attempt.output_tokens or 0
    try:
        usage = litellm.Usage(
            prompt_tokens=inside,
            completion_tokens=out,
            total_tokens=inside + out,
            prompt_tokens_details={
                "cached_tokens": attempt.cached_tokens,
                "cache_creation_tokens": attempt.cache_write_tokens,
            },
        )
        return float(
            litellm.completion_cost(
                completion_response=litellm.ModelResponse(model=params["model"], usage=usage),
                model=params["model"],
                custom_llm_provider=params.get("custom_llm_provider"),
                base_model=info.get("base_model"),
                custom_pricing=any(each.get(name) is not None for each in (params, info) for name in _OWN_PRICES),
                router_model_id=info.get("id"),
            )
        )
    except Exception:  # It has no price for the model.
        return None
