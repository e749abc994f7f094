"""A request's labels: the names and values by which traffic is narrowed and split."""

from __future__ import annotations

from dataclasses import dataclass

from breakerboard._protocol.fields import NAME_LENGTH, NAME_PATTERN
from breakerboard._protocol.records import Record
from breakerboard._protocol.trials import ARM_LABEL, KEYS_LABEL

# Every request is in exactly one group of each label. These two hold those without it, and those past its limit.
NONE, OTHER = "(none)", "(other)"
# Fields of a record that are labels too.
FREE = ("instance", "host", "release", "model")
# The SDK adds these during a trial. They say nothing of who asked what.
OF_TRIALS = (ARM_LABEL, KEYS_LABEL)

# Pairs of a label's name and its value, all of which a request must have.
Where = tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True)
class LabelValues:
    """One label in a range of time."""

    # Requests by value, most first. With `NONE` and `OTHER`, where they have any, they add up to the whole.
    values: dict[str, int]
    # Whether a limit has made some of them count as `OTHER`.
    overflowed: bool


def labels_of(record: Record) -> dict[str, str]:
    """A label that the app gives wins over the field of that name."""
    return {name: value for name in FREE if (value := getattr(record, name))} | record.labels


def parse_pair(text: str) -> tuple[str, str]:
    """Raises `ValueError` with a message that can be shown."""
    name, _, value = text.partition(":")
    if not (name and value):
        raise ValueError("give a label and its value as NAME:VALUE, such as tenant:acme")
    if not (NAME_PATTERN.fullmatch(name) and NAME_PATTERN.fullmatch(value)):
        raise ValueError(f"a label's name and its value each have at most {NAME_LENGTH} printable characters")
    return name, value


def format_pair(name: str, value: str) -> str:
    return f"{name}:{value}"
