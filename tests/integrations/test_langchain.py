"""The chat model, with real langchain-openai clients and no server."""

import asyncio
import subprocess
import sys
import threading

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import get_usage_metadata_callback
from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import BaseChatModel, FakeListChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.rate_limiters import BaseRateLimiter
from langchain_core.tracers.context import collect_runs
from openai import BadRequestError

import breakerboard as bb
from breakerboard.integrations.langchain import with_fallbacks
from breakerboard.testing import FakeClock, capture_records
from tests.integrations.langchain_app import (
    BIG,
    LONG_MS,
    SMALL,
    Watcher,
    app_fixture,  # noqa: F401
    causes,
    each_call,
    each_stream,
    each_way,
    origin,
)
from tests.sdk.mock_provider import (
    USAGE,
    after,
    calls_tool,
    cuts_stream,
    fails_in_stream,
    hangs,
    hangs_up,
    notes_hang_up,
    refuses,
    says,
    stalls_stream,
)
from tests.support.waiting import eventually

HURRIED = {"primary": 100, "fallback": LONG_MS}
SILENT, STALLED = stalls_stream(), stalls_stream("Half")


def weather(city: str) -> str:
    """Tell the weather."""
    return "Sunny"


def canned(**message):
    return GenericFakeChatModel(messages=iter([AIMessage(**message)]), disable_streaming=True)


@each_way
def test_the_primary_answers_and_says_so(app, way):
    model = app.model()
    reply, record = app.recorded(way, model)

    assert isinstance(model, BaseChatModel)
    assert (reply.text, app.provider.models_asked) == (f"Hello from {BIG}", [BIG])
    assert origin(reply) == {"path": "primary", "request_id": record["id"], "degraded": False, "notice": None}
    assert (reply.response_metadata["model_name"], reply.response_metadata["finish_reason"]) == (BIG, "stop")
    assert (record["model"], record["input_tokens"], record["output_tokens"]) == (BIG, 30, 12)
    assert not record.get("usage_partial")


@each_way
@pytest.mark.parametrize(
    ("fault", "cause"), [(refuses(429), "error"), (hangs_up, "error"), (says(" "), "empty"), (hangs, "deadline")]
)
def test_a_fault_falls_back_and_langchain_sees_one_call(app, way, fault, cause):
    app.script(big=[fault])
    model, watcher = app.model(deadline_ms=HURRIED if fault is hangs else LONG_MS), Watcher()
    with get_usage_metadata_callback() as counter, collect_runs() as traced:
        reply, record = app.recorded(way, model, config={"callbacks": [watcher]})

    assert (reply.text, origin(reply)["path"], origin(reply)["degraded"]) == (f"Hello from {SMALL}", "fallback", True)
    assert (causes(record), record["earlier_attempts"][0]["model"]) == ([cause, None], BIG)
    assert (watcher.events, watcher.text) == (["start", "end"], reply.text if "stream" in way else "")
    assert {name: usage["total_tokens"] for name, usage in counter.usage_metadata.items()} == {SMALL: 42}
    assert [(run.name, run.child_runs) for run in traced.traced_runs] == [("chat", [])]


@each_way
def test_with_no_answer_the_run_ends_in_an_error(app, way):
    app.script(big=[refuses(500)], small=[refuses(503)])
    watcher = Watcher()
    with pytest.raises(bb.NoAnswer) as raised:
        app.ask(way, app.model(), config={"callbacks": [watcher]})
    assert (raised.value.__cause__.status_code, watcher.events) == (503, ["start", "error"])


@each_stream
@pytest.mark.parametrize("fault", [fails_in_stream("server_error"), cuts_stream(None), SILENT])
def test_a_stream_that_has_sent_only_its_role_falls_back(app, way, fault):
    app.script(big=[fault])
    assert app.ask(way, app.model(deadline_ms=HURRIED if fault is SILENT else LONG_MS)).text == f"Hello from {SMALL}"


