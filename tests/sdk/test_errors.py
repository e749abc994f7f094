"""The exceptions that the real clients raise against a local provider."""

import ssl

import anthropic
import httpx
import openai
import pytest
import requests

import breakerboard as bb
from breakerboard._errors import exceeds_context, label
from breakerboard.testing import FakeClock
from tests.sdk.harness import causes
from tests.sdk.mock_provider import cuts_stream, fails_in_stream, hangs, hangs_up, refuses, replies

CHAT = {"model": "large", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 10}
NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Loading the certificates would take most of each test's time.


def by_httpx(url, timeout_s=30):
    return httpx.post(f"{url}/chat/completions", json=CHAT, timeout=timeout_s, verify=NO_TLS).raise_for_status()


def by_requests(url, timeout_s=30, **options):
    response = requests.post(f"{url}/chat/completions", json=CHAT | options, timeout=timeout_s)
    response.raise_for_status()
    return response


def by_openai(url, timeout_s=30, **options):
    http = openai.DefaultHttpxClient(verify=NO_TLS)
    with openai.OpenAI(base_url=url, api_key="k", max_retries=0, timeout=timeout_s, http_client=http) as client:
        return list(client.chat.completions.create(**CHAT, **options))


def by_anthropic(url, timeout_s=30, **options):
    http = anthropic.DefaultHttpxClient(verify=NO_TLS)
    with anthropic.Anthropic(base_url=url, api_key="k", max_retries=0, timeout=timeout_s, http_client=http) as client:
        return list(client.messages.create(**CHAT, **options))


each_client = pytest.mark.parametrize("ask", [by_httpx, by_requests, by_openai, by_anthropic])


def raised(ask, provider, act, **options):
    provider.script["large"] = [act]
    with pytest.raises((httpx.HTTPError, requests.RequestException, openai.APIError, anthropic.APIError)) as caught:
        ask(provider.url, **options)
    return caught.value


@each_client
def test_each_status_is_told_apart(ask, provider):
    statuses = (400, 401, 403, 404, 408, 409, 413, 422, 429, 500, 501, 502, 503, 504, 520, 524, 529)
    errors = {status: raised(ask, provider, refuses(status)) for status in statuses}
    transient = [status for status in statuses if bb.is_transient(errors[status])]
    assert transient == [408, 409, 429, 500, 502, 503, 504, 520, 524, 529]
    assert [status for status in statuses if bb.is_caller_error(errors[status])] == [400, 413, 422]


@each_client
def test_a_timeout_and_a_lost_connection_are_transient_and_a_used_up_quota_is_not(ask, provider):
    assert bb.is_transient(raised(ask, provider, hangs_up))
    assert not bb.is_transient(raised(ask, provider, refuses(429, code="insufficient_quota")))
    assert bb.is_transient(raised(ask, provider, hangs, timeout_s=0.05))


def test_a_body_that_requests_finds_cut_short_is_transient(provider):
    assert bb.is_transient(raised(by_requests, provider, cuts_stream("Hello"), stream=True))


@each_client
def test_the_provider_has_the_last_word_on_a_retry(ask, provider):
    assert not bb.is_transient(raised(ask, provider, refuses(503, {"X-Should-Retry": "false"})))
    passing = raised(ask, provider, refuses(400, {"X-Should-Retry": "true"}))
    assert (bb.is_transient(passing), bb.is_caller_error(passing)) == (True, False)


@pytest.mark.parametrize("ask", [by_openai, by_anthropic])
def test_a_fault_inside_a_stream_is_judged_by_its_code(ask, provider):
    def fault(kind, **fields):
        return raised(ask, provider, fails_in_stream(kind, **fields), stream=True)

    for kind in ("server_error", "overloaded_error", "timeout_error"):
        assert bb.is_transient(fault(kind)), kind
    for code in ("server_is_overloaded", 503, "503", 429):
        assert bb.is_transient(fault(None, code=code)), code
    for code in (None, 400, 401, 1301, "insufficient_quota"):
        assert not bb.is_transient(fault("invalid_request_error", code=code)), code
    assert label(fault(None, code=503)).endswith("Error 503")
    too_long = fault("invalid_request_error", code="context_length_exceeded")
    assert (exceeds_context(too_long), bb.is_caller_error(too_long)) == (True, True)


