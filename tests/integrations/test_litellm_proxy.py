"""The real LiteLLM proxy, with the one line in its config, and OpenAI's client in front of it."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest

from tests.integrations.litellm_support import (
    ANSWER_USD,
    PRICES,
    completes_text,
    embeds,
    responds,
    sends_only_headers,
    speaks_anthropic,
    story,
)
from tests.sdk.live.operating import records, rollout
from tests.sdk.mock_provider import MockProvider, cuts_stream, hangs, refuses, says
from tests.support.outside.litellm import CALLBACK, LiteLLMProxy, deployment
from tests.support.waiting import eventually

GROUPS = [
    "counted",
    "steered",
    "cooled",
    "shared",
    "left",
    "embedder",
    "responder",
    "completer",
    "gemini",
    "translated",
    "late",
]
MESSAGES = [{"role": "user", "content": "a secret question"}]
ENV = uuid.uuid4().hex[:8]


@pytest.fixture(scope="module")
def provider():
    with MockProvider() as running:
        yield running


@pytest.fixture(scope="module")
def proxy(server, provider, tmp_path_factory):
    """Each test has a group of its own, which falls back to `small`."""
    folder = tmp_path_factory.mktemp("proxy")
    models = [deployment(group, provider.url, **PRICES) for group in (*GROUPS, "small")]
    models[GROUPS.index("cooled")]["model_info"] = {"allowed_fails": 0, "cooldown_time": 600}
    for group in ("claude", "haiku"):
        models.append(deployment(group, provider.url.removesuffix("/v1"), **PRICES))
        models[-1]["litellm_params"]["model"] = f"anthropic/{group}"
    fallbacks = [*({group: ["small"]} for group in GROUPS), {"claude": ["haiku"]}]
    config = {
        "model_list": models,
        "router_settings": {"fallbacks": fallbacks, "num_retries": 0, "allowed_fails": 1000},
        "litellm_settings": {"callbacks": CALLBACK},
    }
    ours = {"BREAKERBOARD_URL": server.url, "BREAKERBOARD_ENV": ENV, "BREAKERBOARD_STATE_DIR": str(folder)}
    with LiteLLMProxy(folder, config, ours) as running:
        # Before any request.
        for group in (*GROUPS, "claude"):
            eventually(lambda group=group: server.get(f"{group}@{ENV}", "instances"))
        yield running


@pytest.fixture(scope="module")
def client(proxy):
    with openai.OpenAI(base_url=f"{proxy.url}/v1", api_key=proxy.key, max_retries=0) as made:
        yield made


def ask(client, model, stream=False, **options):
    reply = client.chat.completions.create(model=model, messages=MESSAGES, stream=stream, **options)
    if not stream:
        return reply.choices[0].message.content
    return "".join(choice.delta.content or "" for chunk in reply for choice in chunk.choices)


def stored(server, group, count):
    """Oldest first, once there are that many."""
    eventually(lambda: len(records(server, f"{group}@{ENV}")) >= count)
    return sorted(records(server, f"{group}@{ENV}"), key=lambda record: record["id"])


def change(server, group, **ask):
    version = server.change(f"{group}@{ENV}", **ask)["version"]
    eventually(lambda: rollout(server, f"{group}@{ENV}", version) == (1, 1, {}))


def test_each_request_is_reported_once_with_its_tries_and_its_cost(server, provider, client):
    provider.script["counted"] += [says("One"), refuses(502), says("Two"), refuses(429), cuts_stream("Half an")]
    provider.script["counted"] += [refuses(400), refuses(502)]
    provider.script["small"] += [says("Three"), refuses(400), refuses(502)]
    assert ask(client, "counted") == "One"
    assert ask(client, "counted", extra_body={"num_retries": 1}) == "Two"
    assert ask(client, "counted", stream=True) == "Three"
    with pytest.raises(openai.APIError):
        ask(client, "counted", stream=True)
    with pytest.raises(openai.BadRequestError):
        ask(client, "counted")
    with pytest.raises(openai.InternalServerError):
        ask(client, "counted")

    found = stored(server, "counted", 5)
    assert list(map(story, found)) == [
        [("counted",)],
        [("counted", "BadGatewayError 502")],
        [("counted", "error"), ("small",)],
        [("counted", "error")],
        [("counted", "error"), ("small", "error")],
    ]
    assert [record.get("cost_usd") for record in found] == [*[pytest.approx(ANSWER_USD)] * 3, None, None]
    assert "secret" not in json.dumps(found)


def test_a_forced_breaker_and_a_new_deadline_are_obeyed(server, provider, client):
    change(server, "steered", kind="breaker", breaker="steered", state="open")
    got = [ask(client, "steered", stream) for stream in (False, True)]
    assert "steered" not in provider.models_asked
    change(server, "steered", kind="breaker", breaker="steered", state="auto")
    change(server, "steered", kind="deadline", path="steered", deadline_ms=300)
    provider.script["steered"] += [hangs, hangs]
    got += [ask(client, "steered", stream) for stream in (False, True)]
    assert got == ["Hello from small"] * 4
    causes = ["forced_open", "forced_open", "deadline", "deadline"]
    assert list(map(story, stored(server, "steered", 4))) == [[("steered", cause), ("small",)] for cause in causes]


def test_a_cooldown_is_an_open_breaker_which_can_be_forced_closed(server, provider, client):
    provider.script["cooled"].append(refuses(429))
    ask(client, "cooled")
    eventually(lambda: ("cooled", "open") in [(b["name"], b["state"]) for b in server.get(f"cooled@{ENV}", "breakers")])
    ask(client, "cooled")
    change(server, "cooled", kind="breaker", breaker="cooled", state="closed")
    assert ask(client, "cooled") == "Hello from cooled"
    change(server, "cooled", kind="breaker", breaker="cooled", state="auto")
    assert [story(record)[0] for record in stored(server, "cooled", 3)] == [
        ("cooled", "error"),
        ("cooled", "breaker_open"),
        ("cooled",),
    ]


def test_clients_that_share_one_trace_id_are_each_counted(server, provider, client):
    provider.script["shared"] += [refuses(502)] * 5
    headers = {"x-litellm-trace-id": "one", "x-litellm-call-id": "one"}
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: ask(client, "shared", n % 2 == 0, extra_headers=headers), range(12)))
    assert sorted(map(story, stored(server, "shared", 12))) == [
        *[[("shared",)]] * 7,
        *[[("shared", "error"), ("small",)]] * 5,
    ]


def test_a_client_that_hangs_up_in_mid_stream_had_an_answer(server, provider, client):
    def talks_on(handler, body):
        handler.start_stream(body, "Once")
        while not provider.stopped.wait(0.05):
            handler.chunk(body, [{"index": 0, "delta": {"content": f" {uuid.uuid4()}"}, "finish_reason": None}])

    provider.script["left"].append(talks_on)
    with client.chat.completions.create(model="left", messages=MESSAGES, stream=True) as stream:
        next(stream)
    [record] = stored(server, "left", 1)
    assert (story(record), record["usage_partial"]) == ([("left",)], True)


def test_embeddings_are_reported(server, provider, client):
    provider.script["embedder"].append(embeds)
    client.embeddings.create(model="embedder", input="a secret question", encoding_format="float")
    [record] = stored(server, "embedder", 1)
    assert (story(record), record["input_tokens"], record["cost_usd"]) == ([("embedder",)], 8, pytest.approx(8e-5))


def test_the_responses_api_is_reported_and_steered(server, provider, client):
    change(server, "responder", kind="breaker", breaker="responder", state="open")
    provider.script["small"] += [responds] * 2
    client.responses.create(model="responder", input="a secret question")
    assert list(client.responses.create(model="responder", input="a secret question", stream=True))
    change(server, "responder", kind="breaker", breaker="responder", state="auto")
    assert [(story(each), each["cost_usd"]) for each in stored(server, "responder", 2)] == [
        ([("responder", "forced_open"), ("small",)], pytest.approx(ANSWER_USD))
    ] * 2


def test_a_responses_stream_that_stays_silent_is_recorded_as_past_its_deadline(server, provider, proxy):
    change(server, "late", kind="deadline", path="late", deadline_ms=300)
    provider.script["late"].append(sends_only_headers)
    post(proxy, "/v1/responses", model="late", input="a secret question", stream=True)
    assert story(stored(server, "late", 1)[0])[0] == ("late", "deadline")


def post(proxy, path, **body):
    return httpx.post(f"{proxy.url}{path}", json=body, headers={"Authorization": f"Bearer {proxy.key}"}, timeout=60)


def test_streams_of_text_completion_are_recorded_when_they_end_and_keep_to_a_deadline(server, provider, proxy):
    def ask():
        return post(proxy, "/v1/completions", model="completer", prompt="a secret question", stream=True)

    provider.script["completer"] += [completes_text, refuses(502), sends_only_headers]
    provider.script["small"].append(completes_text)
    assert "Hello" in ask().text
    assert ask().is_error
    change(server, "completer", kind="deadline", path="completer", deadline_ms=300)
    assert "Hello" in ask().text
    assert list(map(story, stored(server, "completer", 3))) == [
        [("completer",)],
        [("completer", "error")],
        [("completer", "deadline"), ("small",)],
    ]


def test_geminis_api_is_reported_with_its_cost_and_keeps_to_a_deadline(server, provider, proxy):
    def ask(method):
        contents = [{"role": "user", "parts": [{"text": "a secret question"}]}]
        return post(proxy, f"/v1beta/models/gemini:{method}", contents=contents).text

    got = [ask("generateContent"), ask("streamGenerateContent")]
    change(server, "gemini", kind="deadline", path="gemini", deadline_ms=300)
    provider.script["gemini"].append(sends_only_headers)
    assert all("Hello" in text for text in (*got, ask("streamGenerateContent")))
    found = stored(server, "gemini", 3)
    assert list(map(story, found)) == [[("gemini",)], [("gemini",)], [("gemini", "deadline"), ("small",)]]
    assert [(each["output_tokens"], each["cost_usd"]) for each in found] == [(12, pytest.approx(ANSWER_USD))] * 3


def test_a_stream_in_anthropics_format_is_not_retried_after_its_deadline(server, provider, proxy):
    change(server, "translated", kind="deadline", path="translated", deadline_ms=300)
    provider.script["translated"].append(sends_only_headers)
    provider.script["small"].append(responds)
    post(proxy, "/v1/messages", model="translated", messages=MESSAGES, max_tokens=20, stream=True, num_retries=1)
    assert list(map(story, stored(server, "translated", 1))) == [[("translated", "deadline"), ("small",)]]


def test_anthropics_api_is_reported_and_steered(server, provider, proxy):
    def ask(stream):
        body = {"model": "claude", "messages": MESSAGES, "max_tokens": 20, "stream": stream}
        return httpx.post(f"{proxy.url}/v1/messages", json=body, headers={"x-api-key": proxy.key}, timeout=60).text

    provider.script["claude"] += [speaks_anthropic(), speaks_anthropic(), speaks_anthropic(is_overloaded=True), hangs]
    provider.script["haiku"] += [speaks_anthropic()] * 2
    got = [ask(False), ask(True), ask(True)]
    change(server, "claude", kind="deadline", path="claude", deadline_ms=300)
    assert all("Hello" in text for text in (*got, ask(True)))
    found = stored(server, "claude", 4)
    assert list(map(story, found)) == [
        [("claude",)],
        [("claude",)],
        [("claude", "error"), ("haiku",)],
        [("claude", "deadline"), ("haiku",)],
    ]
    assert [record["cost_usd"] for record in found] == [pytest.approx(ANSWER_USD)] * 4
