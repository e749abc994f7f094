"""How clients and providers spell each kind of error. Codes and messages are in lower case."""

from __future__ import annotations

import re
from typing import NamedTuple

from breakerboard._error_fields import ErrorFields


class Words(NamedTuple):
    """An error is of this kind if it has one of the class names or codes, or its message has one of the phrases."""

    types: frozenset[str]
    codes: frozenset[str]
    phrases: tuple[str, ...] = ()

    def name(self, fields: ErrorFields) -> bool:
        return bool(self.types & fields.types or self.codes & fields.codes)

    def match(self, fields: ErrorFields) -> bool:
        return self.name(fields) or any(re.search(phrase, fields.message) for phrase in self.phrases)


# For an error that has no status of its own: a lost connection, a timeout, or a fault inside a stream.
PASSING_FAULT = Words(
    types=frozenset(
        {"ConnectionError", "TimeoutError"}  # Python, and the classes of the same names in other libraries
        | {"TimeoutException", "NetworkError", "RemoteProtocolError"}  # httpx
        | {"APIConnectionError", "RetryableError"}  # OpenAI, Anthropic
        | {"Timeout", "ChunkedEncodingError"}  # requests
        | {"ClientConnectionError", "ClientPayloadError"}  # aiohttp
        | {"HTTPClientError", "IncompleteReadError"}  # botocore
        | {"ServiceRequestError", "ServiceResponseError"}  # Azure
        | {"ModelConnectionError", "ModelTimeoutError", "ModelRateLimitError", "ModelAPIError"}  # LangChain
        | {"IncompleteStreamError"}
    ),
    codes=frozenset(
        {"overloaded_error", "rate_limit_error", "api_error", "timeout_error"}  # Anthropic
        | {"server_error", "rate_limit_exceeded", "server_is_overloaded", "slow_down"}  # OpenAI
        | {"service_unavailable_error"}
        | {"unavailable", "resource_exhausted", "deadline_exceeded", "internal"}  # Google
        | {"internalserverexception", "serviceunavailableexception", "modeltimeoutexception"}  # Bedrock
        | {"modelnotreadyexception"}
    ),
)

# AWS sends these with any status, often 400.
AWS_RETRIES = Words(
    types=frozenset(),
    codes=frozenset(
        {"throttling", "throttlingexception", "throttledexception", "requestthrottled", "requestthrottledexception"}
        | {"toomanyrequestsexception", "provisionedthroughputexceededexception", "requestlimitexceeded"}
        | {"limitexceededexception", "slowdown", "requesttimeout", "requesttimeoutexception"}
        | {"modelstreamerrorexception"}
    ),
)

# Gemini says "you exceeded your current quota" of a limit for each minute too, so that phrase is not here.
OUT_OF_CREDIT = Words(
    types=frozenset({"BudgetExceededError", "PaymentRequiredError"}),
    codes=frozenset(
        {"insufficient_quota", "billing_hard_limit_reached", "billing_not_active"}  # OpenAI
        | {"billing_error", "budget_exceeded"}  # Anthropic, LiteLLM
        | {"billing_disabled", "servicequotaexceededexception", "arrearage"}  # Google, Bedrock, Alibaba
    ),
    phrases=(
        "credit balance is too low|reached your specified [a-z ]*usage limits",  # Anthropic
        "billing hard limit",  # OpenAI
        "budget has been exceeded|exceededbudget",  # LiteLLM
        "insufficient[ _](balance|credit|funds)",
    ),
)

# What other providers answer with 401, 403 or 404.
NO_ACCESS = Words(
    types=frozenset({"LiteLLMUnknownProvider"}),
    codes=frozenset(
        {"api_key_invalid", "api_key_expired", "failed_precondition"}  # Google: the last is for a region or a plan
        | {"invalid_api_key", "account_deactivated", "organization_restricted"}
        | {"model_not_found", "model_decommissioned", "invalid_model", "unknown_model"}
        | {"unrecognizedclientexception", "expiredtokenexception", "accessdeniedexception"}  # AWS
    ),
    phrases=(
        "api key (not valid|expired)|api_key_invalid|(incorrect|invalid) api key",  # Gemini, xAI
        "location is not supported",  # Gemini
        "organization has been disabled",  # Anthropic
        "model identifier is invalid|on-demand throughput isn.t supported",  # Bedrock
        "invalid model name|no healthy deployments|llm provider not provided",  # LiteLLM
        "not a valid model id",  # OpenRouter
    ),
)

TOO_LONG = Words(
    types=frozenset({"ContextWindowExceededError", "ContextOverflowError"}),  # LiteLLM, LangChain
    codes=frozenset({"context_length_exceeded", "exceed_context_size_error", "model_max_prompt_tokens_exceeded"}),
    phrases=(
        "maximum (context|prompt|input|model) length",  # OpenAI, vLLM, Mistral, xAI
        "(exceeds?|longer than|greater than) [a-z' ]{0,30}context (length|window|size|limit)",  # llama.cpp, SGLang
        "context[ _]?(length|window)[ _]?exceed",  # a proxy that passes on only the text
        r"(prompt|input) (is )?too long|too many (input|total text) (tokens|bytes)",  # Anthropic, Bedrock
        r"input token count\b.{0,40}(exceeds|but model only supports)",  # Gemini
        "input tokens exceed|context length is only",  # OpenAI, vLLM
        "'max_(completion_)?tokens' is too large: [0-9]+. this model",  # vLLM
        "reduce the length of the messages|request too large for model",  # Groq, Cerebras
        r"`inputs` (tokens \+ `max_new_tokens` must be|must have less than)",  # TGI, Together
        "too many tokens: |exceeded model token limit",  # Cohere, Moonshot
    ),
)
