"""Who is notified, and what became of the latest notifications."""

from __future__ import annotations

import streamlit as st
from markupsafe import Markup

from controlplane.alerting import dispatch
from dashboard.ui import markup
from dashboard.visit import Visit
from model import formats
from model.alerts import Notification
from queries import alerts

_MOST_SHOWN = 10
_EXAMPLE = """[[notify]]
name = "on-call"
url_env = "ON_CALL_URL"  # holds an Apprise URL: slack://, pagerduty://, mailto://, jsons://"""


def draw_receivers(visit: Visit) -> None:
    plane, who, service = visit.context.plane, visit.who(), visit.selection.service
    receivers = [each for each in plane.receivers if service is None or each.audience.covers(service)]
    markup.show(markup.heading("Notifications"))
    if not receivers:
        markup.show(markup.notice("info", "Nobody is notified. Name a receiver in the config file:"))
        st.code(_EXAMPLE, language="toml", wrap_lines=True)
    for receiver in receivers:
        hears = "critical alerts" if receiver.audience.min_severity == "critical" else "every alert"
        if who.services is None and receiver.audience.services != ("*",):
            hears += f" of {formats.some(receiver.audience.services)}"
        if every := receiver.audience.repeat_after:
            hears += f", and reminded every {formats.duration(every)}"
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            markup.show(
                markup.strong(receiver.name),
                markup.quiet(f" ({receiver.kind})"),
                " is notified of ",
                markup.name(hears),
            )
            if who.may("change") and who.services is None and st.button("Send a test", key=f"test-{receiver.name}"):
                [trial] = dispatch.send_test(plane, visit.who(), visit.context.url, receiver.name)
                failure = trial.error and markup.badge("bad", f"Not sent, as {trial.error}")
                markup.show(failure or markup.badge("good", "Test sent"))


def draw_sent(visit: Visit) -> None:
    latest = alerts.latest_notifications(visit.context.plane, visit.who(), visit.selection.service)
    rows = [
        (markup.name(each.title), each.receiver, visit.zone.moment(each.time), _fate(each))
        for each in latest[:_MOST_SHOWN]
    ]
    last = alerts.last_round(visit.context.plane, visit.who())
    if last and last.heartbeat_at and not last.heartbeat_error:
        markup.show(markup.aside(f"The heartbeat's URL was fetched {formats.ago(last.heartbeat_at, visit.now())}."))
    if rows:
        markup.show(markup.table(("Notification", "To", "Time", "Status"), rows))


def draw_trouble(visit: Visit) -> None:
    """Stands at the top, since a receiver that cannot be reached is not going to say so."""
    for failed in alerts.failing_receivers(visit.context.plane, visit.who()):
        markup.show(
            markup.notice("bad", markup.strong(f"{failed.receiver} is not being notified"), f", as {failed.error}.")
        )
    if (last := alerts.last_round(visit.context.plane, visit.who())) and last.heartbeat_error:
        markup.show(markup.notice("bad", markup.strong("The heartbeat is failing"), f", as {last.heartbeat_error}."))


def _fate(notification: Notification) -> Markup:
    if notification.sent_at:
        return markup.badge("good", "Sent")
    if notification.silenced:
        return markup.badge("quiet", "Held by a silence" if notification.due_at else "Withdrawn by a silence")
    if notification.error is None:
        return markup.badge("quiet", "Waiting")
    why = markup.quiet(
        f" {notification.error}, after {notification.tries:,} {'try' if notification.tries == 1 else 'tries'}"
    )
    return (markup.badge("warn", "Trying again") if notification.due_at else markup.badge("bad", "Given up")) + why
