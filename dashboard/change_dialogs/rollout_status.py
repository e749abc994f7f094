"""A change's rollout: "applied on n of m", naming those that have not applied it."""

from __future__ import annotations

from collections import defaultdict

from markupsafe import Markup

from dashboard.ui import markup
from dashboard.ui.markup import Tone
from dashboard.visit import Visit
from model import formats
from model.changes.change import Change
from queries.changes.rollout import Rollout, rollout
from queries.service import ServiceView

_MOST_NAMED = 12
_TRIAL_ENDS = {"extended": "Widened", "undone": "Stopped", "expired": "Ran out"}
_LAGGARDS = {
    "refused": "Refused by ",
    "received": "Received by ",
    "pending": "Not yet on ",
    "unreachable": "Unreachable: ",
}


def of(visit: Visit, view: ServiceView, change: Change) -> Markup:
    """Where the change stands. Only one that is in force has a rollout to show."""
    standing = view.state.status_of(change, view.now)
    if until := standing == "covered" and view.state.covered_until(change, view.now):
        return markup.badge("info", f"Covered until {visit.zone.moment(until)}")
    if not change.has_outcome:
        return Markup() if standing in ("active", "done") else markup.badge("quiet", standing.capitalize())
    if change.is_trial and standing in _TRIAL_ENDS:
        return markup.badge("quiet", _TRIAL_ENDS[standing])
    if standing != "active":
        return markup.badge("quiet", standing.capitalize())
    landed = rollout(view, change)
    laggards: dict[tuple[str, str | None], list[str]] = defaultdict(list)
    for each in landed.instances:
        if each.status != "applied":
            laggards[each.status, each.why].append(each.instance)
    lines = (
        markup.line(_LAGGARDS[status], markup.name(formats.some(names, _MOST_NAMED)), f": {why}" if why else "")
        for (status, why), names in laggards.items()
    )
    warning = markup.line(markup.badge("bad", markup.name(landed.warning))) if landed.warning else ""
    return markup.join([markup.badge(_tone(landed), headline(landed)), *lines, warning])


def headline(landed: Rollout) -> str:
    if not landed.total:
        return "Not applied: no instance is connected"
    received = sum(each.status == "received" for each in landed.instances)
    if received and not landed.applied:
        return f"Received by {received:,} of {landed.total:,}, but not applied"
    return f"Applied on {landed.applied:,} of {landed.total:,}"


def byline(view: ServiceView, change: Change) -> Markup:
    """Who, when and why."""
    runs_out = change.expires_at and change.expires_at > view.now and view.state.status_of(change, view.now) == "active"
    expiry = f", {formats.left(change.expires_at, view.now)}" if runs_out else ""
    when = f", {formats.ago(change.time, view.now)}{expiry}: "
    return markup.quiet("By ", markup.name(change.actor), when, markup.name(change.reason))


def _tone(landed: Rollout) -> Tone:
    if any(each.status == "refused" for each in landed.instances):
        return "bad"
    return "good" if landed.is_complete else "warn"
