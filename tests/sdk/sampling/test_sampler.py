"""Late calls, shadow calls and sampled scoring."""

import asyncio
import random

import pytest

import breakerboard as bb
from breakerboard._concurrency.fork import random_source
from breakerboard._sampling import scoring, shadow_calls
from breakerboard.testing import set_live
from tests.sdk.harness import causes, scenario, until


@pytest.fixture
def online(mock, monkeypatch):
    monkeypatch.setattr(random_source, "draw", random.Random(1).random)
    return {"url": mock.url, "startup_wait_ms": 10_000}


async def settled(rag):
    await until(lambda: not rag._instance.sampler.busy)


async def flushed(rag):
    await settled(rag)
    rag.close()


async def cut_off(style, rag, backend, count=1):
    already = backend.calls
    calls = [style.start(rag) for _ in range(count)]
    await until(lambda: backend.calls == already + count)
    style.clock.advance(1)
    return await asyncio.gather(*calls)


@scenario
async def test_a_late_call_runs_its_whole_path_reports_its_true_duration_and_moves_no_breaker(style, mock, online):
    touchy = bb.BreakerSettings(failure_threshold=1)
    rerank, llm = bb.Stage("rerank", breaker=touchy), bb.Stage("llm", breaker=touchy)
    reranker, model, left = style.backend(), style.backend(OSError(), takes_s=0.25), []

    async def primary(request):
        left.append(bb.time_left_s())
        return await style.stage(llm, model.function, await style.stage(rerank, reranker.function, request))

    path = style.path(
        "primary", primary, stages=[rerank, llm], finish_rate=1, breaker=touchy, retry=bb.Retry(on=OSError)
    )
    rag = style.service(path, style.backend().path("fallback"), **online)
    gate = reranker.hang()
    (answer,) = await cut_off(style, rag, reranker)
    gate.set()
    await flushed(rag)
    (late,) = mock.of_kind("late")
    assert (causes(answer), left, model.calls) == (["deadline", None], [8], 1)
    assert (late["path"], late["latency_ms"], late["cut_at_ms"], late.get("cause")) == ("primary", 1250, 800, "error")
    assert [(stage["name"], stage["latency_ms"]) for stage in late["stages"]] == [("rerank", 1000), ("llm", 250)]
    assert late["id"] != answer.request_id
    assert set(rag.status().breakers.values()) == {"closed"}


@scenario
async def test_late_calls_are_bounded_and_given_up_at_ten_deadlines(style, mock, online):
    rag, primary, _ = style.pair({"finish_rate": 1}, **online)
    primary.hang()
    await cut_off(style, rag, primary, 30)
    style.clock.advance(10)
    await flushed(rag)
    assert [(late.get("cause"), late["latency_ms"]) for late in mock.of_kind("late")] == [("deadline", 8000)] * 16


@scenario
async def test_the_finished_sample_is_the_set_share_of_calls_cut_at_the_paths_own_deadline(style, mock, online):
    rag, primary, _ = style.pair({"finish_rate": 0.25}, **online)
    with set_live(rag, "forced", "closed", target="primary"):
        for primary.takes_s, options in [(1, {}), (2, {}), (0.5, {}), (3, {"deadline_ms": 100})] * 100:
            await style.call(rag, **options)
            await settled(rag)
    await flushed(rag)
    durations = [late["latency_ms"] for late in mock.of_kind("late")]
    assert set(durations) == {1000, 2000}
    assert (durations.count(1000), durations.count(2000)) == pytest.approx((25, 25), abs=10)


@scenario
async def test_nothing_is_spent_aside_unless_asked_for(style, mock, online):
    rag, primary, fallback = style.pair(**online)
    await style.repeat(rag, 10)
    primary.takes_s = 1
    await style.call(rag)
    await flushed(rag)
    assert (primary.calls, fallback.calls, len(mock.records), len(mock.of_kind("request"))) == (11, 1, 11, 11)


@scenario
async def test_a_shadow_call_is_off_the_requests_path_and_is_scored(style, mock, online):
    idle = style.backend("second")
    paths = style.backend("first").path("primary", score_rate=0), idle.path("fallback", shadow_rate=1, score_rate=0.01)
    rag = style.service(*paths, scorer=lambda request, value: {"length": len(value)}, **online)
    gate = idle.hang()
    answers = await style.repeat(rag, 10)
    assert {(answer.value, len(answer.attempts)) for answer in answers} == {("first", 1)}
    gate.set()
    await flushed(rag)
    shadows = mock.of_kind("shadow")
    assert [(shadow["path"], shadow.get("cause")) for shadow in shadows] == [
        ("fallback", None)
    ] * shadow_calls.MAX_SHADOWS
    assert {(score["request_id"], score["value"]) for score in mock.scores} == {(each["id"], 6) for each in shadows}