BAD_GEMINI_KEY = {"code": 400, "status": "INVALID_ARGUMENT", "details": [{"reason": "API_KEY_INVALID"}]}
NOT_THE_CALLERS = [
    {"error": {"type": "invalid_request_error", "message": "Your credit balance is too low to access the API."}},
    {"error": {"type": "invalid_request_error", "message": "You have reached your specified API usage limits."}},
    {"error": {"type": "invalid_request_error", "message": "This organization has been disabled."}},
    {"error": {"code": "billing_hard_limit_reached"}},
    {"error": {"type": "budget_exceeded", "code": "400"}},
    {"error": {"message": "Invalid model name passed in model=large.", "code": "400"}},
    {"error": {"code": "model_decommissioned"}},
    {"error": BAD_GEMINI_KEY},
    [{"error": BAD_GEMINI_KEY}],
    {"error": {"code": 400, "status": "FAILED_PRECONDITION"}},
    {"code": "Client specified an invalid argument", "error": "Incorrect API key provided: xa***"},
]
TOO_LONG = [
    {"error": {"code": "context_length_exceeded"}},
    {"error": {"type": "exceed_context_size_error", "code": 400}},
    {"object": "error", "message": "This model's maximum context length is 4096 tokens.", "code": 400},
    {"error": "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096."},
    *(
        {"error": {"type": "invalid_request_error", "message": message}}
        for message in (
            "prompt is too long: 213462 tokens > 200000 maximum",
            "input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000",
            "Your input exceeds the context window of this model.",
            "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575).",
            "The decoder prompt (length 5000) is longer than the maximum model length of 4096.",
            "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
            "This model's maximum prompt length is 131072 but the request contains 537812 tokens.",
            "Please reduce the length of the messages or completion.",
            "litellm.ContextWindowExceededError: the request was refused",
        )
    ),
]
MALFORMED = [
    {"error": {"message": "messages: at least one message is required"}},
    {"error": {"code": "string_above_max_length", "message": "Invalid 'user': string too long."}},
    {"detail": [{"msg": "Field required", "input": "My credit balance is too low, and my prompt is too long"}]},
]


def verdicts(error):
    return bb.is_transient(error), bb.is_caller_error(error), exceeds_context(error)


@each_client
@pytest.mark.parametrize(
    ("bodies", "expected"),
    [(NOT_THE_CALLERS, (False, False, False)), (TOO_LONG, (False, True, True)), (MALFORMED, (False, True, False))],
    ids=["the account's", "too long", "malformed"],
)
def test_a_400_is_judged_by_what_it_says(ask, bodies, expected, provider):
    for body in bodies:
        assert verdicts(raised(ask, provider, replies(400, body))) == expected, body


def test_a_400_for_no_credit_falls_back_and_trips_the_breaker(provider):
    provider.script["large"] = [replies(400, NOT_THE_CALLERS[0])] * 5
    paths = [bb.Path("large", by_anthropic, deadline_ms=60_000), bb.Path("small", str, deadline_ms=60_000)]
    llm = bb.Service("llm", paths, passthrough=bb.is_caller_error)
    assert [causes(llm.call(provider.url)) for _ in range(6)] == [["error", None]] * 5 + [["breaker_open", None]]


def test_geminis_limit_for_a_minute_is_retried_when_its_body_says(provider):
    message = "You exceeded your current quota, please check your plan and billing details."
    provider.script["large"] = [refuses(429, message=message, details=[{"retryDelay": "34s"}])]
    llm = bb.Service("llm", [bb.Path("large", by_httpx, deadline_ms=60_000, retry=bb.Retry())], clock=FakeClock())
    assert llm.call(provider.url).latency_ms == 34_000


@each_client
def test_a_429_is_retried_when_the_provider_says_and_recorded_without_its_text(ask, provider):
    provider.script["large"] = [refuses(429, {"Retry-After": "7"})]
    llm = bb.Service("llm", [bb.Path("large", ask, deadline_ms=60_000, retry=bb.Retry())], clock=FakeClock())
    (attempt,) = llm.call(provider.url).attempts
    name = {by_httpx: "HTTPStatusError", by_requests: "HTTPError"}.get(ask, "RateLimitError")
    assert attempt.retries == (f"{name} 429",)
    assert (attempt.cause, attempt.latency_ms) == (None, 7000)


def test_an_exception_whose_fields_raise_or_hold_nonsense_is_just_an_error():
    class Odd(Exception):
        status, body = "teapot", 7
        response = property(lambda self: 1 / 0)

    assert (verdicts(Odd()), label(Odd())) == ((False, False, False), "Odd")


def test_the_text_of_the_apps_own_exception_is_not_read():
    assert verdicts(ValueError("the prompt is too long")) == (False, False, False)
