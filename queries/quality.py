"""How good each path's answers are, and whether that has changed."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from insights.quality.by_path import Quality, assess
from insights.quality.label_mix import QuestionGroups
from insights.quality.score_watch import BASELINE, Watches, watch
from insights.traffic.summary import Summary
from model.alerts import Alert, narrowed_to
from model.labels import format_pair
from model.rollups.tally import Tally
from model.rollups.timeline import History
from model.times import Range
from queries.service import ServiceView
from store import catalog
from store.alerts import alert_log
from store.requests import scores


def quality(view: ServiceView, range_: Range, summary: Summary | None = None) -> Quality:
    """Each score by path over the range, with its blend, and each path's `watch` as of now.

    Pass the range's `summary` if it is at hand, to save reading it again.
    """
    return assess(summary or view.summary(range_), watches(view), view.settings, view.now)


def watches(
    view: ServiceView, alerts: Sequence[Alert] | None = None, past: History | None = None, *, by_labels: bool = True
) -> Watches:
    """By score and path: whether it has fallen from its baseline, passed its floor, or stopped coming.

    It is worked out from the rollups, so it needs no alert to have fired. `alerts` and `past` are the
    view's, if at hand. Without `by_labels`, a fall that a label's mix explains is given as a fall.
    """
    if not catalog.names(view.session, view.name, "score"):
        return {}
    if alerts is None:
        where = " ".join(format_pair(*pair) for pair in view.where) or None
        alerts = narrowed_to(where, alert_log.of_service(view.session, view.name, view.now - BASELINE))
    past = past or view.history(BASELINE)
    return watch(past, view.settings, alerts, view.now, question_groups(view, past) if by_labels else None)


def question_groups(view: ServiceView, past: History) -> QuestionGroups | None:
    """Reads nothing until it is called. Counters have no labels, and rollups hold one label at a time."""
    origin, names = past.origin, view.settings.question_labels
    if origin is None or origin.is_estimated or view.where or not names:
        return None

    @cache
    def groups(range_: Range) -> dict[str, dict[str, Tally]]:
        found = view.groups(range_, origin, names, waits=False)
        return {name: by_value for name, by_value in found.items() if by_value}

    return groups


def waiting_scores(view: ServiceView) -> int:
    """How many scores name a request that has not arrived."""
    return scores.count_waiting(view.session, view.name)
