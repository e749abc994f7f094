"""One model group's turn at a request, with its retries. It becomes an attempt."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from breakerboard._concurrency.clock import to_ms
from breakerboard._errors import exceeds_context, is_caller_error, label, status_of
from breakerboard._protocol.records import Attempt
from breakerboard.integrations.litellm._group_service import Orders
from breakerboard.integrations.litellm._usage import CallUsage, Pricer

_MOST_RETRIES = 200
_STEPS_PER_DOUBLING = 4


class GroupTurn:
    """It keeps no exception, since one holds the request's text."""

    deployment: Mapping[str, Any] | None = None
    cause: str | None = None
    error: str | None = None
    is_callers_fault = False
    may_suit_another = False
    """It was refused for its length or its content, for which LiteLLM has fallbacks of their own."""
    is_calling = False
    call = ""
    """The name of the router's function that makes each try."""
    times_out_at_deadline = False
    """The timeout of the try under way is the path's deadline. Any other timeout is an error of that try."""
    first_chunk_at: float | None = None
    ended: float | None = None

    def __init__(self, path: str, now: float, orders: Orders, budget_ends: float) -> None:
        self.path = path
        self.started = now
        self.forced = orders.forced
        self.in_code_s = None if orders.in_code_ms is None else orders.in_code_ms / 1000
        self.deadline_s = math.inf if orders.live_ms is None else orders.live_ms / 1000
        self.until = min(now + self.deadline_s, budget_ends)
        self.cut_cause = "budget" if budget_ends < now + self.deadline_s else "deadline"
        self.retries: list[str] = []
        self.usage = CallUsage()
        self._tries = 0
        self._has_lost_usage = False

    def aim_at(self, deployment: Mapping[str, Any], timeout_s: float | None = None) -> None:
        """The router has picked a deployment, so this try is a call, and one before it was retried."""
        if self._tries and self.cause != "rate_limited" and len(self.retries) < _MOST_RETRIES:
            self.retries.append(self.error or "Error")
        self._has_lost_usage |= self.usage.has_counts
        limit_s = self.deadline_s if self.deadline_s < math.inf else None if self._tries else self.in_code_s
        self.times_out_at_deadline = bool(timeout_s and limit_s and math.isclose(timeout_s, limit_s, rel_tol=1e-3))
        self._tries += 1
        self.deployment, self.usage, self.first_chunk_at = deployment, CallUsage(), None
        self.cause = self.error = None
        self.is_callers_fault = False

    def fail_try(self, error: BaseException, now: float, *, is_cooling: bool = False) -> None:
        self.is_calling = False
        if _is_a(error, "MidStreamFallbackError"):
            error = getattr(error, "original_exception", None) or error
        if refusal := _routers_refusal(error, is_cooling=is_cooling):
            # A provider's failure stays the cause, if the router then lets no retry through.
            if self.cause is None:
                self.cause, self.error = ("error", self.retries.pop()) if self.retries else refusal
            return
        # LiteLLM calls a provider's 504 a timeout too.
        is_timeout = _is_a(error, "TimeoutException") or (_is_a(error, "Timeout") and status_of(error) == 408)
        self.cause, self.error = "too_long" if exceeds_context(error) else "error", label(error)
        # A stream that LiteLLM translates tells of its timeout only as a 500.
        if now >= self.until and self.first_chunk_at is None and (is_timeout or self.cut_cause == "deadline"):
            self.cause = self.cut_cause
        elif is_timeout and self.times_out_at_deadline:
            self.cause = "deadline"
        self.may_suit_another = self.cause == "too_long" or _is_a(error, "ContentPolicyViolationError")
        self.is_callers_fault = self.may_suit_another or (isinstance(error, Exception) and is_caller_error(error))

    def cut_off(self) -> None:
        """Between two tries, the cause stays that of the last one."""
        if self.is_calling or self.cause in (None, "deadline"):
            self.cause, self.error, self.is_callers_fault = self.cut_cause, "Timeout 408", False
        self.is_calling = False

    def rough_left_s(self, now: float) -> float:
        """Rounded up to one of few values, since LiteLLM keeps a client for each timeout that it is given."""
        steps = math.ceil(_STEPS_PER_DOUBLING * math.log2(max(self.until - now, 0.001)))
        return math.pow(2, steps / _STEPS_PER_DOUBLING)

    def written(self, price: Pricer, *, is_cut_short: bool) -> Attempt:
        is_skipped = not self._tries and self.cause in ("forced_open", "breaker_open", "budget")
        attempt = Attempt(
            self.path,
            0 if is_skipped else to_ms((self.ended or self.started) - self.started),
            self.cause,
            self.error if self.cause in ("error", "too_long", "rate_limited") else None,
            retries=tuple(self.retries),
            first_chunk_ms=None if self.first_chunk_at is None else to_ms(self.first_chunk_at - self.started),
        )
        if self.deployment is None:
            return attempt
        # Behind a wildcard the model is the caller's text, until a provider has taken it for a model's name.
        is_named = self.cause is None or "*" not in str(self.deployment.get("model_name"))
        is_cut = self.cause in ("deadline", "budget") or (is_cut_short and self.first_chunk_at is not None)
        attempt = self.usage.written_into(attempt, self.deployment, price, is_named=is_named, is_cut=is_cut)
        return replace(attempt, usage_partial=True) if self._has_lost_usage else attempt


def _routers_refusal(error: BaseException, *, is_cooling: bool) -> tuple[str, str | None] | None:
    """The cause and error, if the router called no provider. A 429 of its own would pass for a provider's."""
    if _is_a(error, "RouterRateLimitError"):
        is_open = is_cooling or getattr(error, "all_deployments_in_cooldown", False)
        return ("breaker_open", None) if is_open else ("error", "NoDeploymentAvailable")
    is_own = _is_a(error, "RateLimitError") and getattr(error, "llm_provider", None) == ""
    is_used_up = isinstance(error, ValueError) and str(error).startswith("No deployments available for selected model")
    if is_own or is_used_up:
        is_full = getattr(error, "rate_limit_type", None) == "concurrent_requests"
        return "rate_limited", "max_parallel_requests" if is_full else "rpm or tpm"
    return None


def _is_a(error: BaseException, name: str) -> bool:
    return any(kind.__name__ == name for kind in type(error).__mro__)
