"""Loads what it takes to name the stage behind a breach. That is read only while something is wrong."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache

from insights.alerts.rule_results import Breach, Fired, RuleResult, is_firing
from insights.alerts.stages.stage_faults import StageEvidence, can_have_fault, stage_fault
from model.rollups.tally import Tally
from model.times import Range
from queries.overview import environment_of
from queries.service import ServiceView

# The first that holds enough requests is the present.
_WINDOWS = (timedelta(minutes=2), timedelta(minutes=15), timedelta(hours=2), timedelta(days=1))
_STEPS = 30
# The usual times are those of an hour that ends a little before the trouble is known to have begun.
_USUAL, _MARGIN = timedelta(hours=1), timedelta(minutes=1)


def with_faults(view: ServiceView, verdicts: Sequence[RuleResult], fired: Fired) -> list[RuleResult]:
    @cache
    def read(length: timedelta, end: datetime) -> Tally:
        return view.totals(Range.last(length, end), detail=True, current=True).tally

    @cache
    def steps(length: timedelta) -> list[Tally]:
        return view.timeline(Range.last(length, view.now), points=_STEPS, detail=True, current=True).tallies[::-1]

    def named(breach: Breach) -> Breach:
        alert, now = fired[breach.key] if is_firing(fired, breach.key) else None, view.now
        enough = (each for each in _WINDOWS if read(each, now).requests >= view.settings.alerts.min_requests)
        window = next(enough, _WINDOWS[-1])
        since = alert.since if alert else breach.since or now
        seen = StageEvidence(
            view.chain,
            environment_of(view.name),
            lately=read(window, now),
            earlier=read(max(window, _WINDOWS[1]), now),
            usual=read(_USUAL, since.replace(second=0, microsecond=0) - _MARGIN),
            checks_down={check.name for check in view.health.checks if check.status == "down"},
            steps=steps(window),
        )
        return replace(breach, fault=stage_fault(breach, seen, alert.fault if alert else None, now))

    if view.chain.is_run:  # Its stages are the services that it calls, which have alerts of their own.
        return list(verdicts)
    return [
        named(each) if isinstance(each, Breach) and each.is_proven and can_have_fault(each.key) else each
        for each in verdicts
    ]
