"""The dialog that every change goes through: what it will do, for how long, a reason, and Confirm.

Only the reason stands in a form, so that Enter confirms. The other fields redraw the dialog as they change, which
keeps its warnings true to what has been typed.
"""

from __future__ import annotations

import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Literal, NoReturn, TypeVar

import streamlit as st
from pydantic import ValidationError

from controlplane.changes import submit
from controlplane.changes.requests import AnyRequest
from dashboard import dialogs
from dashboard.change_dialogs import guard
from dashboard.ui import markup
from dashboard.ui.duration_field import duration_field, ends_at
from dashboard.visit import Visit
from model.changes.change import Change
from model.changes.descriptions import describe
from model.errors import Refused
from model.times import parse_lifetime

T = TypeVar("T")

FOR_GOOD = "Until changed"
SHORTCUTS = ("15m", "1h", "4h", "1d", FOR_GOOD)
FIRST_SHARE_PERCENT = 10


@dataclass
class Proposal:
    """A change that is waiting to be confirmed."""

    service: str
    # The config version that the operator was looking at.
    version: int
    # Builds the request from the fields that all requests share.
    build: Callable[..., AnyRequest]
    # Draws what the operator should know first.
    explain: Callable[[], None]
    # The duration offered first. None for a change that cannot have one.
    duration: str | None = FOR_GOOD
    reason: str = ""
    # Draws the first fields, and returns them as fields of the request.
    more: Callable[[], Mapping[str, Any]] = dict
    guardable: bool = False
    trial: Literal["never", "offered", "always"] = "never"
    # Sent with the change, so that a second click on Confirm makes no second change.
    token: str = field(default_factory=lambda: secrets.token_hex(16))
    # Why the last Confirm changed nothing, and the changes that others had made by then.
    refusal: str = ""
    missed: Sequence[Change] = ()
    may_force: bool = False


def propose(visit: Visit, title: str, proposal: Proposal) -> NoReturn:
    dialogs.show(title, lambda: _dialog(visit, proposal))


def _dialog(visit: Visit, proposal: Proposal) -> None:
    with st.container():
        proposal.explain()
    fields = dict(proposal.more())
    with st.container(gap="xsmall"):
        fields |= _trial_fields(proposal)
        if is_trial := "share" in fields:
            duration: str | None = duration_field(dialogs.key("trial-for"), "1h", SHORTCUTS[:-1])
        else:
            duration = proposal.duration and duration_field(dialogs.key("for"), proposal.duration, SHORTCUTS)
        ending = st.container()
        if proposal.guardable:
            fields["guard"] = guard.fields(for_trial=is_trial)
    with st.container():
        problem, dangers = _preview(visit, proposal, duration, fields, ending)
    with st.form(dialogs.key("confirm"), border=False):
        reason = dialogs.reason_field(proposal.reason)
        with st.container():
            _draw_refusal(proposal, shown_above=(problem, *dangers))
            force = bool(proposal.may_force or dangers) and st.checkbox("Do it anyway", key=dialogs.key("force"))
        with st.container(horizontal=True):
            confirmed = st.form_submit_button(
                "Confirm", type="primary", disabled=not visit.may_change(proposal.service)
            )
            if st.form_submit_button("Cancel"):
                dialogs.close()
    if confirmed:
        proposal.refusal, proposal.missed = "", ()
        if not reason.strip():
            proposal.refusal = "Give a reason. It is kept in the change log."
        elif dangers and not force:
            proposal.refusal = 'Nothing was changed. To go ahead, tick "Do it anyway".'
        elif not problem:
            _submit(visit, proposal, _request(proposal, duration, fields | {"reason": reason, "force": force}))
        st.rerun(scope="fragment")


