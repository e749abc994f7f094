"""What the tables of the config file share: a strict base class, shares and durations."""

from __future__ import annotations

from datetime import timedelta
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict

from model.times import parse_duration


def _share(value: object) -> object:
    if isinstance(value, str) and value.strip().endswith("%"):
        try:
            value = round(float(value.strip()[:-1]) / 100, 12)
        except ValueError:
            value = None
    if not isinstance(value, float) or not 0 < value < 1:
        raise ValueError('must be a share above 0 and below 1, written like 0.95 or "95%"')
    return value


def _duration(value: object) -> timedelta:
    try:
        return value if isinstance(value, timedelta) else parse_duration(str(value))
    except ValueError as error:
        # A fault in the config file is shown on the pages, so it repeats no value.
        raise ValueError(str(error).removeprefix(f"{str(value)[:40]!r} ")) from None


Share = Annotated[float, BeforeValidator(_share)]
Duration = Annotated[timedelta, BeforeValidator(_duration)]


class Section(BaseModel):
    """A part of the config file. An unknown key is an error, so that a typo cannot pass unseen."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
