"""A property that is worked out once for each object, without making other objects wait."""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

Value = TypeVar("Value")


class cached_property(functools.cached_property[Value]):
    """As from Python 3.12. In 3.11 all objects share one lock, so one slow page would hold up an operator's change."""

    def __init__(self, func: Callable[[Any], Value]) -> None:
        super().__init__(func)
        self.lock = nullcontext()