def _trial_fields(proposal: Proposal) -> dict[str, Any]:
    is_wanted = proposal.trial == "offered" and st.checkbox("Try it on a share of requests", key=dialogs.key("try"))
    if not (is_wanted or proposal.trial == "always"):
        return {}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        first = float(FIRST_SHARE_PERCENT)
        percent = st.number_input(
            "Share (%)", value=first, step=5.0, format="%.6g", key=dialogs.key("share"), width=150
        )
        ramp = st.checkbox("Let it ramp: widen and promote it while it does well", key=dialogs.key("ramp"))
    markup.show(markup.aside("What is said above then holds only for these requests. The rest are the control group."))
    return {"share": round(percent / 100, 12), "ramp": ramp}


def _request(proposal: Proposal, duration: str | None, fields: Mapping[str, Any]) -> AnyRequest:
    shared = {"expected_version": proposal.version, "idempotency_key": proposal.token}
    return built(proposal.build, duration, {**fields, **shared})


def built(build: Callable[..., T], duration: str | None, fields: Mapping[str, Any]) -> T:
    """A request from what was typed. Raises `ValueError`."""
    if duration is not None:
        lifetime = parse_lifetime(duration)
        fields = {**fields, "ttl_s": None if lifetime is None else lifetime.total_seconds()}
    if not 0 < fields.get("share", 0.5) < 1:
        raise ValueError("The share must be above 0% and under 100%")
    if typed := fields.get("guard"):
        fields = {**fields, "guard": guard.checked(typed)}
    try:
        return build(**fields)
    except ValidationError as error:
        problem = error.errors()[0]
        what = {"ttl_s": "duration"}.get(name := str(next(iter(problem["loc"]), "value")), name)
        raise ValueError(f"The {what} cannot be used: {problem['msg'].removeprefix('Value error, ')}") from None


def _preview(
    visit: Visit,
    proposal: Proposal,
    duration: str | None,
    fields: Mapping[str, Any],
    ending: AbstractContextManager[object],
) -> tuple[str, list[str]]:
    """Draws when the change would end, and its warnings. Gives why it cannot be made, and its dangers."""
    try:
        request = _request(proposal, duration, {**fields, "reason": "preview"})
        change, review = submit.preview(visit.context.plane, visit.who(), proposal.service, request)
    except (ValueError, Refused) as error:
        markup.show(markup.notice("bad", f"{error}."))
        return str(error), []
    if duration is not None:
        ends = change.expires_at
        with ending:
            markup.show(
                ends_at(visit.zone, change.time, ends - change.time) if ends else "It lasts until it is changed."
            )
    markup.show(
        *(markup.notice("bad", f"{danger}.") for danger in review.dangers),
        *(markup.notice("warn", f"{warning}.") for warning in review.warnings),
    )
    return "", review.dangers


def _draw_refusal(proposal: Proposal, shown_above: Sequence[str]) -> None:
    if proposal.refusal and proposal.refusal not in shown_above:
        missed = (
            markup.line(markup.strong(describe(each)), ", by ", markup.name(each.actor), ": ", markup.name(each.reason))
            for each in proposal.missed
        )
        again = markup.line("Confirm again to go ahead.") if proposal.missed else ""
        markup.show(markup.notice("bad", markup.line(proposal.refusal), *missed, again))


def _submit(visit: Visit, proposal: Proposal, request: AnyRequest) -> None:
    """Closes the dialog, or leaves why not in the proposal."""
    try:
        change = submit.submit(visit.context.plane, visit.who(), proposal.service, request)
    except Refused as refusal:
        proposal.refusal = refusal.message.removesuffix(". Use force to do it anyway")
        proposal.may_force |= refusal.code == "no_path_left"
        if refusal.code == "version_conflict":
            # Having been told what they have not seen, the operator may confirm again.
            with visit.view(proposal.service) as view:
                proposal.missed, proposal.version = view.state.log[proposal.version :], view.state.version
            proposal.refusal = "Nothing was changed, because someone else made a change first."
    else:
        dialogs.close(f"Recorded as version {change.version}.")
