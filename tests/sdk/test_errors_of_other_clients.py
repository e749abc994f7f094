"""The exceptions of botocore, aiohttp and LiteLLM against a local provider, and those shaped like Google's."""

import asyncio
import json
import subprocess

import aiohttp
import botocore.config
import botocore.exceptions
import botocore.session
import pytest

import breakerboard as bb
from breakerboard._errors import asked_wait_s, exceeds_context, label
from tests.sdk.mock_provider import hangs, hangs_up, refuses, replies
from tests.support.outside.litellm import litellm_environment, litellm_python

TRANSIENT, CALLERS, TOO_LONG, NEITHER = (True, False, False), (False, True, False), (False, True, True), (False,) * 3


def verdicts(error):
    return bb.is_transient(error), bb.is_caller_error(error), exceeds_context(error)


@pytest.fixture
def from_bedrock(provider):
    def from_bedrock(act, timeout_s=30):
        client = session.create_client(
            "bedrock-runtime",
            region_name="us-east-1",
            endpoint_url=provider.url,
            aws_access_key_id="fake",
            aws_secret_access_key="fake",
            config=botocore.config.Config(
                retries={"total_max_attempts": 1}, read_timeout=timeout_s, defaults_mode="standard", proxies={}
            ),
        )
        provider.script["large"] = [act]
        with pytest.raises((botocore.exceptions.ClientError, botocore.exceptions.BotoCoreError)) as caught:
            client.invoke_model(modelId="large", body=json.dumps({"model": "large"}))
        client.close()
        return caught.value

    session = botocore.session.Session()
    return from_bedrock


def aws(status, kind, message="No.", **headers):
    return replies(status, {"message": message}, {"x-amzn-ErrorType": kind, **headers})


def test_bedrocks_errors_are_told_apart(from_bedrock):
    cases = [
        (429, "ThrottlingException", "Too many tokens, please wait before trying again.", TRANSIENT),
        (400, "ThrottlingException", "Rate exceeded", TRANSIENT),
        (429, "ModelNotReadyException", "", TRANSIENT),
        (408, "ModelTimeoutException", "", TRANSIENT),
        (503, "ServiceUnavailableException", "", TRANSIENT),
        (400, "ValidationException", "Malformed input request", CALLERS),
        (400, "ValidationException", "Input is too long for requested model.", TOO_LONG),
        (400, "ValidationException", "The provided model identifier is invalid.", NEITHER),
        (400, "ServiceQuotaExceededException", "", NEITHER),
        (403, "AccessDeniedException", "", NEITHER),
    ]
    for status, kind, message, expected in cases:
        error = from_bedrock(aws(status, kind, message))
        assert (verdicts(error), label(error)) == (expected, f"{kind} {status}"), message
    assert asked_wait_s(from_bedrock(aws(429, "ThrottlingException", **{"Retry-After": "7"}))) == 7
    assert verdicts(from_bedrock(hangs_up)) == verdicts(from_bedrock(hangs, timeout_s=0.05)) == TRANSIENT


def test_a_fault_inside_bedrocks_stream_is_judged_by_its_code():
    def fault(code, message="No."):
        return botocore.exceptions.EventStreamError({"Error": {"Code": code, "Message": message}}, "ConverseStream")

    for code in ("throttling", "serviceUnavailable", "internalServer", "modelStreamError", "modelTimeout"):
        assert verdicts(fault(f"{code}Exception")) == TRANSIENT, code
    assert verdicts(fault("validationException", "Input is too long for requested model.")) == TOO_LONG
    assert not bb.is_transient(fault("validationException"))


def test_aiohttps_errors_are_told_apart(provider):
    async def ask():
        async with aiohttp.ClientSession(raise_for_status=True) as session:
            with pytest.raises(aiohttp.ClientError) as caught:
                await session.post(provider.url, json={"model": "large"})
        return caught.value

    provider.script["large"] = [refuses(429, {"Retry-After": "7"}), hangs_up, refuses(400)]
    errors = [asyncio.run(ask()) for _ in range(3)]
    assert [verdicts(error) for error in errors] == [TRANSIENT, TRANSIENT, CALLERS]
    assert asked_wait_s(errors[0]) == 7


def test_googles_errors_are_told_apart():
    class APIError(Exception):
        """As google-genai's, whose status is a word and whose `details` are the whole body."""

        def __init__(self, code, status, message="No.", details=()):
            self.code, self.status, self.message, self.response = code, status, message, None
            self.details = {"error": {"code": code, "status": status, "message": message, "details": list(details)}}

    too_long = "The input token count (9) exceeds the maximum number of tokens allowed (8)."
    assert verdicts(APIError(503, "UNAVAILABLE")) == verdicts(APIError(429, "RESOURCE_EXHAUSTED")) == TRANSIENT
    assert verdicts(APIError(400, "INVALID_ARGUMENT")) == CALLERS
    assert verdicts(APIError(400, "INVALID_ARGUMENT", too_long)) == TOO_LONG
    assert verdicts(APIError(400, "INVALID_ARGUMENT", details=[{"reason": "API_KEY_INVALID"}])) == NEITHER


WITH_LITELLM = """
import json, sys
import litellm
import breakerboard as bb
from breakerboard._errors import asked_wait_s, exceeds_context
from litellm.types.router import RouterRateLimitError

errors = []
for _ in range(int(sys.argv[2])):
    try:
        messages = [{"role": "user", "content": "Hi"}]
        litellm.completion("openai/large", messages, api_base=sys.argv[1], api_key="k", max_retries=0)
    except Exception as error:
        errors.append(error)
errors += [
    litellm.BudgetExceededError(11, 10),
    litellm.ContextWindowExceededError("No.", "large", "openai"),
    RouterRateLimitError("large", 5, False, []),
]
print(json.dumps([[bb.is_transient(e), bb.is_caller_error(e), exceeds_context(e), asked_wait_s(e)] for e in errors]))
"""


@pytest.mark.slow
def test_litellms_errors_are_told_apart_and_keep_the_providers_wait(provider):
    python = litellm_python()
    cases = [
        (refuses(429, {"Retry-After": "7"}), [*TRANSIENT, 7]),
        (refuses(503, {"Retry-After": "3"}), [*TRANSIENT, 3]),
        (refuses(429, code="insufficient_quota"), [*NEITHER, None]),
        (refuses(400, type="budget_exceeded"), [*NEITHER, None]),
        (refuses(400, code="context_length_exceeded"), [*TOO_LONG, None]),
        (refuses(400), [*CALLERS, None]),
    ]
    provider.script["large"] = [act for act, _ in cases]
    environment = litellm_environment()
    printed = subprocess.check_output([python, "-c", WITH_LITELLM, provider.url, str(len(cases))], env=environment)
    made_by_litellm = [[*NEITHER, None], [*TOO_LONG, None], [*TRANSIENT, 5]]
    assert json.loads(printed.splitlines()[-1]) == [expected for _, expected in cases] + made_by_litellm
