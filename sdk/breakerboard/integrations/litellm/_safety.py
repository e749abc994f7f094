"""Keeps the integration's own faults away from the app's requests."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from breakerboard._log import Warnings, log

P = ParamSpec("P")
T = TypeVar("T")

warnings = Warnings("litellm")


def never_raises(function: Callable[P, T]) -> Callable[P, T | None]:
    """Where it would raise, it gives None, with one warning."""

    @wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T | None:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            log.debug("%s raised", function.__qualname__, exc_info=True)
            why = f"{function.__qualname__} raised {type(error).__name__}; requests go on, but may not be reported"
            warnings.once(why, why)
            return None

    return guarded
