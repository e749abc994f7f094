"""Promoting a trial, stopping it, and letting it ramp."""

from __future__ import annotations

from functools import partial
from typing import NoReturn

from controlplane.changes.requests import Promote, Undo, Widen
from dashboard.change_dialogs.confirm import FOR_GOOD, Proposal, propose
from dashboard.ui import markup
from dashboard.visit import Visit
from insights.impact import ramp
from model import formats
from model.changes.change import Change
from model.changes.descriptions import describe_tried
from queries.changes.impact import change_impact
from queries.service import ServiceView


def promote(visit: Visit, view: ServiceView, trial: Change) -> NoReturn:
    found = change_impact(view, trial)
    told = _subject(trial, "All requests of ", " will run with ")
    is_sound = found.result in ("helped", "no_effect") and not (found.trial and found.trial.doubt)
    verdict = markup.notice("good" if is_sound else "warn", found.summary)
    duration = "1h" if trial.name == "forced" else FOR_GOOD
    build, explain = partial(Promote, version=trial.version), partial(markup.show, told, verdict)
    proposal = Proposal(view.name, view.state.version, build, explain, duration, trial.reason, guardable=True)
    propose(visit, "Promote the trial", proposal)


def stop(visit: Visit, view: ServiceView, trial: Change) -> NoReturn:
    explain = partial(markup.show, _subject(trial, "No more requests of ", " will run with "))
    build = partial(Undo, version=trial.version)
    propose(visit, "Stop the trial", Proposal(view.name, view.state.version, build, explain, duration=None))


def let_ramp(visit: Visit, view: ServiceView, trial: Change) -> NoReturn:
    assert trial.share is not None
    share = ramp.wider_than(trial.share) or trial.share
    told = _subject(trial, f"From now, {formats.exact_percent(share)} of the requests of ", " run with ")
    then = markup.line("It widens and promotes itself while it does well, and stops if it does harm.")
    build, explain = partial(Widen, version=trial.version, share=share), partial(markup.show, told, then)
    propose(visit, "Let the trial ramp", Proposal(view.name, view.state.version, build, explain, None, trial.reason))


def _subject(trial: Change, opening: str, verb: str) -> str:
    return markup.line(opening, markup.name(trial.service), verb, markup.strong(describe_tried(trial)), ".")
