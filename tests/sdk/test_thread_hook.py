"""The app's hook around its code in the SDK's threads."""

import asyncio
import threading
from contextlib import asynccontextmanager, contextmanager, suppress

import pytest

import breakerboard as bb
from tests.sdk.harness import causes, wait_for

FALLBACK = bb.Path("fallback", lambda request: "second", deadline_ms=60_000)


@pytest.fixture(autouse=True)
def unhooked():
    yield
    bb.around_thread_work(None)


@pytest.fixture
def inside():
    """The threads that are inside the hook now."""
    threads = set()

    @bb.around_thread_work
    @contextmanager
    def hook():
        threads.add(threading.current_thread())
        try:
            yield
        finally:
            threads.remove(threading.current_thread())

    return threads


def test_it_surrounds_each_kind_of_work_in_that_works_thread(inside, mock):
    seen = {}

    def work(name, result):
        def run(*_):
            seen[name] = threading.current_thread() in inside
            return result

        return run

    stage = bb.Stage("llm", deadline_ms=60_000)
    paths = [
        bb.Path(
            "primary", lambda r: work("path", 1)() and stage.call(work("stage", "a")), deadline_ms=60_000, score_rate=1
        ),
        bb.Path("fallback", work("shadow", "b"), deadline_ms=60_000, shadow_rate=1, when=work("when", True)),
        bb.Path("cache", bb.Cache(scope="everyone", embed=work("embed", [1.0])), deadline_ms=60_000),
    ]
    checks = [bb.Check("db", work("check", True))]
    with bb.Service("rag", paths, url=mock.url, scorer=work("scorer", None), checks=checks) as rag:
        rag.call("question")
        wait_for(lambda: len(seen) == 7 and not inside)
    assert seen == dict.fromkeys(["path", "stage", "shadow", "when", "embed", "check", "scorer"], True)


def test_it_has_been_left_by_the_time_acall_answers(inside):
    rag = bb.Service("rag", [bb.Path("primary", lambda request: len(inside), deadline_ms=60_000)])
    assert (asyncio.run(rag.acall("question")).value, inside) == (1, set())


@pytest.mark.parametrize("from_async_def", [False, True])
def test_it_surrounds_each_read_of_a_stream(inside, from_async_def):
    def chunks(request):
        for _ in range(3):
            yield threading.current_thread() in inside

    async def gives_chunks(request):
        return chunks(request)

    llm = bb.Service("llm", [bb.Path("primary", gives_chunks if from_async_def else chunks, deadline_ms=60_000)])
    assert (list(llm.stream("Hi")), inside) == ([True] * 3, set())


def test_a_call_that_was_cut_off_leaves_it_when_it_returns(inside):
    gate, clock = threading.Event(), bb.testing.FakeClock()
    hangs = bb.Path("primary", lambda request: clock.advance(1) or gate.wait(30), deadline_ms=800)
    assert causes(bb.Service("rag", [hangs, FALLBACK], clock=clock).call("question")) == ["deadline", None]
    assert len(inside) == 1
    gate.set()
    assert wait_for(lambda: not inside)


@pytest.mark.parametrize(
    ("hook", "error"), [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: suppress(ValueError), "RuntimeError")]
)
def test_a_hook_that_raises_or_hides_an_error_fails_the_attempt(hook, error):
    async def fallback(request):
        return "second"

    bb.around_thread_work(hook)
    rag = bb.Service(
        "rag", [bb.Path("primary", int, deadline_ms=60_000), bb.Path("other", fallback, deadline_ms=60_000)]
    )
    assert [attempt.error for attempt in rag.call("question").attempts] == [error, None]


def test_a_hook_of_the_wrong_kind_is_refused_with_the_fix():
    def bare():
        yield

    @asynccontextmanager
    async def for_a_loop():
        yield

    for wrong, fix in [
        (bare, "put @contextmanager"),
        (for_a_loop, "plain `def`"),
        (contextmanager(bare)(), "without calling"),
    ]:
        with pytest.raises(TypeError, match=fix):
            bb.around_thread_work(wrong)
