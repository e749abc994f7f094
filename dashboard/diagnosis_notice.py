"""The headline diagnosis, as a notice."""

from __future__ import annotations

from datetime import datetime

from markupsafe import Markup

from dashboard.ui import markup
from dashboard.ui.markup import Tone
from dashboard.visit import Visit
from insights.diagnosis.findings import Diagnosis, Finding

_TONES: dict[str, Tone] = {"critical": "bad", "warning": "warn", "unknown": "quiet", "ok": "good"}
_MOST_OTHERS = 2


def notice(visit: Visit, diagnosis: Diagnosis, *, offers_controls: bool = False) -> Markup:
    now, main = visit.now(), diagnosis.main
    others = [markup.aside(_title(visit, each, now), " ", each.advice) for each in diagnosis.others[:_MOST_OTHERS]]
    if rest := diagnosis.others[_MOST_OTHERS:]:
        others.append(markup.aside(" ".join(_title(visit, each, now) for each in rest)))
    text = markup.join(
        [
            markup.tag("div", "bb-headline", _title(visit, main, now)),
            markup.line(markup.join([main.cause, main.cost, markup.strong(main.advice) if main.advice else ""], " ")),
            *others,
        ]
    )
    action = _action(visit, main) if offers_controls and main.severity in ("critical", "warning") else ""
    return markup.notice(_TONES[main.severity], markup.tag("div", "bb-diagnosis", markup.tag("div", "", text), action))


def _title(visit: Visit, finding: Finding, now: datetime) -> str:
    title = finding.title(visit.zone.info, now)
    return title if finding.since is None else f"{title.removesuffix('.')} {visit.zone.name(finding.since)}."


def _action(visit: Visit, finding: Finding) -> Markup:
    if finding.deadline_ms and finding.path:
        url = visit.link("controls", {"path": finding.path, "deadline_ms": f"{finding.deadline_ms:.0f}"})
        return markup.link(url, "Preview this deadline", button=True)
    return markup.link(visit.link("controls"), "Open the controls", button=True)