@each_stream
@pytest.mark.parametrize("fault", [cuts_stream("Half"), cuts_stream("Half", cleanly=True), STALLED])
def test_a_stream_that_breaks_after_its_first_words_is_not_spliced(app, way, fault):
    app.script(big=[fault])
    model, chunks = (
        app.model(primary=app.chat(BIG, require_finish_signal=True), stall_ms=50 if fault is STALLED else None),
        [],
    )
    with pytest.raises(bb.StreamBroken):
        app.items(way, model, "Hello", into=chunks)
    assert ("".join(chunk.text for chunk in chunks), app.provider.models_asked) == ("Half", [BIG])


@each_stream
def test_a_stream_needs_a_finish_reason_once_its_model_has_given_one(app, way):
    model, cut = app.model(), cuts_stream("Half an", cleanly=True)
    app.script(big=[cut, cut, says("Whole"), cut])
    assert [app.ask(way, model).text for _ in range(3)] == ["Half an", "Half an", "Whole"]
    with capture_records(model.service) as records, pytest.raises(bb.StreamBroken) as caught:
        app.ask(way, model.bind_tools([weather]))
    assert [causes(each) for each in records] == [["error"]]
    assert str(caught.value) == "the stream broke after it had begun: primary: error (StreamCutShort)"


def ends_with_usage(handler, body):
    handler.start_stream(body, "Whole")
    handler.chunk(body, [], usage=USAGE)
    handler.wfile.write(b"0\r\n\r\n")


@pytest.mark.parametrize(("required", "act"), [(None, ends_with_usage), (False, cuts_stream("Whole", cleanly=True))])
def test_a_model_may_give_a_finish_reason_only_at_times(app, required, act):
    model = app.model(primary=app.chat(BIG, require_finish_signal=required))
    app.script(big=[says("Whole"), act])
    assert [app.ask("stream", model).text for _ in range(2)] == ["Whole"] * 2


def test_a_stream_that_is_closed_early_counts_as_answered_with_unknown_cost(app):
    model = app.model()
    with capture_records(model.service) as records:
        stream = model.stream("Hello")
        assert origin(next(stream))["path"] == "primary"
        stream.close()
    assert [(causes(each), each["usage_partial"]) for each in records] == [([None], True)]


@each_way
def test_a_models_own_handlers_see_its_attempts_once(app, way):
    app.script(big=[refuses(500)])
    of_big, of_small, of_all = Watcher(), Watcher(), Watcher()
    small = app.chat(SMALL, callbacks=[of_all]).with_config(callbacks=[of_small])
    model = app.model(primary=app.chat(BIG, callbacks=[of_big, of_all]), fallback=small)
    reply = app.ask(way, model, config={"callbacks": [of_all]})

    assert [each.events for each in (of_big, of_small, of_all)] == [["start", "error"], *[["start", "end"]] * 2]
    assert of_small.text == of_all.text == (reply.text if "stream" in way else "")


def test_the_words_of_a_model_that_was_cut_off_reach_no_handler(app):
    clock, late, own, watcher = FakeClock(), threading.Event(), Watcher(), Watcher()

    def too_late(handler, body):
        clock.advance(61)
        after(late, says("Too late"))(handler, body)

    app.script(big=[too_late])
    model = app.model(primary=app.chat(BIG, callbacks=[own], streaming=True), clock=clock)
    model.invoke("Hello", {"callbacks": [watcher]})
    late.set()
    eventually(lambda: len(own.events) == 2)
    assert (own.text, watcher.text) == ("", f"Hello from {SMALL}")


@each_way
def test_a_hedge_that_wins_is_the_only_voice(app, way):
    app.script(big=[hangs])
    watcher = Watcher()
    model = app.model(hedge_after_ms=10, hedge="race")
    reply, record = app.recorded(way, model, config={"callbacks": [watcher]})
    assert (reply.text, causes(record)) == (f"Hello from {SMALL}", ["cancelled", None])
    assert (watcher.events, watcher.text) == (["start", "end"], reply.text if "stream" in way else "")