@scenario
async def test_failing_shadow_calls_are_reported_and_move_no_breaker(style, mock, online):
    rag, _, fallback = style.pair(**online)
    fallback.result = OSError()
    with set_live(rag, "shadow_rate", 1, target="fallback"):
        for _ in range(6):
            await style.call(rag)
            await settled(rag)
    await flushed(rag)
    assert [shadow["error"] for shadow in mock.of_kind("shadow")] == ["OSError"] * 6
    assert rag.status().breakers["fallback"] == "closed"


@pytest.mark.parametrize("setting", [("forced", "open", "c"), ("level", "high", ""), ("tokens_per_hour", 150, "")])
@scenario
async def test_no_shadow_call_goes_to_an_open_breaker_under_load_or_over_the_spending_cap(style, online, setting):
    idle = style.backend()
    rag = style.service(style.backend().path("a"), style.backend().path("b"), idle.path("c", shadow_rate=1), **online)
    with set_live(rag, *setting[:2], target=setting[2]):
        await style.call(rag, tokens=100)
        await settled(rag)
    assert idle.calls == 0


@scenario
async def test_streams_have_late_and_shadow_calls_too(style, mock, online):
    async def slow(request):
        style.clock.advance(1)
        yield "a"

    paths = style.path("a", slow, finish_rate=1), bb.Path("b", iter, deadline_ms=9000)
    shadowed = bb.Path("c", reversed, deadline_ms=9000, shadow_rate=1)
    rag = style.service(*paths, shadowed, scorer=lambda request, chunks: {"".join(chunks): 1}, **online)
    assert await style.read(style.stream(rag, "xyz")) == ["x", "y", "z"]
    await flushed(rag)
    assert [(late["first_chunk_ms"], late.get("cause")) for late in mock.of_kind("late")] == [(1000, None)]
    assert [shadow["path"] for shadow in mock.of_kind("shadow")] == ["c"]
    assert "zyx" in {score["name"] for score in mock.scores}


@scenario
async def test_each_path_is_scored_at_its_own_rate_without_delaying_the_request(style, mock, online):
    gate = style.gate()

    async def scorer(request, value):
        await style.wait(gate)
        return {value: 1}

    primary = style.backend("first").path("primary", score_rate=0.1, when=lambda request: request != "rare")
    fallback = style.backend("second").path("fallback", score_rate=1)
    rag = style.service(primary, fallback, scorer=style.function(scorer), **online)
    await style.repeat(rag, 200)
    await style.repeat(rag, 10, request="rare")
    gate.set()
    await flushed(rag)
    names = [score["name"] for score in mock.scores]
    assert (names.count("first"), names.count("second")) == (pytest.approx(20, abs=9), 10)


@pytest.mark.parametrize(
    ("verdict", "failed"), [(OSError(), 1), ({"f": float("nan")}, 1), (0.5, 1), (None, 0)], ids=repr
)
@scenario
async def test_a_failed_judgement_is_counted_and_is_never_a_score(style, mock, online, verdict, failed):
    judge = style.backend(verdict)
    rag, _, _ = style.pair({"score_rate": 1}, scorer=lambda request, value: judge.function(value), **online)
    await style.call(rag)
    await flushed(rag)
    assert (judge.calls, mock.scores, mock.reports[-1]["failed_judgements"]) == (1, [], failed)


@scenario
async def test_answers_that_wait_for_a_hung_scorer_are_bounded(style, online):
    gate = style.gate()
    rag, _, _ = style.pair({"score_rate": 1}, scorer=lambda request, value: gate.wait(30) and None, **online)
    await style.repeat(rag, scoring.MAX_JUDGES + scoring.MAX_AWAITING_JUDGE + 7)
    assert rag.status().failed_judgements == 7
    gate.set()
    await settled(rag)


@scenario
async def test_a_shadow_call_to_a_cache_does_not_find_the_answer_that_it_follows(style, mock, online):
    cache = bb.Path("cache", bb.Cache(scope="everyone"), deadline_ms=100, shadow_rate=1)
    rag = style.service(style.backend().path("primary"), cache, **online)
    for request in ("one", "two", "one"):
        await style.call(rag, request)
        await settled(rag)
    rag.close()
    assert [shadow.get("cause") for shadow in mock.of_kind("shadow")] == ["empty", "empty", None]
