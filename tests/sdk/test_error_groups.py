"""An exception group, as a TaskGroup raises, is judged by what it holds."""

import asyncio

import httpx
import pytest

import breakerboard as bb
from breakerboard._errors import exceeds_context, label
from tests.sdk.harness import causes, scenario


def refusal(status, headers=None, **error):
    request = httpx.Request("POST", "http://127.0.0.1/")
    response = httpx.Response(status, headers=headers, json={"error": error}, request=request)
    return httpx.HTTPStatusError("refused", request=request, response=response)


def group(*errors):
    return ExceptionGroup("secret detail", errors)


def test_a_verdict_must_be_true_of_all_that_it_holds():
    lost, bad, too_long = ConnectionError(), refusal(400), refusal(400, code="context_length_exceeded")
    groups = [group(lost, group(refusal(503))), group(group(too_long)), group(bad, too_long), group(lost, bad)]
    assert [bb.is_transient(each) for each in groups] == [True, False, False, False]
    assert [bb.is_caller_error(each) for each in groups] == [False, True, True, False]
    assert [exceeds_context(each) for each in groups] == [False, True, False, False]


def test_it_is_recorded_under_the_names_of_what_it_holds():
    assert label(group(refusal(429), group(refusal(429)))) == "HTTPStatusError 429"
    assert label(group(refusal(503), ConnectionError())) == "ConnectionError, HTTPStatusError 503"
    assert len(label(group(*map(refusal, range(400, 500))))) == 200


@pytest.mark.parametrize("on", [bb.is_transient, ConnectionError, lambda error: error.errno == 104])
def test_a_task_groups_lost_connection_is_retried(on):
    errors = [ConnectionError(104, "reset")]

    async def fetch():
        if errors:
            raise errors.pop()

    async def gather(request):
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(fetch())
        return "answer"

    rag = bb.Service("rag", [bb.Path("primary", gather, deadline_ms=60_000, retry=bb.Retry(base_s=0, on=on))])
    assert rag.call("question").attempts[0].retries == ("ConnectionError",)


@scenario
async def test_the_longest_wait_that_it_holds_is_kept_to(style):
    rag, primary, _ = style.pair({"deadline_ms": 60_000, "retry": bb.Retry(max_retries=1)})
    primary.result = group(refusal(429, {"Retry-After": "3"}), ConnectionError(), refusal(429, {"Retry-After": "7"}))
    assert (await style.call(rag)).attempts[0].latency_ms == 7000


@pytest.mark.parametrize("passthrough", [bb.is_caller_error, httpx.HTTPStatusError])
@scenario
async def test_it_is_passed_through_only_if_all_of_it_is_the_callers(style, passthrough):
    rag, primary, _ = style.pair(passthrough=passthrough)
    primary.result = group(group(refusal(400)))
    assert await style.refusal(rag, ExceptionGroup) is primary.result
    primary.result = group(refusal(400), ConnectionError())
    assert causes(await style.call(rag)) == ["error", None]


@scenario
async def test_the_groups_own_type_can_still_be_named(style):
    rag, primary, _ = style.pair(passthrough=ExceptionGroup)
    primary.result = group(ConnectionError())
    assert await style.refusal(rag, ExceptionGroup) is primary.result


@scenario
async def test_a_stage_that_was_refused_inside_a_group_keeps_its_cause(style):
    rag, primary, _ = style.pair()
    primary.result = group(bb.StageUnavailable("reranker", "breaker_open"))
    assert causes(await style.call(rag)) == ["breaker_open", None]
