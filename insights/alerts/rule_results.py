"""What a rule says at one look. A firing alert that it says nothing about has no data: only `Clear` resolves one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from model.alerts import Alert, AlertEnding, AlertKey, Severity, StageFault


@dataclass(frozen=True, slots=True)
class Breach:
    key: AlertKey
    message: str
    # None if the data cannot tell. The alert then dates from when it was noticed.
    since: datetime | None = None
    baseline: float | None = None
    # Where it is not the rule's usual one.
    severity: Severity | None = None
    # These two are as in `Alert`, and are added once the rule has spoken.
    fault: StageFault | None = None
    caused_by: tuple[str, ...] = ()
    # False while the service's usual swings could explain it. That starts the wait to fire, and does not end it.
    is_proven: bool = True


@dataclass(frozen=True, slots=True)
class Clear:
    """Current data shows that the trouble is gone."""

    key: AlertKey


@dataclass(frozen=True, slots=True)
class Undecided:
    """There is current data, but it does not settle the matter. An alert then neither fires nor ends."""

    key: AlertKey


@dataclass(frozen=True, slots=True)
class NoData:
    key: AlertKey
    # The time of the newest data, where it is known.
    since: datetime | None = None


@dataclass(frozen=True, slots=True)
class Dismissed:
    """The alert is to end at once, although nothing shows that the trouble is gone."""

    key: AlertKey
    ending: AlertEnding


RuleResult = Breach | Clear | Undecided | NoData | Dismissed
# The last alert of each key that has fired, ended or not.
Fired = Mapping[AlertKey, Alert]


def is_firing(fired: Fired, key: AlertKey) -> bool:
    return key in fired and fired[key].is_firing


def clear(fired: Fired, key: AlertKey) -> Clear | None:
    """What a rule says when all is well. That matters only to an alert that is firing."""
    return Clear(key) if is_firing(fired, key) else None
