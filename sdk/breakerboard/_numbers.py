"""Takes the numbers of numpy, `Fraction`, `Decimal` and their kind as the plain ones that the SDK and the wire use."""

from __future__ import annotations

import numbers
import operator
from contextlib import suppress
from decimal import Decimal
from typing import Any


def plain_number(value: Any) -> Any:
    """An int or a float if it is a number. Anything else, a bool included, is left as it is for a check to refuse."""
    if value is None or type(value) in (int, float, bool):
        return value
    with suppress(TypeError, ValueError, ArithmeticError):
        # Not int(): numpy counts a timedelta64 as an integer, whatever its unit.
        if isinstance(value, numbers.Integral):
            return int(operator.index(value))
        if isinstance(value, numbers.Rational | Decimal):
            number = float(value)
            return int(number) if number.is_integer() else number
        if isinstance(value, numbers.Real):
            # By its text, or the float32 0.01 would be 0.00999..., which is out of a range that starts at 0.01.
            with suppress(ValueError):
                return float(str(value))
            return float(value)
        if getattr(value, "shape", None) == () and hasattr(value, "item"):  # An array or a tensor of one number.
            item = value.item()
            return item if type(item) in (int, float) else value
    return value


def make_plain(settings: object) -> None:
    """For each field of a frozen dataclass, before it checks them."""
    for name, value in list(vars(settings).items()):
        object.__setattr__(settings, name, plain_number(value))