@each_way
def test_a_call_that_is_cut_off_lets_go_of_its_connection(app, way):
    closed, model = threading.Event(), app.model(deadline_ms={"primary": 250, "fallback": LONG_MS})
    app.script(big=[notes_hang_up(closed)])
    assert origin(app.ask(way, model))["path"] == "fallback"
    assert BIG not in app.provider.models_asked or app.run(asyncio.to_thread(closed.wait, 30))


def test_a_batch_is_a_request_for_each_input(app):
    app.script(big=[refuses(500)])
    model = app.model()
    with capture_records(model.service) as records:
        replies = [*model.batch(["a", "b", "c"]), *app.run(model.abatch(["d", "e"]))]
    assert sorted(origin(each)["path"] for each in replies) == ["fallback", *["primary"] * 4]
    assert sorted(origin(each)["request_id"] for each in replies) == sorted(each["id"] for each in records)


def test_a_chains_events_tell_of_one_model(app):
    app.script(big=[fails_in_stream("server_error")])
    chain = ChatPromptTemplate([("user", "{question}")]) | app.model() | StrOutputParser()
    events = [each for each in app.items("astream_events", chain, {"question": "Hi"}) if "model" in each["event"]]

    assert len({each["run_id"] for each in events}) == 1
    assert "".join(each["data"]["chunk"].text for each in events[1:-1]) == f"Hello from {SMALL}"
    assert events[-1]["data"]["output"].usage_metadata["total_tokens"] == 42


@each_way
def test_keywords_reach_every_model_and_its_own_stay_its_own(app, way):
    app.script(big=[refuses(500)])
    model = app.model(primary=app.chat(BIG).bind(seed=1, stop=["own"], top_p=0.1)).bind(top_p=0.5)
    app.ask(way, model, stop=["end"], user="ann")
    sent = [[body.get(name) for name in ("seed", "top_p", "stop", "user")] for body in app.bodies]
    assert sent == [[1, 0.5, ["end"], "ann"], [None, 0.5, ["end"], "ann"]]


@each_way
def test_each_model_binds_tools_its_own_way_and_a_tool_call_is_an_answer(app, way):
    class Terse(type(app.chat(BIG))):
        def bind_tools(self, tools, **_):
            return self.bind(tools=[{"type": "function", "function": {"name": each.__name__}} for each in tools])

    app.script(big=[refuses(500)], small=[calls_tool("weather", city="Oslo")])
    model, watcher = app.model(fallback=Terse.model_construct(**vars(app.chat(SMALL)) | {"streaming": None})), Watcher()
    bound = model.bind_tools([weather], tool_choice="any")
    reply = app.ask(way, bound, config={"callbacks": [watcher]})

    assert [(call["name"], call["args"]) for call in reply.tool_calls] == [("weather", {"city": "Oslo"})]
    sent = [("parameters" in body["tools"][0]["function"], body.get("tool_choice")) for body in app.bodies]
    assert sent == [(True, "required"), (False, None)]
    assert bound.service is model.service
    traced = watcher.starts[0]
    assert (traced["invocation_params"]["tools"], traced["metadata"]["ls_model_name"]) == (app.bodies[0]["tools"], BIG)
    assert "breakerboard_" not in repr(traced)


@each_stream
def test_a_model_that_cannot_stream_gives_its_reply_as_one_chunk(app, way):
    app.script(big=[calls_tool("weather", city="Oslo")])
    model = app.model(primary=app.chat(BIG, disable_streaming="tool_calling")).bind_tools([weather])
    reply, record = app.recorded(way, model)
    assert (reply.tool_calls[0]["args"], app.bodies[0]["stream"], record["tokens"]) == ({"city": "Oslo"}, False, 42)


