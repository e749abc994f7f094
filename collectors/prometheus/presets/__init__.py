"""The metrics of systems that people already run. A preset is a module here, and its row in `PRESETS`."""

from collectors.prometheus.presets import envoy, litellm, resilience4j, vllm

PRESETS = {"resilience4j": resilience4j.RULES, "envoy": envoy.RULES, "litellm": litellm.RULES, "vllm": vllm.RULES}
