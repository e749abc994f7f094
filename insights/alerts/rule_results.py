"""What a rule says at one look. Saying nothing about a key means that all is well with it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from model.alerts import Alert, AlertKey, Severity


@dataclass(frozen=True, slots=True)
class Breach:
    key: AlertKey
    message: str
    # None if the data cannot tell. The alert then dates from when it was noticed.
    since: datetime | None = None
    baseline: float | None = None
    # Where it is not the rule's usual one.
    severity: Severity | None = None


@dataclass(frozen=True, slots=True)
class Undecided:
    """There is no data to judge by. An alert then neither fires nor ends."""

    key: AlertKey


RuleResult = Breach | Undecided
# The last alert of each key that has fired, ended or not.
Fired = Mapping[AlertKey, Alert]


def is_firing(fired: Fired, key: AlertKey) -> bool:
    return key in fired and fired[key].is_firing
