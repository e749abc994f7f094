import asyncio

import numpy as np
import pytest

import breakerboard as bb
from breakerboard.testing import set_live
from tests.sdk.harness import causes, scenario, until


def stages(attempt):
    return [(stage.name, stage.latency_ms, "reused" if stage.reused else stage.cause) for stage in attempt.stages]


def pipeline(style, **primary_options):
    """Embed, rerank and generate, with a fallback that does not rerank and one that uses no stage."""
    embed, rerank, llm = bb.Stage("embed"), bb.Stage("rerank"), bb.Stage("llm")
    backends = style.backend(np.ones(3), 0.125), style.backend("ranked", 0.25), style.backend("text", 0.125)

    async def primary(request):
        vector = await style.stage(embed, backends[0].function, request)
        return await style.stage(llm, backends[2].function, await style.stage(rerank, backends[1].function, vector))

    async def hybrid(request):
        return await style.stage(llm, backends[2].function, await style.stage(embed, backends[0].function, request))

    rag = style.service(
        style.path("primary", primary, stages=[embed, rerank, llm], **primary_options),
        style.path("hybrid", hybrid, stages=[embed, llm]),
        style.backend("canned").path("canned"),
        passthrough=PermissionError,
    )
    return rag, *backends


@scenario
async def test_the_stage_that_spent_the_time_shows_and_the_fallback_reuses_the_embedding(style):
    rag, embed, rerank, llm = pipeline(style)
    gate = rerank.hang()
    call = style.start(rag)
    await until(lambda: rerank.calls)
    style.clock.advance(0.675)
    first, second = (await call).attempts
    assert stages(first) == [("embed", 125, None), ("rerank", 675, "deadline")]
    assert [stage.start_ms for stage in first.stages] == [0, 125]
    assert stages(second) == [("embed", 0, "reused"), ("llm", 125, None)]
    gate.set()
    await until(lambda: not rag._instance.paths["primary"].workers.busy)
    assert (embed.calls, llm.calls) == (1, 1)  # The cut-off primary went no further.
    await style.call(rag)
    assert embed.calls == 2


@scenario
async def test_an_open_llm_breaker_skips_every_path_that_needs_it(style):
    rag, embed, _, llm = pipeline(style)
    llm.result = OSError()
    await style.repeat(rag, 3)
    assert (llm.calls, rag.status().breakers["llm"], rag.status().breakers["primary"]) == (5, "open", "closed")
    answer = await style.call(rag)
    assert (causes(answer), embed.calls) == (["breaker_open", "breaker_open", None], 3)
    assert stages(answer.attempts[0]) == [("llm", 0, "breaker_open")]
    llm.result = "text"
    style.clock.advance(30)
    assert {answer.path for answer in await style.repeat(rag, 3)} == {"primary"}
    assert rag.status().breakers["llm"] == "closed"


@scenario
async def test_a_slow_earlier_stage_does_not_trip_the_one_that_the_deadline_lands_in(style):
    rag, _, rerank, _ = pipeline(style)
    rerank.takes_s = 0.625
    with set_live(rag, "forced", "closed", target="primary"), set_live(rag, "failure_rate", 0.1, target="llm"):
        answers = await style.repeat(rag, 25)
    assert stages(answers[-1].attempts[0])[-1] == ("llm", 125, "deadline")
    assert ({answer.path for answer in answers}, rag.status().breakers["llm"]) == ({"hybrid"}, "closed")


@scenario
async def test_a_stages_own_deadline_ends_the_attempt_early_and_raising_it_probes_at_once(style):
    rag, _, _, _ = pipeline(style)
    with set_live(rag, "stage_deadline_ms", 200, target="rerank"):
        answers = await style.repeat(rag, 21)
        assert [causes(answer)[0] for answer in answers] == ["deadline"] * 20 + ["breaker_open"]
        assert rag.status().breakers["rerank"] == "open"
    assert (await style.call(rag)).path == "primary"


