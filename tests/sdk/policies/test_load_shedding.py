import asyncio

import pytest

import breakerboard as bb
from breakerboard.testing import set_live
from tests.sdk.harness import causes, scenario, until


def loaded(style, **options):
    backends = [style.backend() for _ in range(3)]
    paths = [backend.path(name) for backend, name in zip(backends, ("primary", "hybrid", "naive"), strict=True)]
    cache = bb.Path("cache", bb.Cache(scope="everyone"), deadline_ms=100)
    return style.service(*paths, cache, load=bb.Load(**options)), backends


@scenario
async def test_requests_in_flight_raise_the_level_and_it_falls_when_they_end(style):
    rag, backends = loaded(style, high_at=2, critical_at=4)
    gates, calls = [backend.hang() for backend in backends], []
    for count in range(1, 6):
        calls.append(style.start(rag, priority="high"))
        await until(lambda count=count: sum(backend.calls for backend in backends) == count)
    assert causes(await style.refusal(rag, bb.Overloaded)) == ["shed"]
    for gate in gates:
        gate.set()
    answers = await asyncio.gather(*calls)
    assert [answer.path for answer in answers] == ["primary", "primary", "hybrid", "hybrid", "naive"]
    assert causes(answers[-1]) == ["shed", "shed", None]
    assert (await style.call(rag)).path == "primary"


@scenario
async def test_levels_are_entered_and_left_at_separate_thresholds(style):
    loads = iter([69, 70, 57, 90, 73, 71, 56, 55, 69])
    rag, _ = loaded(style, high_at=70, critical_at=90, signal=lambda: next(loads))
    paths = [answer.path for answer in await style.repeat(rag, 9, priority="high")]
    assert paths == ["primary", "hybrid", "hybrid", "naive", "naive", "hybrid", "hybrid", "primary", "primary"]


@scenario
async def test_at_critical_an_ordinary_request_gets_the_queues_ticket(style):
    queue = style.backend(0)
    rag, backends = loaded(style, enqueue=queue.function, critical_path="cache", high_path="naive")
    with set_live(rag, "level", "critical"):
        queued = await style.refusal(rag, bb.Queued)
        assert causes(await style.refusal(rag, priority="high")) == ["shed", "shed", "shed", "empty"]
    assert (queued.ticket, queue.requests, queued.attempts[0].error) == (0, ["question"], "queued")
    assert [backend.calls for backend in backends] == [0, 0, 0]


@pytest.mark.parametrize(("ticket", "takes_s"), [(None, 0), (False, 0), (OSError("full"), 0), ("late", 2)], ids=repr)
@scenario
async def test_a_queue_that_refuses_gives_an_honest_refusal(style, ticket, takes_s):
    rag, _ = loaded(style, enqueue=style.backend(ticket, takes_s).function)
    with set_live(rag, "level", "critical"):
        refusal = await style.refusal(rag, bb.Overloaded)
    assert refusal.attempts == (bb.Attempt("primary", 0, "shed"),)


@scenario
async def test_a_broken_signal_sheds_nothing(style, caplog):
    rag, _ = loaded(style, high_at=1, signal=lambda: 1 / 0)
    assert [answer.path for answer in await style.repeat(rag, 2)] == ["primary"] * 2
    assert len(caplog.records) == 1


@scenario
async def test_requests_that_end_in_any_way_stop_counting_as_load(style):
    rag, primary, fallback = style.pair(load=bb.Load(high_at=1), passthrough=ValueError)
    primary.result = ValueError()
    await style.refusal(rag, ValueError)
    primary.result = fallback.result = None
    await style.refusal(rag)
    assert rag.status().level == "normal"
