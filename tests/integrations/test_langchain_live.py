"""The chat model with a real server: what it counts, and what an operator can change."""

import pytest
from langchain.agents import create_agent

import breakerboard as bb
from tests.integrations.langchain_app import BIG, SMALL, Watcher, app_fixture, each_call, origin  # noqa: F401
from tests.sdk.live.operating import change, records
from tests.sdk.mock_provider import calls_tool, cuts_stream, hangs, refuses, says
from tests.support.waiting import eventually

WAYS = ("invoke", "ainvoke", "stream", "astream")
USD = {BIG: (30 * 2.5 + 12 * 10) / 1e6, SMALL: (30 * 0.15 + 12 * 0.6) / 1e6}


@pytest.fixture
def connect(app, server, service):
    return lambda **options: app.model(service, url=server.url, startup_wait_ms=60_000, **options)


def test_the_counts_and_the_cost_are_exact(app, server, service, connect):
    model = connect()
    for way in WAYS:
        app.script(big=[says("Fine"), refuses(429), says("Fine"), refuses(500)])
        assert [origin(app.ask(way, model))["path"] for _ in range(4)] == ["primary", "fallback"] * 2
    app.script(big=[cuts_stream("Half an")])
    with pytest.raises(bb.StreamBroken):
        app.ask("stream", model)
    assert model.service.flush(30)

    summary = server.get(service, "summary")
    primary, fallback = summary["paths"]["primary"], summary["paths"]["fallback"]
    assert (summary["requests"], primary["answered"], fallback["answered"], summary["failed"]) == (17, 8, 8, 1)
    assert sorted(primary["errors"].values()) == [1, 4, 4]
    assert (summary["tokens"], summary["cost"]["priced_share"]) == (16 * 42, pytest.approx(16 / 17))
    assert summary["cost"]["usd"] == pytest.approx(8 * USD[BIG] + 8 * USD[SMALL])
    assert (app.provider.models_asked.count(BIG), app.provider.models_asked.count(SMALL)) == (17, 8)


def test_a_forced_breaker_and_a_new_deadline_are_obeyed(app, server, service, connect):
    model = connect()
    bound = model.bind(seed=1)
    version = change(server, model.service, kind="breaker", breaker="primary", state="open")
    assert [origin(app.ask(way, bound))["path"] for way in WAYS] == ["fallback"] * 4
    assert app.provider.models_asked == [SMALL] * 4

    change(server, model.service, kind="undo", version=version)
    assert origin(bound.invoke("Hello"))["path"] == "primary"

    change(server, model.service, kind="deadline", path="primary", deadline_ms=100)
    app.script(big=[hangs] * 4)
    assert [origin(app.ask(way, bound))["path"] for way in WAYS] == ["fallback"] * 4
    assert model.service.flush(30)
    assert [len(records(server, service, cause=cause)) for cause in ("forced_open", "deadline")] == [4, 4]


def test_the_scorer_gets_the_messages_and_one_reply_however_it_came(app, connect):
    scored = []
    model = connect(scorer=lambda messages, reply: scored.append((messages[0].text, reply.text)), score_rate=1)
    for way in WAYS:
        app.ask(way, model)
    eventually(lambda: len(scored) == 4)
    assert scored == [("Hello", f"Hello from {BIG}")] * 4


def test_a_shadow_call_speaks_to_no_handler(app, server, service, connect):
    own, watcher = Watcher(), Watcher()
    model = connect(fallback=app.chat(SMALL, callbacks=[own]), shadow_rate=1)
    app.ask("stream", model, config={"callbacks": [watcher]})
    (shadow,) = eventually(lambda: model.service.flush(30) and records(server, service, kind="shadow"))
    assert (shadow["model"], shadow["tokens"], own.events, watcher.text) == (SMALL, 42, [], f"Hello from {BIG}")


@each_call
def test_an_agent_inside_a_run_is_one_run_with_its_calls(app, server, service, connect, way):
    def weather(city: str) -> str:
        """Tell the weather."""
        return "Sunny"

    async def in_a_task():
        async with bb.run(name, labels={"tenant": "acme"}, url=server.url) as run:
            return run, await agent.ainvoke(question)

    app.script(big=[calls_tool("weather", city="Oslo"), refuses(500)])
    model, name, question = connect(), f"{service}-agent", {"messages": [("user", "How is Oslo?")]}
    agent = create_agent(model, [weather])
    if way == "ainvoke":
        run, state = app.run(in_a_task())
    else:
        with bb.run(name, labels={"tenant": "acme"}, url=server.url) as run:
            state = agent.invoke(question)
    assert run.flush(30)
    assert model.service.flush(30)

    (record,) = records(server, name)
    ids = [origin(message)["request_id"] for message in state["messages"][1::2]]
    assert (record["path"], [call["id"] for call in record["run_calls"]]) == ("degraded", ids)
    assert [each["labels"]["tenant"] for each in records(server, service)] == ["acme"] * 2