@each_way
def test_a_refusal_is_an_answer(app, way):
    app.script(big=[says(None, refusal="No")])
    assert origin(app.ask(way, app.model()))["path"] == "primary"


@pytest.mark.parametrize(
    ("way", "block", "path"),
    [
        ("invoke", {"type": "text", "text": " "}, "fallback"),
        ("invoke", {"type": "image", "url": "a.png"}, "primary"),
        ("invoke", {"type": "thinking", "thinking": "Hm"}, "fallback"),
        ("stream", {"type": "thinking", "thinking": "Hm"}, "primary"),
        ("stream", {"type": "reasoning", "summary": []}, "fallback"),
    ],
)
def test_content_blocks_are_judged_by_what_they_hold(app, way, block, path):
    assert origin(app.ask(way, app.model(primary=canned(content=[block]))))["path"] == path


@pytest.mark.parametrize(
    "details",
    [
        {"cache_read": 600, "cache_creation": 100},
        {"priority_cache_read": 600, "priority_cache_creation": 100, "priority": 400},
        {"cache_read": 600, "cache_creation": 0, "ephemeral_5m_input_tokens": 60, "ephemeral_1h_input_tokens": 40},
    ],
)
def test_cached_tokens_are_reported(app, details):
    usage = {"input_tokens": 1000, "output_tokens": 5, "total_tokens": 1005, "input_token_details": details}
    primary = canned(content="Hi", usage_metadata=usage, response_metadata={"model": "mine"})
    _, record = app.recorded("invoke", app.model(primary=primary))
    fields = ("model", "input_tokens", "cached_tokens", "cache_write_tokens", "tokens")
    assert [record[name] for name in fields] == ["mine", 1000, 600, 100, 1005]


@each_call
def test_a_reply_from_langchains_cache_is_free_and_has_its_own_request_id(app, way):
    model = app.model(primary=app.chat(BIG, cache=InMemoryCache()))
    (first, _), (second, record) = app.recorded(way, model), app.recorded(way, model)
    assert (app.provider.models_asked, record["cost_usd"], record["tokens"]) == ([BIG], 0, 0)
    assert origin(first)["request_id"] != origin(second)["request_id"] == record["id"]


@each_way
def test_a_models_rate_limiter_is_asked_once(app, way):
    asked = []

    class Counting(BaseRateLimiter):
        def acquire(self, *, blocking=True):
            asked.append(True)

        async def aacquire(self, *, blocking=True):
            asked.append(True)

    app.ask(way, app.model(primary=app.chat(BIG, rate_limiter=Counting())))
    assert asked == [True]


@each_way
def test_the_config_gives_a_call_its_labels_and_its_key(app, way):
    model, watcher = app.model(limits=bb.Limits(key_requests_per_minute=1), clock=FakeClock()), Watcher()
    config = {"configurable": {"breakerboard": {"labels": {"tenant": "acme"}, "key": "key-1"}}, "callbacks": [watcher]}

    assert app.recorded(way, model, config=config)[1]["labels"] == {"tenant": "acme"}
    with pytest.raises(bb.RateLimited):
        app.ask(way, model.with_config(config))
    assert "key-1" not in repr(watcher.starts)


@each_way
def test_a_path_takes_its_own_options(app, way):
    app.script(big=[refuses(429), refuses(429)], small=[refuses(429)])
    model = app.model(retry=bb.Retry(max_retries=1), notice={"fallback": "Brief"}, clock=FakeClock())
    reply, record = app.recorded(way, model)
    assert (app.provider.models_asked, origin(reply)["notice"]) == ([BIG, BIG, SMALL, SMALL], "Brief")
    assert (record["tokens"], record.get("usage_partial", False)) == (42, False)


def test_when_is_given_the_messages(app):
    model = app.model(when={"primary": lambda messages: messages[-1].text == "Hard"})
    assert [origin(model.invoke(each))["path"] for each in ("Hard", "Easy")] == ["primary", "fallback"]


