"""The chat model inside LangGraph."""

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from breakerboard.testing import capture_records
from tests.integrations.langchain_app import BIG, SMALL, app_fixture, causes, each_call, each_stream, origin  # noqa: F401
from tests.sdk.mock_provider import calls_tool, fails_in_stream, refuses, says

QUESTION = {"messages": [("user", "How is Oslo?")]}


def weather(city: str) -> str:
    """Tell the weather."""
    return f"Sunny in {city}"


@each_call
def test_an_agent_goes_on_with_the_fallback_and_its_config_labels_every_call(app, way):
    app.script(big=[calls_tool("weather", city="Oslo"), refuses(429)], small=[says("It is sunny")])
    model, config = app.model(), {"configurable": {"breakerboard": {"labels": {"tenant": "acme"}}}}
    with capture_records(model.service) as records:
        _, call, result, answer = app.ask(way, create_agent(model, [weather]), QUESTION, config)["messages"]

    assert (origin(call)["path"], result.text, answer.text) == ("primary", "Sunny in Oslo", "It is sunny")
    assert [causes(each) for each in records] == [[None], ["error", None]]
    assert [each["labels"] for each in records] == [{"tenant": "acme"}] * 2
    assert app.bodies[1]["messages"] == app.bodies[2]["messages"]


@each_stream
def test_an_agent_streams_each_word_once(app, way):
    app.script(big=[calls_tool("weather", city="Oslo"), fails_in_stream("server_error")], small=[says("It is sunny")])
    streamed = app.items(way, create_agent(app.model(), [weather]), QUESTION, stream_mode="messages")
    chunks = [message for message, _ in streamed if isinstance(message, AIMessage)]

    assert [each.text for each in chunks if each.text] == ["It", " is", " sunny"]
    assert [call["name"] for each in chunks for call in each.tool_call_chunks] == ["weather"]
    assert sum(each.usage_metadata["total_tokens"] for each in chunks if each.usage_metadata) == 84
    assert app.provider.models_asked == [BIG, BIG, SMALL]


@pytest.mark.filterwarnings("ignore:.*v3")
def test_the_event_protocol_streams_each_word_once(app):
    app.script(big=[refuses(500)], small=[says("It is sunny")])
    run = create_agent(app.model(), [weather]).stream_events(QUESTION, version="v3")
    assert [list(message.text) for message in run.messages] == [["It", " is", " sunny"]]
    assert origin(run.output["messages"][-1])["path"] == "fallback"


@pytest.mark.parametrize(
    ("is_native", "reply"), [(True, says('{"sky": "clear"}')), (False, calls_tool("Forecast", sky="clear"))]
)
def test_an_agents_response_format_suits_every_model(app, is_native, reply):
    class Forecast(BaseModel):
        sky: str

    app.script(big=[refuses(500)], small=[reply])
    model = app.model(fallback=app.chat(SMALL, profile={"structured_output": is_native}))
    assert create_agent(model, response_format=Forecast).invoke(QUESTION)["structured_response"].sky == "clear"
    assert ["response_format" in body for body in app.bodies] == [is_native] * 2


@each_call
def test_an_interrupt_inside_a_model_pauses_the_graph_and_is_no_failure(app, way):
    class Asking(FakeListChatModel):
        def _call(self, *_, **__):
            return interrupt("May I?")

    model, config = app.model(primary=Asking(responses=[])), {"configurable": {"thread_id": "1"}}
    builder = StateGraph(MessagesState).add_node("ask", lambda state: {"messages": model.invoke(state["messages"])})
    graph = builder.add_edge(START, "ask").compile(InMemorySaver())
    with capture_records(model.service) as records:
        assert app.ask(way, graph, QUESTION, config)["__interrupt__"][0].value == "May I?"
        assert app.ask(way, graph, Command(resume="Yes"), config)["messages"][-1].text == "Yes"
    assert ([causes(each) for each in records], app.provider.requests) == ([[None]], [])
