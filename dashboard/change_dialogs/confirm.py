"""The form that every change goes through: a reason, a duration, and Confirm."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

import streamlit as st
from pydantic import ValidationError

from controlplane.changes import submit
from controlplane.changes.requests import ChangeRequest
from dashboard import dialogs
from dashboard.change_dialogs import guard
from dashboard.ui import markup
from dashboard.visit import Visit
from model.changes.descriptions import describe
from model.errors import Refused
from model.times import parse_duration

FOR_GOOD = "Until changed"

_DURATIONS = ("15m", "1h", "4h", "12h", "1d", FOR_GOOD)


@dataclass
class Proposal:
    """A change that is waiting to be confirmed."""

    service: str
    # The config version that the operator was looking at.
    version: int
    # Builds the request from the fields that all requests share.
    build: Callable[..., ChangeRequest]
    # Draws what the operator should know first.
    explain: Callable[[], None]
    # The duration offered first. None for a change that cannot have one.
    duration: str | None = FOR_GOOD
    reason: str = ""
    # Draws the first fields of the form, and returns them as fields of the request.
    more: Callable[[], Mapping[str, Any]] = dict
    guardable: bool = False
    # Sent with the change, so that a second click on Confirm makes no second change.
    token: str = field(default_factory=lambda: secrets.token_hex(16))
    refusal: Refused | None = None
    may_force: bool = False


def propose(visit: Visit, title: str, proposal: Proposal) -> NoReturn:
    dialogs.show(title, lambda: _dialog(visit, proposal))


def _dialog(visit: Visit, proposal: Proposal) -> None:
    with st.container():
        proposal.explain()
    with st.form(dialogs.key("confirm"), border=False):
        more = proposal.more()
        with st.container(horizontal=True):
            reason = st.text_input(
                "Reason",
                proposal.reason,
                max_chars=2000,
                key=dialogs.key("typed-reason"),
                placeholder="Why, for the next person on call",
            )
            duration = proposal.duration and st.selectbox(
                "For", _DURATIONS, _DURATIONS.index(proposal.duration), accept_new_options=True, width=170
            )
        guarding = {"guard": guard.fields()} if proposal.guardable else {}
        with st.container():
            if proposal.refusal:
                markup.show(markup.notice("bad", proposal.refusal.message.removesuffix(". Use force to do it anyway")))
            force = proposal.may_force and st.checkbox("Do it anyway")
        with st.container(horizontal=True):
            confirmed = st.form_submit_button(
                "Confirm", type="primary", disabled=not visit.may_change(proposal.service)
            )
            if st.form_submit_button("Cancel"):
                dialogs.close()
    if confirmed:
        _submit(visit, proposal, duration, {"reason": reason, "force": force, **guarding, **more})
        st.rerun(scope="fragment")


def _submit(visit: Visit, proposal: Proposal, duration: str | None, fields: dict[str, Any]) -> None:
    """Closes the dialog, or leaves why not in the proposal."""
    try:
        if not fields["reason"].strip():
            raise Refused("invalid", "Give a reason. It is kept in the change log.")
        if duration:
            fields["ttl_s"] = None if duration == FOR_GOOD else parse_duration(duration).total_seconds()
        request = proposal.build(**fields, expected_version=proposal.version, idempotency_key=proposal.token)
        change = submit.submit(visit.context.plane, visit.who(), proposal.service, request)
    except ValidationError as error:
        problem = error.errors()[0]
        what = {"ttl_s": "duration"}.get(name := str(next(iter(problem["loc"]), "value")), name)
        proposal.refusal = Refused(
            "invalid", f"The {what} cannot be used: {problem['msg'].removeprefix('Value error, ')}."
        )
    except ValueError as error:
        proposal.refusal = Refused("invalid", str(error))
    except Refused as refusal:
        proposal.refusal = _conflict(visit, proposal) if refusal.code == "version_conflict" else refusal
        proposal.may_force |= refusal.code == "no_path_left"
    else:
        dialogs.close(f"Recorded as version {change.version}.")


def _conflict(visit: Visit, proposal: Proposal) -> Refused:
    """Tells what the operator has not seen. Having been told, they may confirm again."""
    with visit.view(proposal.service) as view:
        missed = view.state.log[proposal.version :]
        proposal.version = view.state.version
    told = " ".join(f"{describe(change)}, by {change.actor}: {change.reason}." for change in missed[-3:])
    return Refused(
        "version_conflict",
        f"Nothing was changed, because someone else made a change first. {told} Confirm again to go ahead.",
    )
