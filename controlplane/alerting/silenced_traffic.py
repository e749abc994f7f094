"""Finds the alerts on a whole service that only silenced traffic causes, by running their rules on the rest."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cache

from insights.alerts.rest_of_traffic import without
from insights.alerts.rule_results import Breach, RuleResult
from model.alerts import AlertKey, Silence
from model.labels import NONE, parse_pair
from model.reports import ReceivedReport
from model.rollups.timeline import History
from queries.service import ServiceView

# The first needs each path's latencies, which a label's value does not have. The second is about every instance.
_WHOLE_ONLY = ("no_deadline", "health_down")


class _Rest(ServiceView):
    """As far as the rules read it, the service without the requests and instances that have these values of a label."""

    def __init__(self, whole: ServiceView, label: str, values: Collection[str]) -> None:
        vars(self).update(vars(whole))
        self._whole = whole
        self._parts = [whole.narrowed(((label, value),)) for value in values]
        left_out = {each.name for each in whole.instances if _value_of(each, label) in {*values} - {NONE}}
        self.instances = [each for each in whole.instances if each.name not in left_out]
        self.breakers = [each for each in whole.breakers if each.instance not in left_out]

    def history(self, reach: timedelta, *, detail: bool = False) -> History:
        whole, *parts = (each.history(reach, detail=detail) for each in (self._whole, *self._parts))
        return without(whole, parts)


def marked(
    view: ServiceView,
    verdicts: Sequence[RuleResult],
    silences: Sequence[Silence],
    rerun: Callable[[ServiceView, bool], Iterable[RuleResult | None]],
    over_a_week: Collection[str],
) -> list[RuleResult]:
    """`rerun` runs the rules on a view: those that read a whole week, or the others.

    Each label is taken out by itself, with all its silenced values, since the rollups do not say how two overlap.
    """

    @cache
    def breaches(label: str, values: frozenset[str], is_weekly: bool) -> dict[AlertKey, Breach]:
        found = rerun(_Rest(view, label, values), is_weekly)
        return {each.key: each for each in found if isinstance(each, Breach) and each.is_proven}

    def judged(breach: Breach) -> Breach:
        by_label: dict[str, dict[str, str]] = defaultdict(dict)
        for silence in silences:
            if silence.where and silence.covers(view.name, breach.key._replace(where=silence.where)):
                label, value = parse_pair(silence.where)
                by_label[label][value] = silence.where
        for label, values in by_label.items():
            rest = breaches(label, frozenset(values), breach.key.rule in over_a_week).get(breach.key)
            if rest is None:
                return replace(breach, caused_by=tuple(sorted(values.values())))
            if rest.severity == "warning":
                breach = replace(breach, severity="warning")
        return breach

    return [
        judged(each) if isinstance(each, Breach) and each.is_proven and each.key.rule not in _WHOLE_ONLY else each
        for each in verdicts
    ]


def _value_of(instance: ReceivedReport, label: str) -> str | None:
    return {"instance": instance.name, "host": instance.report.host, "release": instance.report.release}.get(label)