@each_way
def test_the_callers_error_passes_through_if_asked(app, way):
    app.script(big=[refuses(400)])
    with pytest.raises(BadRequestError):
        app.ask(way, app.model(passthrough=bb.is_caller_error))
    assert app.provider.models_asked == [BIG]


@each_way
def test_a_prompt_that_fits_no_model_raises_what_agents_catch(app, way):
    too_long = refuses(400, message="The prompt is too long", code="context_length_exceeded")
    app.script(big=[too_long, too_long], small=[says("It fits"), too_long])
    model = app.model()
    assert app.ask(way, model).text == "It fits"
    with pytest.raises(ContextOverflowError):
        app.ask(way, model)


def test_it_warns_once_of_clients_that_retry_and_of_streams_without_usage(app, caplog):
    app.model("warned").invoke("Hello")
    model = app.model("warned", primary=app.chat(BIG, max_retries=None, stream_usage=None))
    for _ in range(2):
        app.ask("stream", model.bind_tools([weather]))
    retries, usage = [each for each in caplog.messages if each.startswith("warned: ")]
    assert ("'primary' retries" in retries, "'fallback'" in retries, "max_retries=0" in retries) == (True, False, True)
    assert "stream_usage=True" in usage


def test_its_profile_promises_only_what_every_model_can_do(app):
    big = app.chat(BIG, profile={"structured_output": True, "tool_calling": True, "max_input_tokens": 9000})
    small = app.chat(SMALL, profile={"tool_calling": True, "max_input_tokens": 4000})
    expected = {"structured_output": False, "tool_calling": True, "max_input_tokens": 4000}
    assert app.model(primary=big, fallback=small).profile == expected


FAKE = FakeListChatModel(responses=["Hi"])


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ([FAKE], {}, "models must be a dict by path name"),
        ({}, {}, "models is empty"),
        ({"a": "gpt-4o"}, {}, "'a' must be a chat model.*not a str"),
        ({"a": FAKE | StrOutputParser()}, {}, "not a RunnableSequence"),
        ({"a": FAKE.with_retry()}, {}, r"retry=bb.Retry\(\) in place of with_retry"),
        ({"a": FAKE, "b": FAKE}, {"deadline_ms": {"a": 1}}, "deadline_ms has nothing for 'b'"),
        ({"a": FAKE}, {"retry": {"b": bb.Retry()}}, "retry names 'b', but the models are 'a'"),
        ({"a": FAKE}, {"deadline_ms": "800"}, "Path 'a': deadline_ms"),
        ({"a": FAKE}, {"retry": 3}, "retry must be a bb.Retry"),
        ({"a": FAKE}, {"budget": 3}, "unexpected keyword argument 'budget'"),
    ],
)
def test_a_bad_argument_says_its_fix(models, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        with_fallbacks("chat", models, **{"deadline_ms": 800} | options)


@pytest.mark.parametrize(
    ("options", "message"),
    [("acme", "must be a dict"), ({"label": {}}, "'label' is not an option"), ({"request_id": "1"}, "trace_id")],
)
def test_a_bad_config_says_its_fix(app, options, message):
    with pytest.raises(TypeError, match=message):
        app.model().invoke("Hello", {"configurable": {"breakerboard": options}})


def test_a_model_without_tools_is_named(app):
    with pytest.raises(NotImplementedError, match=r"'fallback' \(FakeListChatModel\) has no bind_tools"):
        app.model(fallback=FAKE).bind_tools([weather])


def test_the_sdk_needs_no_langchain_and_says_when_it_is_missing():
    code = "import sys; sys.modules['langchain_core'] = None; import breakerboard; print('imported', flush=True)\n"
    command = [sys.executable, "-c", code + "import breakerboard.integrations.langchain"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout, "needs LangChain: pip install langchain-core" in done.stderr) == ("imported\n", True)
