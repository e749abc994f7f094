"""What became of each item of a batch, and the receipt that says so."""

from collections.abc import Sequence
from enum import Enum, auto

from breakerboard._protocol.records import Receipt, Rejection


class Stored(Enum):
    ACCEPTED = auto()
    DUPLICATE = auto()


# Text is why the item was rejected.
ItemResult = Stored | str


def receipt(outcomes: Sequence[ItemResult]) -> Receipt:
    rejected = [Rejection(index, why) for index, why in enumerate(outcomes) if isinstance(why, str)]
    duplicates = outcomes.count(Stored.DUPLICATE)
    return Receipt(len(outcomes) - duplicates - len(rejected), duplicates, rejected)
