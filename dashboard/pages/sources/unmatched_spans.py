"""Spans that came and matched no rule, each with a rule that would count it."""

from __future__ import annotations

import streamlit as st

from collectors.otlp.unmatched import UnmatchedSpan, unmatched_spans
from dashboard.ui import markup
from dashboard.visit import Visit
from model import formats

_MOST_SERVICES = 10


def draw(visit: Visit) -> None:
    found = unmatched_spans(visit.context.plane, visit.who(), visit.context.sources.otlp)
    # A service of which nothing is counted cannot be chosen, so the choice puts its own first and hides no other.
    services = list(dict.fromkeys(each.service for each in found))
    services.sort(key=lambda service: service != visit.selection.service)
    if not services:
        return
    markup.show(
        markup.heading("Spans that matched no rule"),
        markup.aside("They are not counted as requests. A rule in the config file counts those that come after it."),
    )
    for service in services[:_MOST_SERVICES]:
        with st.container(border=True):
            _service(visit, service, [each for each in found if each.service == service])
    if (more := len(services) - _MOST_SERVICES) > 0:
        markup.show(markup.aside(f"and those of {formats.counted(more, 'more service')}"))


def _service(visit: Visit, service: str, spans: list[UnmatchedSpan]) -> None:
    rows = [
        (
            markup.join([markup.strong(markup.name(each.name)), markup.aside("Model call" * each.is_model_call)]),
            markup.quiet(markup.join(map(markup.name, each.attribute_keys), ", ") or "none"),
            formats.ago(each.seen_at, visit.now()),
        )
        for each in spans
    ]
    markup.show(markup.heading(markup.name(service), level=3), markup.table(("Span", "Attributes", "Last seen"), rows))
    rules = [rule for each in spans if (rule := each.rule)]
    if spans[0].is_left_out:
        advice = (
            "This service has a rule with the genai preset, but its where or span leaves these calls out. "
            "Both test the model call's own span, not the spans around it."
        )
        rules = []
    elif spans[0].is_model_call:
        advice = (
            "This rule counts model calls as requests, with their fallbacks. Remove any other rule for them. "
            "To name the primary, put the model that the app asks for first in the last line, and remove the #."
        )
        rules = rules[:1]
    elif rules:
        advice = (
            "Take the rule for the span that is one whole request. Set path_from to the attribute that names its path."
        )
    else:
        advice = "A rule needs an attribute that names the path. Set breakerboard.path on the span that is one request."
    markup.show(markup.line(advice))
    for rule in rules:
        st.code(rule, "toml", wrap_lines=True)