@scenario
async def test_a_retry_pays_only_for_the_stage_that_failed(style):
    rag, embed, rerank, llm = pipeline(style, deadline_ms=9000, retry=bb.Retry(max_retries=1))
    llm.result = ConnectionError()
    await style.call(rag)
    assert (embed.calls, rerank.calls, llm.calls) == (1, 1, 3)


@scenario
async def test_the_callers_mistake_counts_against_no_stage(style):
    rag, _, _, llm = pipeline(style)
    llm.result = PermissionError()
    for _ in range(6):
        await style.refusal(rag, PermissionError)
    assert set(rag.status().breakers.values()) == {"closed"}


@pytest.mark.parametrize(
    ("reuse", "result", "second_request", "calls"),
    [
        (True, "text", "a", 1),
        (True, "text", "b", 2),
        (False, "text", "a", 2),
        (True, "", "a", 2),
        (True, iter("ab"), "a", 2),
    ],
)
@scenario
async def test_only_the_same_work_with_a_usable_result_is_reused(style, reuse, result, second_request, calls):
    stage, backend = bb.Stage("llm", reuse=reuse), style.backend(result)

    def asking(request):
        async def path(_):
            await style.stage(stage, backend.function, request)

        return path

    await style.refusal(style.service(style.path("a", asking("a")), style.path("b", asking(second_request))))
    assert backend.calls == calls


@scenario
async def test_a_repeated_call_within_one_try_runs_again(style):
    stage, backend = bb.Stage("llm"), style.backend()

    async def agent(messages):
        messages.append(await style.stage(stage, backend.function, messages))
        return await style.stage(stage, backend.function, messages)

    await style.call(style.service(style.path("agent", agent)), [])
    assert backend.calls == 2


@scenario
async def test_a_path_can_do_without_a_stage_that_it_does_not_list(style):
    rerank = bb.Stage("rerank", deadline_ms=250)

    async def time_left():
        return bb.time_left_s()

    async def path(request):
        try:
            return await style.stage(rerank, style.function(time_left))
        except bb.StageUnavailable as unavailable:
            return unavailable.cause

    rag = style.service(style.path("primary", path))
    assert (await style.call(rag)).value == 0.25
    with set_live(rag, "forced", "open", target="rerank"):
        assert (await style.call(rag)).value == "forced_open"


@scenario
async def test_a_stages_probe_that_never_returns_gives_its_slot_back(style):
    rag, _, rerank, _ = pipeline(style, breaker=bb.BreakerSettings(failure_threshold=99))
    rerank.result = OSError()
    await style.repeat(rag, 5)
    style.clock.advance(30)
    rerank.hang()
    with set_live(rag, "half_open_max_calls", 1, target="rerank"):
        call = style.start(rag)
        await until(lambda: rerank.calls == 6)
        style.clock.advance(1)
        await call
        rerank.gate, rerank.result = None, "ranked"
        assert (await style.call(rag)).path == "primary"


def test_outside_a_path_a_stage_just_calls_the_function():
    stage = bb.Stage("embed", deadline_ms=1)
    assert stage.call(int, "ff", base=16) == asyncio.run(stage.acall(int, "ff", base=16)) == 255
    with pytest.raises(TypeError, match="acall"):
        stage.call(asyncio.sleep, 0)


def test_an_async_path_can_run_plain_and_async_stages_side_by_side():
    dense, sparse = bb.Stage("dense"), bb.Stage("sparse")

    async def both(request):
        return await asyncio.gather(dense.acall(str.upper, request), sparse.acall(asyncio.sleep, 0, request))

    answer = asyncio.run(bb.Service("rag", [bb.Path("primary", both, deadline_ms=30_000)]).acall("a"))
    assert (answer.value, [stage.name for stage in answer.attempts[0].stages]) == (["A", "a"], ["dense", "sparse"])
