"""OpenAI's own clients, a gateway, a provider that misbehaves, and a Breakerboard server."""

import base64
import struct
import uuid

import pytest

from tests.gateway import official_clients
from tests.gateway.running import CLIENTS, KEYS, MESSAGES, AwaitsHangUp, Gateway, Held, asked, embeds, model, replies
from tests.sdk.live.operating import records, rollout
from tests.sdk.mock_provider import cuts_stream, fails_in_stream, hangs_up, no_body, refuses, says
from tests.support.waiting import eventually

LANGUAGES = ("python", "node")
ENV = f"gateway-{uuid.uuid4().hex[:8]}"
PATIENT = "breaker = { failure_threshold = 100 }"
MODELS = {
    "counts": {"primary": f"retry = {{ max_retries = 1, base_s = 0.01 }}\n{PATIENT}"},
    "control": {},
    "errors": {"top": "limits = { key_tokens_per_hour = 100000 }"},
    "tools": {},
    "hedged": {"primary": 'hedge_after_ms = 50\nhedge = "race"'},
    "vectors": {"top": 'kind = "embeddings"', "primary": 'vector_space = "e"', "fallback": 'vector_space = "e"'},
}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, provider, server):
    models = [model(f"{name}-{each}", provider, **more) for name, more in MODELS.items() for each in LANGUAGES]
    config = CLIENTS + "".join(models) + model("priced", provider) + model("trial", provider)
    with Gateway(tmp_path_factory.mktemp("gw"), config, BREAKERBOARD_URL=server.url, BREAKERBOARD_ENV=ENV) as running:
        yield running


@pytest.fixture(scope="module", params=LANGUAGES)
def language(request):
    return request.param


@pytest.fixture(scope="module")
def call(language, gateway):
    with getattr(official_clients, language)(f"{gateway.url}/v1", KEYS["web"]) as call:
        yield call


@pytest.fixture
def chat(call):
    return lambda name, **more: call("chat", {"model": name, "messages": MESSAGES} | more)


def change(server, name, **ask):
    service = f"{name}@{ENV}"
    eventually(lambda: server.get(service, "instances"))
    version = server.change(service, **ask)["version"]
    eventually(lambda: rollout(server, service, version) == (1, 1, {}))


def stored(server, name, count):
    eventually(lambda: len(records(server, f"{name}@{ENV}")) >= count)
    return records(server, f"{name}@{ENV}")


def test_each_kind_of_trouble_falls_back_and_is_counted_exactly(chat, language, provider, server):
    name = f"counts-{language}"
    big, small = f"Hello from {name}-big", f"Hello from {name}-small"
    busy = refuses(429, {"Retry-After": "0"})
    story = [
        ([], {}, big),
        ([], {"stream": True}, big),
        ([busy], {}, big),
        ([busy, busy], {"stream": True}, small),
        ([refuses(500), hangs_up], {}, small),
        ([refuses(401)], {}, small),
        ([no_body], {}, small),
        ([says("")], {"stream": True}, small),
        ([cuts_stream(""), cuts_stream("", cleanly=True)], {"stream": True}, small),
        ([fails_in_stream("overloaded_error")], {"stream": True}, big),
    ]
    ids = []
    for script, options, text in story:
        provider.script[f"{name}-big"] += script
        seen = chat(name, **options, headers={"x-breakerboard-labels": "tenant=acme,route=search"})
        ids.append(seen.pop("id"))
        assert seen == {"text": text, "path": "primary" if text == big else "fallback"}
    provider.script[f"{name}-big"].append(cuts_stream("Half an"))
    broken = chat(name, stream=True)
    assert (broken["text"], broken["error"]) == ("Half an", ["APIError", "stream_broken"])

    assert {each["id"] for each in stored(server, name, 11)} == {*ids, broken["id"]}
    assert (asked(provider, name).count("big"), asked(provider, name).count("small")) == (16, 6)
    summary = server.get(f"{name}@{ENV}", "summary", by="tenant")
    assert (summary["requests"], summary["failed"]) == (11, 1)
    assert {path: each["answered"] for path, each in summary["paths"].items()} == {"primary": 4, "fallback": 6}
    assert summary["paths"]["primary"]["causes"] == {"error": 5, "empty": 2}
    assert {value: each["requests"] for value, each in summary["groups"].items()} == {"acme": 10, "(none)": 1}
    # The empty stream was billed too.
    breakdown = server.get(f"{name}@{ENV}", "breakdown", where="tenant:acme")
    assert (breakdown["retries"], breakdown["tokens"]) == (5, 11 * 42)


