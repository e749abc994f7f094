import asyncio
import threading

import pytest

import breakerboard as bb
from breakerboard.testing import force_path
from tests.sdk.harness import causes, scenario, until

ONE_PROBE = bb.BreakerSettings(failure_threshold=1, half_open_max_calls=1)


class Script:
    """A path that plays its steps: text is a chunk, a number passes time, an event blocks, an exception is raised."""

    def __init__(self, style, *steps):
        self.style, self.steps = style, steps
        self.played = self.closed = 0

    async def play(self, request):
        try:
            for step in self.steps:
                self.played += 1
                if isinstance(step, Exception):
                    raise step
                if isinstance(step, threading.Event):
                    await self.style.wait(step)
                elif isinstance(step, float):
                    self.style.clock.advance(step)
                else:
                    yield step
        finally:
            self.closed += 1


def streaming(style, *steps, **options):
    first, second = Script(style, *steps), Script(style, "x", "y")
    return style.service(style.path("primary", first.play, **options), style.path("fallback", second.play)), first


@scenario
async def test_the_deadline_is_on_the_first_chunk_and_not_on_the_whole(style):
    rag, _ = streaming(style, 0.5, "a", 0.5, "b", 0.5, "c")
    stream = style.stream(rag)
    assert await style.read(stream) == ["a", "b", "c"]
    assert (stream.path, stream.degraded, stream.first_chunk_ms) == ("primary", False, 500)
    assert stream.attempts == (bb.Attempt("primary", 1500, first_chunk_ms=500),)


@pytest.mark.parametrize(
    ("steps", "cause"),
    [(["header", OSError()], "error"), (["header", 0.9, "text"], "deadline"), (["header"], "empty"), ([], "empty")],
)
@scenario
async def test_a_stream_that_fails_before_its_commit_falls_back_and_its_header_is_never_seen(style, steps, cause):
    rag, script = streaming(style, *steps)
    stream = style.stream(rag, commit_on=lambda chunk: chunk != "header")
    assert (await style.read(stream), causes(stream), stream.degraded) == (["x", "y"], [cause, None], True)
    await until(lambda: script.closed)


@scenario
async def test_held_chunks_come_first_once_the_path_commits(style):
    rag, _ = streaming(style, "header", "sources", "text", "header", commit_on=lambda chunk: chunk == "text")
    assert await style.read(style.stream(rag)) == ["header", "sources", "text", "header"]


@scenario
async def test_a_stream_of_blank_chunks_is_empty(style):
    rag, _ = streaming(style, "", " ")
    assert await style.read(style.stream(rag)) == ["x", "y"]


@scenario
async def test_an_error_after_the_commit_is_raised_and_counted_and_nothing_is_spliced(style):
    rag, _ = streaming(style, "a", error := ConnectionError(), retry=bb.Retry())
    for _ in range(5):
        stream, chunks = style.stream(rag), []
        with pytest.raises(bb.StreamBroken) as raised:
            await style.read(stream, chunks)
        assert (chunks, causes(raised.value), raised.value.__cause__) == (["a"], ["error"], error)
        assert await style.next(stream) is None
    assert rag.status().breakers["primary"] == "open"


@scenario
async def test_a_stall_breaks_the_stream_and_a_slow_consumer_does_not(style):
    rag, script = streaming(style, "a", "b", style.gate(), "c", stall_ms=100)
    stream = style.stream(rag)
    assert await style.next(stream) == "a"
    style.clock.advance(60)
    assert await style.next(stream) == "b"
    stalled = asyncio.create_task(style.next(stream))
    await until(lambda: script.played == 3)
    style.clock.advance(0.1)
    with pytest.raises(bb.StreamBroken, match="primary: deadline"):
        await stalled


@pytest.mark.parametrize("manner", ["closes it", "drops it"])
@scenario
async def test_a_consumer_that_stops_early_frees_its_slot_and_closes_the_source(style, manner):
    rag, script = streaming(style, OSError(), breaker=ONE_PROBE)
    await style.read(style.stream(rag))
    style.clock.advance(30)
    script.steps, script.played = "abcdef", 0
    probe = style.stream(rag)
    assert await style.next(probe) == "a"
    assert await style.read(style.stream(rag)) == ["x", "y"]
    probe.close() if manner == "closes it" else (probe := None)
    await until(lambda: script.closed == 2)
    assert (script.played, rag.status().breakers["primary"], rag._instance._shedder.in_flight) == (1, "closed", set())


@scenario
async def test_a_probe_that_is_held_and_never_read_loses_its_slot_in_time(style):
    rag, script = streaming(style, OSError(), breaker=ONE_PROBE)
    await style.read(style.stream(rag))
    style.clock.advance(30)
    script.steps = "ab"
    await style.next(held := style.stream(rag))
    style.clock.advance(31)
    assert await style.read(style.stream(rag)) == ["a", "b"]
    held.close()


@scenario
async def test_one_thread_or_task_runs_the_whole_source_and_knows_its_time_left(style):
    async def source(request):
        for _ in range(3):
            yield (asyncio.current_task() if style.is_async else threading.get_ident()), bb.time_left_s()

    chunks = await style.read(style.stream(style.service(style.path("primary", source, 500, stall_ms=250))))
    assert (len({runner for runner, _ in chunks}), [left for _, left in chunks]) == (1, [0.5, 0.25, 0.25])


async def async_generator(request):
    yield "a"
    yield "b"


async def gives_async_iterator(request):
    return async_generator(request)


async def gives_iterator(request):
    return iter("ab")


@pytest.mark.parametrize(
    "function", [async_generator, gives_async_iterator, gives_iterator, iter, list, lambda _: async_generator(_), str]
)
@scenario
async def test_any_kind_of_source_streams_either_way(style, function):
    rag = style.service(bb.Path("primary", function, deadline_ms=800))
    assert await style.read(style.stream(rag, "ab")) == (["ab"] if function is str else ["a", "b"])


@scenario
async def test_only_a_stream_that_was_read_to_its_end_is_cached(style):
    cache = bb.Path("cache", bb.Cache(scope="everyone"), deadline_ms=100)
    rag = style.service(style.path("primary", Script(style, "a", "b").play), cache)
    await style.next(partial := style.stream(rag, "partly read"))
    partial.close()
    await style.read(style.stream(rag, "wholly read"))
    with force_path(rag, "cache"):
        assert await style.read(style.stream(rag, "wholly read")) == ["a", "b"]
        with pytest.raises(bb.NoAnswer):
            await style.read(style.stream(rag, "partly read"))


def test_entering_a_stream_runs_the_chain_so_a_refusal_comes_before_any_chunk():
    rag = bb.Service("rag", [bb.Path("primary", iter, deadline_ms=30_000)])

    async def main():
        async with rag.astream("ab") as stream:
            assert (stream.path, [chunk async for chunk in stream]) == ("primary", ["a", "b"])
        with pytest.raises(bb.NoAnswer):
            await rag.astream("").open()

    asyncio.run(main())
    with rag.stream("ab") as stream:
        assert (stream.path, list(stream)) == ("primary", ["a", "b"])
    with pytest.raises(bb.NoAnswer):
        rag.stream("").open()
