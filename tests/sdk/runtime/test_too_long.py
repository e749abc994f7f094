import httpx
import pytest

import breakerboard as bb
from breakerboard.testing import capture_records
from tests.sdk.harness import causes, scenario


def too_long():
    response = httpx.Response(400, json={"error": {"code": "context_length_exceeded"}})
    return httpx.HTTPStatusError("", request=httpx.Request("POST", "http://127.0.0.1"), response=response)


def chain(style, *results):
    one_fault = bb.BreakerSettings(failure_threshold=1)
    paths = (style.backend(result).path(name, breaker=one_fault) for name, result in zip("abc", results, strict=False))
    return style.service(*paths, passthrough=bb.is_caller_error)


@pytest.mark.parametrize("how", ["call", "stream"])
@scenario
async def test_a_small_fallback_is_passed_over_and_its_breaker_is_not_blamed(style, how):
    rag = chain(style, OSError(), too_long(), "third")
    outcome = await style.call(rag) if how == "call" else style.stream(rag)
    if how == "stream":
        assert await style.read(outcome) == ["third"]
    assert (causes(outcome), outcome.attempts[1].error) == (["error", "too_long", None], "HTTPStatusError 400")
    assert rag.status().breakers == {"a": "open", "b": "closed", "c": "closed"}


@scenario
async def test_a_request_that_fits_no_model_is_the_callers_mistake(style):
    rag = chain(style, first := too_long(), too_long())
    with capture_records(rag) as records:
        assert await style.refusal(rag, httpx.HTTPStatusError) is first
    assert (records, rag._instance._shedder.in_flight) == ([], set())


@scenario
async def test_a_request_that_would_have_fitted_the_primary_has_failed(style):
    rag = chain(style, OSError(), too_long())
    with capture_records(rag) as records:
        assert causes(await style.refusal(rag)) == ["error", "too_long"]
    assert len(records) == 1


@scenario
async def test_an_outage_of_the_large_model_is_counted_and_the_caller_is_still_told_to_shorten(style):
    rag = chain(style, first := too_long(), OSError())
    with capture_records(rag) as records:
        assert await style.refusal(rag, httpx.HTTPStatusError) is first
    assert [record["cause"] for record in records] == ["error"]
