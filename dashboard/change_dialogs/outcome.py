"""Whether a change helped: a trial's two arms side by side, or the traffic before and after."""

from __future__ import annotations

from datetime import timedelta

from markupsafe import Markup

from dashboard.change_dialogs import forecast
from dashboard.ui import markup
from dashboard.ui.markup import Tone
from dashboard.visit import Visit
from insights.impact.verdicts import Measure
from model import formats
from model.changes.change import Change, GuardStatus
from queries.changes.impact import ChangeImpact
from queries.changes.trials import TrialProgress

_RESULTS: dict[str, Tone] = {"helped": "good", "harmed": "bad", "mixed": "warn"}
_GUARDS: dict[str, Tone] = {"watching": "info", "passed": "good", "undid": "warn", "blocked": "bad"}
_VERDICTS: dict[str, tuple[Tone, str]] = {
    "better": ("good", "Better"),
    "worse": ("bad", "Worse"),
    "unclear": ("quiet", "Cannot tell"),
    "too_few": ("quiet", "Too few to tell"),
}


def of(visit: Visit, change: Change, found: ChangeImpact) -> Markup:
    return _of_trial(visit, change, found, found.trial) if found.trial else _before_and_after(visit, found)


def guard(status: GuardStatus | None) -> str:
    return markup.line(markup.badge(_GUARDS.get(status.state, "quiet"), "Guarded"), " ", status.why) if status else ""


def _of_trial(visit: Visit, trial: Change, found: ChangeImpact, progress: TrialProgress) -> Markup:
    rows = [
        (markup.name(m.label), m.formatted(m.before), m.formatted(m.after), m.formatted_difference, _verdict(m))
        for m in found.measures
    ]
    counts = "Requests", f"{found.before.requests:,}", f"{found.after.requests:,}", "", ""
    answer = ""
    if progress.answer_in_s is not None and trial.expires_at:
        left = timedelta(seconds=max(10, progress.answer_in_s))
        answer = f" If the figures stay as they are, there is an answer in about {formats.duration(left)}."
        if visit.now() + left > trial.expires_at:
            answer = " At this rate there is no answer before the trial ends. A wider share gets one sooner."
    return markup.join(
        [
            markup.notice("warn" if progress.doubt else _RESULTS.get(found.result, "quiet"), found.summary, answer),
            markup.table(("Figure", "Control", "Trial", "Difference", "Verdict"), [counts, *rows], numeric=(1, 2, 3)),
            forecast.bill_line(found.bill),
            markup.line(markup.badge("info", "Ramp"), " ", progress.ramp.why) if progress.ramp else "",
            *map(markup.aside, progress.notes),
        ]
    )


def _before_and_after(visit: Visit, found: ChangeImpact) -> Markup:
    rows = (
        (markup.name(m.label), m.formatted(m.before), m.formatted_prediction, m.formatted(m.after), _verdict(m))
        for m in found.measures
    )
    by = "the config version that they ran" if found.by_version else "their time"
    counted = (
        f"{formats.counted(found.before.requests, 'request')} before, from {visit.zone.moment(found.before.start)}, "
        f"and {found.after.requests:,} after, assigned by {by}. "
        "With no control group, this cannot show that the change was the cause. A trial can."
    )
    return markup.join(
        [
            markup.notice(_RESULTS.get(found.result, "quiet"), markup.strong("Before and after. "), found.summary),
            markup.table(("Figure", "Before", "Predicted", "After", "Verdict"), rows, numeric=(1, 2, 3)),
            forecast.bill_line(found.bill),
            markup.aside(counted),
        ]
    )


def _verdict(measure: Measure) -> Markup:
    if measure.note or measure.is_negligible:
        return markup.badge("quiet", measure.note or "About the same")
    return markup.badge(*_VERDICTS[measure.verdict])
