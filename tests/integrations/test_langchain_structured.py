"""Structured output: a reply that does not parse falls back, and blames its model no more than an empty one."""

from unittest.mock import MagicMock

import pytest
from langchain_core.exceptions import ModelRefusalError, OutputParserException
from langchain_core.tracers.context import collect_runs
from langsmith import tracing_context
from pydantic import BaseModel, ValidationError

import breakerboard as bb
from tests.integrations.langchain_app import BIG, SMALL, app_fixture, causes, each_call, each_way, origin  # noqa: F401
from tests.sdk.mock_provider import calls_tool, refuses, says


class City(BaseModel):
    people: int


GOOD, WRONG = says('{"people": 7}'), says('{"people": "many"}')


@each_way
@pytest.mark.parametrize(
    ("method", "bad", "good"),
    [
        ("json_schema", WRONG, GOOD),
        ("json_mode", says("Seven"), GOOD),
        ("function_calling", calls_tool("City", people="many"), calls_tool("City", people=7)),
        ("function_calling", says("I would rather chat"), calls_tool("City", people=7)),
    ],
)
def test_a_reply_that_does_not_parse_falls_back_and_is_still_paid_for(app, way, method, bad, good):
    app.script(big=[bad], small=[good])
    with collect_runs() as traced:
        city, record = app.recorded(way, app.model().with_structured_output(City, method=method))

    assert (city, causes(record)) == (City(people=7), ["empty", None])
    assert (record["earlier_attempts"][0]["tokens"], record["tokens"]) == (42, 42)
    assert [[child.name for child in run.child_runs] for run in traced.traced_runs] == [["chat"]]


@each_call
def test_the_raw_reply_says_where_it_came_from(app, way):
    app.script(big=[refuses(500)], small=[GOOD])
    output = app.ask(way, app.model().with_structured_output(City.model_json_schema(), include_raw=True))
    assert (output["parsed"], output["parsing_error"]) == ({"people": 7}, None)
    assert origin(output["raw"])["path"] == "fallback"


@each_call
def test_when_no_reply_parses_the_app_gets_what_one_model_would_give(app, way):
    model = app.model()
    app.script(big=[WRONG] * 3, small=[WRONG, refuses(500), WRONG])
    with pytest.raises(ValidationError):
        app.ask(way, model.with_structured_output(City))
    with pytest.raises(OutputParserException):
        app.ask(way, model.with_structured_output(City, method="json_mode"))

    output = app.ask(way, model.with_structured_output(City, method="json_mode", include_raw=True))
    assert (output["parsed"], type(output["parsing_error"])) == (None, OutputParserException)
    assert origin(output["raw"])["path"] == "fallback"


@each_call
def test_when_no_model_replies_there_is_no_answer(app, way):
    app.script(big=[refuses(500)], small=[refuses(500)])
    with pytest.raises(bb.NoAnswer):
        app.ask(way, app.model().with_structured_output(City, include_raw=True))


def test_a_few_replies_that_do_not_parse_trip_no_breaker(app):
    app.script(big=[WRONG] * 3, small=[GOOD] * 3)
    model = app.model(breaker=bb.BreakerSettings(failure_threshold=2))
    assert model.with_structured_output(City).batch(["a", "b", "c"]) == [City(people=7)] * 3
    assert origin(model.invoke("Hello"))["path"] == "primary"


@each_call
def test_no_other_model_is_asked_to_get_around_a_refusal(app, way):
    app.script(big=[says(None, refusal="No")])
    with pytest.raises(ModelRefusalError):
        app.ask(way, app.model().with_structured_output(City))
    assert app.provider.models_asked == [BIG]


def test_events_hold_nothing_of_the_reply_that_did_not_parse(app):
    app.script(big=[WRONG], small=[GOOD])
    events = app.items("astream_events", app.model().with_structured_output(City, method="json_mode"), "Hello")
    assert (events[-1]["data"]["output"], app.provider.models_asked) == (City(people=7), [BIG, SMALL])
    assert "many" not in repr(events)


@each_call
def test_langsmith_gets_one_trace_with_one_model_run(app, way):
    app.script(big=[WRONG], small=[GOOD])
    client = MagicMock()
    with tracing_context(enabled=True, client=client):
        app.ask(way, app.model().with_structured_output(City, method="json_mode"))
    root, child = (call.kwargs for call in client.create_run.call_args_list)
    assert (root["run_type"], child["run_type"], child["parent_run_id"]) == ("chain", "llm", root["id"])
