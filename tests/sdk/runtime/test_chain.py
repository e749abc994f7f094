import asyncio
import contextvars
import gc
import pickle
import threading
import weakref

import numpy as np
import pytest

import breakerboard as bb
from tests.sdk.harness import causes, scenario, until


@scenario
async def test_the_primary_answers_and_no_fallback_runs(style):
    rag, primary, fallback = style.pair()
    primary.takes_s = 0.7
    answer = await style.call(rag, request_id="r-1")
    assert (answer.value, answer.path, answer.degraded, answer.notice) == ("first", "primary", False, None)
    assert (answer.latency_ms, answer.total_ms, answer.request_id, causes(answer)) == (700, 700, "r-1", [None])
    assert (primary.requests, fallback.calls, rag.config_version) == (["question"], 0, 0)


@scenario
async def test_a_hung_primary_costs_its_deadline_and_the_fallback_answers(style):
    rag, primary, fallback = style.pair()
    primary.hang()
    fallback.takes_s = 0.3
    call = style.start(rag)
    await until(lambda: primary.calls)
    style.clock.advance(0.8)
    answer = await call
    assert (answer.value, answer.latency_ms, answer.total_ms, answer.degraded) == ("second", 300, 1100, True)
    assert answer.attempts[0] == bb.Attempt("primary", 800, "deadline")
    assert answer.notice


@pytest.mark.parametrize("value", [None, "", " \n", b"", [], {}, (), set(), np.array([])], ids=repr)
@scenario
async def test_an_empty_answer_falls_back(style, value):
    rag, primary, _ = style.pair()
    primary.result = value
    assert causes(await style.call(rag)) == ["empty", None]


@pytest.mark.parametrize("value", [0, False, 0.0, [None], np.array(0), np.zeros(3)], ids=repr)
@scenario
async def test_zero_and_false_are_answers(style, value):
    rag, primary, _ = style.pair()
    primary.result = value
    assert (await style.call(rag)).value is value


@scenario
async def test_the_apps_own_test_for_empty_replaces_the_default(style):
    rag, primary, _ = style.pair({"is_empty": lambda value: value.startswith("I don't know")})
    for primary.result, cause in [("I don't know", "empty"), ("", None), (7, "error")]:
        assert causes(await style.call(rag))[0] == cause


@pytest.mark.parametrize(
    "error", [TimeoutError("secret"), asyncio.CancelledError("secret"), KeyError("secret")], ids=repr
)
@scenario
async def test_whatever_the_path_itself_raises_is_an_error_without_its_text(style, error):
    rag, primary, _ = style.pair()
    primary.result = error
    assert (await style.call(rag)).attempts[0] == bb.Attempt("primary", 0, "error", type(error).__name__)


@scenario
async def test_no_answer_is_raised_from_the_last_error_and_is_safe_to_show(style):
    rag, primary, fallback = style.pair()
    primary.result, fallback.result = KeyError("secret"), OSError("secret")
    error = await style.refusal(rag)
    assert error.__cause__ is fallback.result
    assert str(error) == "no path answered: primary: error (KeyError), fallback: error (OSError)"
    assert "secret" not in error.message
    assert pickle.loads(pickle.dumps(error)).attempts == error.attempts


@scenario
async def test_when_lets_a_request_skip_a_path(style):
    rag, primary, _ = style.pair({"when": lambda request: len(request) > 3})
    assert causes(await style.call(rag, "hi")) == ["skipped", None]
    assert causes(await style.call(rag, 7)) == ["error", None]
    assert primary.calls == 0
    assert causes(await style.call(rag, "hello")) == [None]


@scenario
async def test_the_budget_cuts_one_attempt_short_and_leaves_out_the_next(style):
    slow, unused = style.backend(takes_s=0.9), style.backend()
    rag = style.service(slow.path("a"), slow.path("b", 2000), unused.path("c"), budget_ms=1000)
    assert causes(await style.refusal(rag)) == ["deadline", "budget", "budget"]
    assert unused.calls == 0