def test_a_forced_breaker_and_a_new_deadline_are_obeyed(chat, language, provider, server):
    name = f"control-{language}"
    change(server, name, kind="breaker", breaker="primary", state="open")
    assert [chat(name, stream=stream)["path"] for stream in (False, True)] == ["fallback", "fallback"]
    assert asked(provider, name) == ["small", "small"]
    change(server, name, kind="breaker", breaker="primary", state="auto")
    assert chat(name)["path"] == "primary"

    change(server, name, kind="deadline", path="primary", deadline_ms=200)
    for stream in (False, True):
        provider.script[f"{name}-big"] = [AwaitsHangUp()]
        assert chat(name, stream=stream)["text"] == f"Hello from {name}-small"
    assert len(stored(server, name, 5)) == 5
    causes = server.get(f"{name}@{ENV}", "summary")["paths"]["primary"]["causes"]
    assert causes == {"forced_open": 2, "deadline": 2}


def test_a_hedge_answers_and_the_slow_call_is_cancelled(chat, language, provider, server):
    name = f"hedged-{language}"
    for stream in (False, True):
        slow = AwaitsHangUp("" if stream else None)
        provider.script[f"{name}-big"].append(slow)
        provider.script[f"{name}-small"].append(Held(says("Sooner"), until=slow.reached))
        assert chat(name, stream=stream)["text"] == "Sooner"
        assert slow.hung_up.wait(30)
    attempts = [(each["earlier_attempts"][0]["cause"], each["path"]) for each in stored(server, name, 2)]
    assert attempts == [("cancelled", "fallback")] * 2


def test_errors_are_raised_as_the_clients_own_exceptions(chat, language, provider):
    name = f"errors-{language}"
    provider.script[f"{name}-big"] = [refuses(400, code="invalid_value"), refuses(500)]
    provider.script[f"{name}-small"] = [refuses(500)]
    assert chat(name, stream=True) == {"error": ["BadRequestError", "invalid_value"]}
    assert chat(name) == {"error": ["InternalServerError", "no_answer"]}
    assert chat("nothing") == {"error": ["NotFoundError", "model_not_found"]}
    assert chat(name, headers={"Authorization": "Bearer no"}) == {"error": ["AuthenticationError", "invalid_api_key"]}
    costly = {"choices": [{"message": {"content": "Hi"}}], "usage": {"prompt_tokens": 99_000, "completion_tokens": 1}}
    provider.script[f"{name}-big"].append(replies(costly))
    assert chat(name)["text"] == "Hi"
    assert chat(name, max_tokens=50_000) == {"error": ["RateLimitError", "rate_limit_exceeded"]}


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_call_with_no_text_is_an_answer(chat, language, provider, stream):
    tool_call = {"index": 0, "id": "t-1", "type": "function", "function": {"name": "look_up", "arguments": "{}"}}
    provider.script[f"tools-{language}-big"].append(says(None, tool_calls=[tool_call]))
    seen = chat(f"tools-{language}", stream=stream)
    assert (seen["path"], seen["tool"]) == ("primary", "look_up")


def test_embeddings_fall_back_within_their_vector_space_and_models_are_listed(call, language, provider, server):
    name = f"vectors-{language}"
    provider.script[f"{name}-big"].append(refuses(503))
    provider.script[f"{name}-small"].append(embeds(base64.b64encode(struct.pack("<2f", 0.5, -1)).decode()))
    assert call("embed", {"model": name, "input": "Hello"}) == {"vector": [0.5, -1]}
    assert [(each["path"], each["input_tokens"]) for each in stored(server, name, 1)] == [("fallback", 3)]
    assert name in call("models", {})["models"]


def test_cost_labels_and_the_trace_reach_the_server(gateway, provider, server):
    answer = says("Hi")
    provider.script["priced-big"] += [lambda handler, body: answer(handler, body | {"model": "gpt-4o"})] * 2
    trace = "4bf92f3577b34da6a3ce929d0e0e4736"
    headers = {
        "x-breakerboard-labels": "tenant = Caf%C3%A9%2C Inc, odd, client=batch",
        "traceparent": f"00-{trace}-00f067aa0ba902b7-01",
    }
    for stream in (False, True):
        assert gateway.chat("priced", headers, stream=stream).status_code == 200

    for record in stored(server, "priced", 2):
        assert (record["labels"], record["trace_id"]) == ({"tenant": "Café, Inc", "client": "web"}, trace)
        assert (record["model"], record["input_tokens"], record["output_tokens"]) == ("gpt-4o", 30, 12)
    cost = server.get(f"priced@{ENV}", "summary")["cost"]
    assert (cost["usd"], cost["priced_share"]) == (pytest.approx(2 * (30 * 2.5 + 12 * 10) / 1e6), 1)


def test_a_trial_splits_one_clients_requests_and_keeps_a_user_in_one_arm(gateway, server):
    change(server, "trial", kind="breaker", breaker="primary", state="open", share=0.5)

    def paths(**fields):
        return {gateway.chat("trial", **fields).headers["x-breakerboard-path"] for _ in range(40)}

    assert paths() == {"primary", "fallback"}
    assert len(paths(user="ann")) == 1
