import asyncio
import tomllib
from datetime import timedelta

import pytest

from breakerboard._protocol.records import Record
from collectors.config import SourceSettings
from collectors.otlp.config import OtlpRule
from collectors.otlp.unmatched import unmatched_spans
from model.access import LOCAL, Identity
from queries.reader import Reader
from store.requests import span_shapes
from tests.collectors.otlp.exports import NOW, call, request, span, traces

on_sqlite = pytest.mark.parametrize("db", ["sqlite"], indirect=True)
GENAI = OtlpRule(service="svc", preset="genai")
ORDINARY = span(50, {"http.route": "private", "app.tier": "private"}, name="POST /ask")


def listed(receiver, *rules, who=LOCAL, after_s=0):
    return unmatched_spans(Reader(receiver.store, clock=lambda: NOW + timedelta(seconds=after_s)), who, rules)


def names(receiver, *rules, **options):
    return [each.name for each in listed(receiver, *rules, **options)]


def test_spans_are_listed_by_name_and_keys_until_a_rule_would_match_them(receiver):
    messages = {f"llm.input_messages.{at}.content": "private" for at in range(3)}
    receiver.send(traces("svc", ORDINARY, call(1, values=messages)))
    receiver.send(traces("svc", call(2, error="Boom")))
    model_call, ordinary = listed(receiver)
    assert (ordinary.name, ordinary.attribute_keys) == ("POST /ask", ("app.tier", "http.route"))
    assert [key for key in model_call.attribute_keys if "gen_ai" not in key] == [
        "error.type",
        "llm.input_messages.0.content",
    ]
    assert tomllib.loads(model_call.rule) == {"otlp": [{"service": "svc", "preset": "genai"}]}
    [named] = SourceSettings.model_validate(tomllib.loads(model_call.rule.replace("# ", ""))).otlp
    assert list(named.paths.values()) == ["primary"]
    assert 'path_from = "app.tier"' in ordinary.rule
    assert names(receiver, OtlpRule(service="other", preset="genai")) == ["chat big", "POST /ask"]
    assert names(receiver, GENAI) == names(receiver, after_s=90_000) == []
    assert names(receiver, who=Identity("ann", "viewer", frozenset({"other"}))) == []


@on_sqlite
@pytest.mark.parametrize("name", ['say "hi" \\ [id]', "two\nlines\x00\x7f", "ü😀*?", "x" * 300, ""])
def test_the_rule_to_paste_is_valid_and_matches_the_span(receiver, name):
    export = traces('o"dd [svc]\\', span(1, {'k"ey': "big"}, name=name))
    receiver.send(export)
    [found] = listed(receiver)
    rules = SourceSettings.model_validate(tomllib.loads(found.rule)).otlp
    assert len(receiver.send(export, rules=rules).requests) == 1
    assert listed(receiver, *rules) == []


@on_sqlite
def test_a_span_stays_listed_if_the_new_rule_turns_out_not_to_match_it(receiver):
    mistyped = OtlpRule(service="svc", preset="genai", where={"gen_ai.operation.name": "caht"})
    receiver.send(traces("svc", call(1)))
    receiver.send(traces("svc", call(2)), rules=[mistyped])
    assert names(receiver, mistyped) == ["chat big"]


@on_sqlite
def test_a_call_that_a_preset_leaves_out_has_no_rule_to_paste_and_is_listed_only_while_nothing_is_counted(receiver):
    narrow = OtlpRule(service="svc", preset="genai", where={"gen_ai.request.model": "big"})
    receiver.send(traces("svc", call(1, "judge")), rules=[narrow])
    assert [(each.is_left_out, each.rule) for each in listed(receiver, narrow)] == [(True, None)]
    receiver.send(traces("svc", call(2)), rules=[narrow])
    assert listed(receiver, narrow) == []


@on_sqlite
def test_the_parts_of_requests_that_are_counted_are_not_listed(receiver):
    receiver.send(traces("svc", ORDINARY, call(1)), rules=[GENAI])
    receiver.send(traces("own", ORDINARY, call(1), request(2)), rules=[GENAI])
    receiver.send(traces("sdk", ORDINARY), rules=[GENAI])
    asyncio.run(receiver.intake.add_records([Record(service="sdk", path="primary", latency_ms=5)]))
    assert names(receiver, GENAI) == []


@on_sqlite
def test_calls_that_a_rule_for_calls_misses_are_listed(receiver):
    rule = OtlpRule(service="svc", span="chat big", path_from="gen_ai.request.model")
    receiver.send(traces("svc", ORDINARY, call(1), call(2, "small")), rules=[rule])
    assert names(receiver, rule) == ["chat small"]


@on_sqlite
def test_endless_names_are_bounded_and_crowd_out_no_model_call(receiver):
    receiver.send(traces("svc", call(1)))
    for service in ("svc", *map(str, range(30))):
        receiver.send(traces(service, *(span(1, {}, name=f"GET /{at}") for at in range(30))), after_s=5)
    found = listed(receiver)
    assert (len(found), found[0].name, found[1].rule) == (span_shapes.MOST, "chat big", None)
    assert sum(each.service == "svc" for each in found) == span_shapes.MOST_OF_A_SERVICE


@on_sqlite
def test_a_token_lists_no_span_for_a_service_that_it_does_not_cover(receiver):
    receiver.send(traces("svc", call(1)), only="other")
    assert listed(receiver) == []
