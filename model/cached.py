"""A property that is worked out once for each object, without making other objects wait."""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

T = TypeVar("T")


class cached_property(functools.cached_property[T]):
    """As from Python 3.12. In 3.11 all objects share one lock, so one slow page would hold up an operator's change."""

    def __init__(self, func: Callable[[Any], T]) -> None:
        super().__init__(func)
        self.lock = nullcontext()