@scenario
async def test_a_callers_deadline_tightens_the_primarys_and_never_loosens_it(style):
    rag, primary, fallback = style.pair()
    primary.takes_s = fallback.takes_s = 0.5
    assert causes(await style.call(rag, deadline_ms=100)) == ["budget", None]
    assert causes(await style.call(rag, deadline_ms=-5)) == ["budget", None]
    primary.takes_s = 0.9
    assert causes(await style.call(rag, deadline_ms=5000)) == ["deadline", None]


@pytest.mark.parametrize("passthrough", [ValueError, (KeyError, ValueError), lambda error: "filter" in str(error)])
@scenario
async def test_the_callers_own_mistakes_go_to_no_fallback_and_trip_nothing(style, passthrough):
    rag, primary, fallback = style.pair(passthrough=passthrough)
    primary.result = ValueError("content filter")
    for _ in range(25):
        assert await style.refusal(rag, ValueError) is primary.result
    assert (fallback.calls, rag.status().breakers["primary"]) == (0, "closed")
    primary.result = OSError()
    assert causes(await style.call(rag)) == ["error", None]


@scenario
async def test_context_variables_reach_every_attempt_and_not_the_next_request(style):
    tenant, seen = contextvars.ContextVar("tenant", default="nobody"), []

    async def look(request):
        seen.append(tenant.get())
        tenant.set("left behind")

    rag = style.service(style.path("a", look), style.path("b", look))
    token = tenant.set("acme")
    await style.refusal(rag)
    assert tenant.get() == "acme"
    tenant.reset(token)
    await style.refusal(rag)
    assert seen == ["acme", "acme", "nobody", "nobody"]


@scenario
async def test_a_path_can_ask_how_much_time_is_left(style):
    async def ask(request):
        style.clock.advance(0.25)
        return bb.time_left_s()

    rag = style.service(style.path("primary", ask, 1000))
    assert (await style.call(rag)).value == 0.75
    assert (await style.call(rag, deadline_ms=500)).value == 0.25
    assert bb.time_left_s() is None


@scenario
async def test_eight_callers_that_meet_inside_the_path_all_finish(style):
    arrived, everyone = [], threading.Event()

    async def meet(request):
        arrived.append(request)
        if len(arrived) == 8:
            everyone.set()
        await style.wait(everyone)
        return everyone.is_set()

    limits, load = bb.Limits(requests_per_minute=100), bb.Load(high_at=50)
    rag = style.service(style.path("primary", meet), limits=limits, load=load)
    assert [answer.value for answer in await asyncio.gather(*(style.start(rag) for _ in range(8)))] == [True] * 8


@scenario
async def test_request_ids_are_unique_and_sort_by_time(style):
    rag, _, _ = style.pair()
    ids = [answer.request_id for answer in await style.repeat(rag, 50)]
    assert ids == sorted(set(ids))


@pytest.mark.parametrize("primary_gives", ["first", ""])
@scenario
async def test_a_request_is_let_go_when_its_call_ends_with_no_help_from_the_collector(style, primary_gives):
    class Request:
        pass

    async def primary(request):
        return await style.stage(llm, style.function(generate), request)

    async def generate(request):
        return primary_gives

    llm = bb.Stage("llm")
    rag = style.service(style.path("primary", primary), style.path("fallback", lambda request: later("second")))
    gc.disable()
    try:
        held = weakref.ref(request := Request())
        await style.call(rag, request)
        del request
        await until(lambda: held() is None, seconds=10)
    finally:
        gc.enable()


async def later(value):
    return value


@pytest.mark.parametrize("hedge_after_ms", [None, 0])
@scenario
async def test_a_request_that_only_the_fallback_calls_a_mistake_has_failed_and_blames_no_breaker(style, hedge_after_ms):
    rag, primary, fallback = style.pair({"hedge_after_ms": hedge_after_ms}, passthrough=ValueError)
    primary.result, fallback.result = "", ValueError()
    with bb.testing.capture_records(rag) as records:
        for _ in range(6):
            await style.refusal(rag, ValueError)
        primary.result, fallback.result = ValueError(), ""
        await style.refusal(rag, ValueError)
    told = [(each["earlier_attempts"][0]["cause"], each["path"], each["cause"], each["error"]) for each in records]
    assert (told, rag.status().breakers["fallback"]) == ([("empty", "fallback", "error", "ValueError")] * 6, "closed")
