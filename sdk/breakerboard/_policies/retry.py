"""Whether a path is tried again after an error, and how much later."""

from __future__ import annotations

from dataclasses import dataclass

from breakerboard import _validate as validate
from breakerboard._concurrency.fork import random_source
from breakerboard._errors import asked_wait_s, is_transient
from breakerboard._numbers import make_plain
from breakerboard._policies.call_budget import CallBudget
from breakerboard._settings import LiveSettings
from breakerboard._trial import RunningTrial


@dataclass(frozen=True, kw_only=True)
class Retry:
    """Tries a path again after the errors that `on` names: exception types, or a test on the exception.

    Wait number n, from 0, is drawn between half and all of `base_s * factor**n`, and is at most `cap_s`. A
    `Retry-After` on the error replaces it. A wait that would pass the deadline is not slept: the request
    goes to the fallback. Each attempt earns `budget` retries, of which 10 can be saved up, so that an outage adds
    only that share to the load.
    """

    max_retries: int = 3
    base_s: float = 1
    factor: float = 2
    cap_s: float = 60
    budget: float = 0.2
    on: validate.ErrorTest = is_transient

    def __post_init__(self) -> None:
        make_plain(self)
        validate.setting("Retry", "max_retries", self.max_retries)
        for name in ("base_s", "factor", "cap_s", "budget"):
            validate.setting("Retry", f"retry_{name}", getattr(self, name), called=name)
        validate.error_test("Retry", "on", self.on)


class Retries:
    """One path's live retry settings, and what it has spent of its budget."""

    def __init__(self, path: str, code: Retry, settings: LiveSettings) -> None:
        self._named = validate.error_test("Retry", "on", code.on)
        self._max = settings.declare("max_retries", path, code.max_retries)
        self._base_s = settings.declare("retry_base_s", path, code.base_s)
        self._factor = settings.declare("retry_factor", path, code.factor)
        self._cap_s = settings.declare("retry_cap_s", path, code.cap_s)
        self.budget = CallBudget(settings.declare("retry_budget", path, code.budget))

    def wait_s(self, error: Exception, retried: int, left_s: float, trial: RunningTrial | None = None) -> float | None:
        """Take one retry from the budget and say how long to wait for it, or None if there is to be no retry."""
        if retried >= self._max.of(trial) or not self._named(error):
            return None
        wait_s = asked_wait_s(error)
        if wait_s is None:
            ceiling = min(self._base_s.of(trial) * self._factor.of(trial) ** retried, self._cap_s.of(trial))
            wait_s = ceiling * (1 + random_source.draw()) / 2
        return wait_s if wait_s < left_s and self.budget.take(at_least=self._max.of(trial)) else None
