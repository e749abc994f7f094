"""What goes through a gateway that has client keys and no Breakerboard server, byte by byte."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.gateway.running import (
    CACHE,
    CLIENTS,
    KEYS,
    MESSAGES,
    PROVIDER_KEY,
    AwaitsHangUp,
    Gateway,
    Held,
    as_client,
    asked,
    embeds,
    model,
    replies,
    streams,
)
from tests.sdk.mock_provider import USAGE, cuts_stream, fails_in_stream, refuses, says
from tests.support.programs import free_port

pytestmark = pytest.mark.slow

PATIENT = "breaker = { failure_threshold = 1000, window = 1000, min_calls = 1000 }"
MODELS = {
    "chat": {"primary": PATIENT, "fallback": PATIENT},
    "azure": {"primary": 'api_key_header = "api-key"\nheaders = { x-team = "search" }\nstream_usage = false'},
    "trips": {"primary": "breaker = { failure_threshold = 2, recovery_timeout_s = 3600 }"},
    "stalls": {"primary": "stall_ms = 100"},
    "prefers": {"primary": "hedge_after_ms = 1"},
    "sheds": {"top": "load = { high_at = 1, critical_at = 2 }"},
    "hurried": {},
    "logged": {"primary": f"stall_ms = 100\n{PATIENT}"},
    "budget": {"top": "budget_ms = 100"},
    "limited": {"top": "limits = { key_requests_per_minute = 1, tokens_per_minute = 10000 }"},
    "cached": {"primary": PATIENT, "fallback": PATIENT, "after": CACHE},
    "shared": {"after": CACHE.replace("{}", '{ scope = "everyone" }')},
    "undeclared": {},
    "other-space": {"primary": 'vector_space = "a"', "fallback": 'vector_space = "b"'},
    "only-chat": {"top": 'kind = "chat"'},
    "org/name": {"top": 'service = "org-name"'},
}
WORD = 'data: {"choices": [{"delta": {"content": "Hi"}}]}'


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, provider):
    models = [model(name, provider, **more) for name, more in MODELS.items()]
    away = model("away", provider).replace(provider.url, f"http://127.0.0.1:{free_port()}/v1", 1)
    with Gateway(tmp_path_factory.mktemp("gw"), f"max_body_mb = 1\n{CLIENTS}{''.join(models)}{away}") as running:
        yield running
    assert "Traceback" not in running.output
    assert PROVIDER_KEY not in running.output


@pytest.fixture(autouse=True)
def _fresh_provider(provider):
    provider.script.clear()
    provider.requests.clear()


def error_of(response):
    [(name, error)] = response.json().items()
    assert name == "error"
    assert {"message", "type", "param", "code"} <= error.keys()
    assert response.headers["x-breakerboard-request-id"]
    return response.status_code, error["code"]


def begin_request(gateway, headers, body=b""):
    connection = socket.create_connection(("127.0.0.1", gateway.port), timeout=30)
    head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {KEYS['web']}\r\n{headers}\r\n\r\n"
    connection.sendall(head.encode() + body)
    return connection


def read_until(connection, wanted):
    received = b""
    while wanted not in received:
        received += (more := connection.recv(65536))
        assert more, received
    return received


def test_unknown_fields_go_to_the_provider_and_its_reply_comes_back_unchanged(gateway, provider):
    reply = '{ "choices":[{"message":{"content":"é\\u00e9"}, "logprobs": -Infinity}], "data": {"new": 1.10e0}}'
    provider.script["chat-big"].append(replies(reply, headers={"Set-Cookie": "a=b", "X-Account": "ours"}))
    fields = {"tools": [{"type": "future"}], "seed": 2**70, "top_p": None, "vendor": {"x": [1.5, "é"]}}
    response = gateway.chat("chat", {"Cookie": "mine=1", "x-breakerboard-labels": "a=b"}, **fields)
    gateway.chat("chat")

    assert (response.text, response.headers["x-breakerboard-path"]) == (reply, "primary")
    assert not {"set-cookie", "x-account"} & response.headers.keys()
    [(body, headers), (_, later_headers)] = provider.requests
    assert list(body.items()) == list(({"model": "chat-big", "messages": MESSAGES} | fields).items())
    assert headers.get_all("Authorization") == [f"Bearer {PROVIDER_KEY}"]
    assert (headers["Cookie"], later_headers["Cookie"], headers["x-breakerboard-labels"]) == (None, None, None)


@pytest.mark.parametrize("wants_usage", [False, True])
def test_chunks_come_back_unchanged_and_the_usage_only_if_it_was_asked_for(gateway, provider, wants_usage):
    usage = f"data: {json.dumps({'choices': [], 'usage': USAGE})}"
    events = [": waiting", 'data:{"choices":[],"filters":[1]}', WORD, f"id: 7\n{WORD}", usage, "data: [DONE]"]
    provider.script["chat-big"].append(streams(*events))
    response = gateway.chat("chat", stream=True, stream_options={"include_usage": wants_usage, "other": 1})

    assert response.text == "".join(f"{event}\n\n" for event in events if wants_usage or event != usage)
    assert response.headers["content-type"].startswith("text/event-stream")
    assert provider.requests[0][0]["stream_options"] == {"include_usage": True, "other": 1}


def test_a_path_can_have_its_own_headers_and_leave_the_stream_options_alone(gateway, provider):
    assert gateway.chat("azure", stream=True).headers["x-breakerboard-path"] == "primary"
    [(body, headers)] = provider.requests
    assert (headers["api-key"], headers["x-team"], headers["Authorization"]) == (PROVIDER_KEY, "search", None)
    assert "stream_options" not in body


@pytest.mark.parametrize(
    "trouble",
    [
        replies("<html>Sign in</html>"),
        replies({"error": {"message": "Busy"}}),
        replies({"choices": []}),
        replies("", 307, {"Location": "/v1/chat/completions"}),
        replies({"choices": [{"message": {"content": "", "reasoning_content": "Hm"}, "finish_reason": "stop"}]}),
        replies({"choices": [{"message": {"reasoning": "Hm", "provider_specific_fields": {"refusal": None}}}]}),
        refuses(404),
        refuses(400, code="context_length_exceeded"),
    ],
)
@pytest.mark.parametrize("stream", [False, True])
def test_what_is_no_answer_falls_back(gateway, provider, trouble, stream):
    provider.script["chat-big"].append(trouble)
    assert gateway.chat("chat", stream=stream).headers["x-breakerboard-path"] == "fallback"
    assert asked(provider, "chat") == ["big", "small"]


def test_a_prompt_that_fits_no_path_is_the_callers_mistake(gateway, provider):
    for size in ("big", "small"):
        provider.script[f"chat-{size}"].append(refuses(400, code="context_length_exceeded"))
    assert error_of(gateway.chat("chat")) == (400, "context_length_exceeded")


def test_a_prompt_that_only_a_fallback_found_too_long_is_said_to_be(gateway, provider):
    provider.script["chat-big"].append(refuses(500))
    provider.script["chat-small"].append(refuses(400, code="context_length_exceeded"))
    response = gateway.chat("chat")
    assert error_of(response) == (503, "no_answer")
    assert "primary: ProviderError 500; fallback: the prompt is too long for its model" in response.text


def test_reasoning_begins_a_stream(gateway, provider):
    provider.script["chat-big"].append(says("", reasoning_content="Hm"))
    assert gateway.chat("chat", stream=True).headers["x-breakerboard-path"] == "primary"


@pytest.mark.parametrize(("second", "wait"), [("30", "7"), ("2.5", "3"), ("soon", None)])
@pytest.mark.parametrize("stream", [False, True])
def test_if_every_provider_asks_for_a_wait_the_client_is_told_the_shortest(gateway, provider, second, wait, stream):
    provider.script["chat-big"].append(refuses(429, {"Retry-After": "7"}))
    provider.script["chat-small"].append(refuses(429, {"Retry-After": second}))
    response = gateway.chat("chat", stream=stream)
    assert (response.status_code, response.headers.get("retry-after")) == (503, wait)


@pytest.mark.parametrize(
    ("trouble", "stream", "deadline", "line"),
    [
        (says(""), False, "60000", "its reply had no text and no tool call"),
        (AwaitsHangUp(), True, "100", "it was cut off by budget_ms or by the request's own deadline"),
        (AwaitsHangUp("Hi"), True, "60000", "its stream paused for longer than stall_ms"),
        (refuses(404), False, "60000", "ProviderError: status 404 from {url}/chat/completions; check base_url"),
    ],
)
def test_each_way_to_fail_is_logged_once(gateway, provider, trouble, stream, deadline, line):
    provider.script["logged-big"] += [trouble] * 2
    for _ in range(2):
        gateway.chat("logged", {"x-breakerboard-deadline-ms": deadline}, stream=stream)
    assert gateway.output.count(f"model 'logged', path 'primary': {line.format(url=provider.url)}") == 1


def test_a_provider_that_is_away_falls_back_and_is_logged_once(gateway):
    assert [gateway.chat("away").headers["x-breakerboard-path"] for _ in range(3)] == ["fallback"] * 3
    assert gateway.output.count("model 'away', path 'primary': ProviderUnreachable: Cannot connect") == 1


@pytest.mark.parametrize("reason", ["length", "content_filter"])
def test_an_answer_that_the_request_itself_left_empty_does_not_fall_back(gateway, provider, reason):
    provider.script["chat-big"].append(replies({"choices": [{"message": {"content": ""}, "finish_reason": reason}]}))
    assert gateway.chat("chat").json()["choices"][0]["finish_reason"] == reason


def test_a_hedge_that_prefers_the_primary_waits_for_it(gateway, provider):
    provider.script["prefers-small"].append(hedge := Held(says("Sooner")))
    provider.script["prefers-big"].append(Held(says("Better"), until=hedge.reached))
    hedge.released.set()
    assert gateway.chat("prefers").json()["choices"][0]["message"]["content"] == "Better"
    assert sorted(asked(provider, "prefers")) == ["big", "small"]


def test_a_busy_model_starts_at_its_fallback_and_then_refuses(gateway, provider):
    calls = {size: Held(says("Hi")) for size in ("big", "small")}
    with ThreadPoolExecutor(2) as pool:
        answers = []
        for size, call in calls.items():
            provider.script[f"sheds-{size}"].append(call)
            answers.append(pool.submit(gateway.chat, "sheds"))
            assert call.reached.wait(30)
        assert error_of(gateway.chat("sheds")) == (503, "overloaded")
        for call in calls.values():
            call.released.set()
    assert [each.result().headers["x-breakerboard-path"] for each in answers] == ["primary", "fallback"]


def test_a_breaker_trips(gateway, provider):
    provider.script["trips-big"] += [refuses(500)] * 2
    assert [gateway.chat("trips").status_code for _ in range(3)] == [200] * 3
    assert asked(provider, "trips") == ["big", "small", "big", "small", "small"]


@pytest.mark.parametrize(
    ("name", "trouble"),
    [
        ("chat", cuts_stream("Hi")),
        ("chat", cuts_stream("Hi", cleanly=True)),
        ("chat", streams(WORD, f'data: {{"error": {{"message": "{PROVIDER_KEY}"}}}}', WORD)),
        ("stalls", AwaitsHangUp("Hi")),
    ],
)
def test_a_stream_that_fails_after_its_first_word_ends_with_an_error_event(gateway, provider, name, trouble):
    provider.script[f"{name}-big"].append(trouble)
    response = gateway.chat(name, stream=True)
    *_, word, error = (json.loads(line[6:]) for line in response.text.splitlines() if line)
    assert (word["choices"][0]["delta"], error["error"]["code"]) == ({"content": "Hi"}, "stream_broken")
    assert asked(provider, name) == ["big"]
    assert PROVIDER_KEY not in response.text


def test_the_deadline_header_cuts_the_primary_off_and_the_budget_the_whole_request(gateway, provider):
    provider.script["hurried-big"].append(AwaitsHangUp())
    provider.script["budget-big"].append(AwaitsHangUp())
    assert gateway.chat("hurried", {"x-breakerboard-deadline-ms": "100"}).headers["x-breakerboard-path"] == "fallback"
    response = gateway.chat("budget")
    assert error_of(response) == (503, "no_answer")
    assert "primary: budget; fallback: budget" in response.json()["error"]["message"]


@pytest.mark.parametrize(("stream", "said"), [(False, None), (True, None), (True, ""), (True, "Hi")])
def test_a_client_that_hangs_up_cancels_the_call_to_the_provider(gateway, provider, stream, said):
    provider.script["chat-big"].append(call := AwaitsHangUp(said))
    body = json.dumps({"model": "chat", "stream": stream}).encode()
    with begin_request(gateway, f"Content-Length: {len(body)}", body) as connection:
        assert call.reached.wait(30)
        if said:
            read_until(connection, said.encode())
        assert not call.hung_up.is_set()
    assert call.hung_up.wait(30)
    assert gateway.chat("chat").status_code == 200
    assert asked(provider, "chat") == ["big", "big"]


@pytest.mark.parametrize(
    ("said", "message"),
    [
        ({"error": {"message": "Bad tool", "type": "t", "param": "tools", "code": "c", "more": 1}}, "Bad tool"),
        ({"object": "error", "message": "Bad tool", "code": 400}, "Bad tool"),
        ([{"error": {"message": "Bad tool", "status": "INVALID_ARGUMENT"}}], "Bad tool"),
        ({"error": "Bad tool"}, "Bad tool"),
        ({"detail": ["Bad tool"]}, '{"detail": ["Bad tool"]}'),
        ("<h1>Bad tool</h1>", "<h1>Bad tool</h1>"),
        ("", "The provider refused the request."),
    ],
)
def test_a_callers_mistake_comes_back_in_openais_shape_with_no_fallback(gateway, provider, said, message):
    provider.script["chat-big"].append(replies(said, 422))
    response = gateway.chat("chat")
    assert (error_of(response)[0], response.json()["error"]["message"]) == (422, message)
    assert (asked(provider, "chat"), response.headers["x-breakerboard-path"]) == (["big"], "primary")


@pytest.mark.parametrize(
    "echo",
    [
        refuses(400, message=f"Bad key {PROVIDER_KEY}", headers={"X-Key": PROVIDER_KEY}),
        replies(json.dumps({"error": {"message": PROVIDER_KEY}}).replace("s", r"\u0073"), 400),
        replies(f"Authorization: Bearer {PROVIDER_KEY}", 400),
        refuses(401, message=PROVIDER_KEY, type=PROVIDER_KEY),
        fails_in_stream(PROVIDER_KEY),
        says(f"I was given {PROVIDER_KEY}"),
        lambda handler, body: handler.wfile.write(f"{PROVIDER_KEY}\r\n\r\n".encode()),
    ],
)
@pytest.mark.parametrize("stream", [False, True])
def test_a_key_that_the_provider_echoes_reaches_neither_the_client_nor_the_log(gateway, provider, echo, stream):
    provider.script["chat-big"].append(echo)
    provider.script["chat-small"].append(echo)
    response = gateway.chat("chat", stream=stream)
    assert "0123456789abcdef" not in f"{response.text} {response.headers.raw} {gateway.output}"


@pytest.mark.parametrize(
    ("method", "route", "body", "expected"),
    [
        ("POST", "chat/completions", "{", (400, "invalid_request")),
        ("POST", "chat/completions", "[]", (400, "invalid_request")),
        ("POST", "chat/completions", "{}", (400, "invalid_request")),
        ("POST", "chat/completions", b'{"model": "\xff"}', (400, "invalid_request")),
        ("POST", "chat/completions", '{"model": "chat", "stream": "yes"}', (400, "invalid_request")),
        pytest.param("POST", "chat/completions", '{"a": ' + "[" * 100_000, (400, "invalid_request"), id="deep"),
        ("POST", "embeddings", '{"model": "only-chat"}', (400, "wrong_route")),
        ("GET", "embeddings", "", (405, "method_not_allowed")),
        ("POST", "responses", "{}", (404, "unknown_url")),
    ],
)
def test_a_bad_request_is_refused_in_openais_shape(gateway, provider, method, route, body, expected):
    assert error_of(gateway.http.request(method, f"/v1/{route}", content=body)) == expected
    assert provider.requests == []


@pytest.mark.parametrize("deadline", ["soon", "nan"])
def test_a_deadline_that_is_no_number_is_refused(gateway, deadline):
    assert error_of(gateway.chat("chat", {"x-breakerboard-deadline-ms": deadline})) == (400, "invalid_header")


def test_a_model_may_have_a_name_that_a_service_cannot(gateway):
    assert gateway.chat("org/name").json()["model"] == "org/name-big"


def test_one_model_can_be_looked_up(gateway):
    assert gateway.http.get("/v1/models/org%2Fname").json() in gateway.http.get("/v1/models").json()["data"]
    assert error_of(gateway.http.get("/v1/models/other")) == (404, "model_not_found")
    assert error_of(gateway.http.delete("/v1/models/chat")) == (405, "method_not_allowed")
    assert error_of(gateway.http.get("/v1/models/chat", headers={"Authorization": ""})) == (401, "invalid_api_key")


def test_an_oversized_body_is_refused_before_it_has_been_sent(gateway):
    with begin_request(gateway, "Content-Length: 1000001") as connection:
        assert read_until(connection, b"request_too_large").startswith(b"HTTP/1.1 413")
    with begin_request(
        gateway, "Transfer-Encoding: chunked", b"%x\r\n%b" % (2_000_000, b" " * 1_000_001)
    ) as connection:
        assert read_until(connection, b"request_too_large").startswith(b"HTTP/1.1 413")
    assert error_of(gateway.chat("chat", padding=" " * 5_000_000)) == (413, "request_too_large")
    assert gateway.chat("chat", padding=" " * 990_000).status_code == 200


@pytest.mark.parametrize("given", ["", "Bearer", "Bearer wrong", f"Bearer {PROVIDER_KEY}"])
def test_only_the_health_route_needs_no_client_key(gateway, provider, given):
    headers = {"Authorization": given}
    assert error_of(gateway.chat("chat", headers)) == (401, "invalid_api_key")
    assert error_of(gateway.http.get("/v1/models", headers=headers)) == (401, "invalid_api_key")
    assert (gateway.http.get("/health", headers=headers).status_code, provider.requests) == (200, [])


def test_each_client_has_its_own_limit_and_an_image_is_not_counted_by_its_bytes(gateway):
    assert error_of(gateway.chat("limited", max_tokens=10_000)) == (413, "request_over_limit")
    assert gateway.chat("limited", image="data:image/png;base64," + "A" * 500_000).status_code == 200
    refused = gateway.chat("limited", stream=True, user="another")
    assert error_of(refused) == (429, "rate_limit_exceeded")
    assert 0 < int(refused.headers["retry-after"]) <= 60
    assert gateway.chat("limited", as_client("batch")).status_code == 200


@pytest.mark.parametrize("stream", [False, True])
def test_the_cache_answers_only_the_same_request_from_the_same_client(gateway, provider, stream):
    first = gateway.chat("cached", stream=stream)
    for size in ("big", "small"):
        provider.script[f"cached-{size}"] += [refuses(500)] * 3
    again = gateway.chat("cached", stream=stream)
    assert (again.content, again.headers["x-breakerboard-path"]) == (first.content, "cache")
    assert int(again.headers["age"]) >= 0
    assert error_of(gateway.chat("cached", as_client("batch"), stream=stream)) == (503, "no_answer")
    assert error_of(gateway.chat("cached", stream=stream, temperature=0)) == (503, "no_answer")


def test_the_cache_matches_a_request_however_it_is_written(gateway, provider):
    gateway.chat("cached", messages=[{"role": "user", "content": "é"}], seed=2**70)
    for size in ("big", "small"):
        provider.script[f"cached-{size}"] += [refuses(500)] * 2
    body = {"stream": False, "seed": 2**70, "messages": [{"content": "é", "role": "user"}], "model": "cached"}
    assert gateway.http.post("/v1/chat/completions", content=json.dumps(body, indent=1)).status_code == 200
    assert gateway.http.post("/v1/chat/completions", json=body | {"seed": 2**70 + 1}).status_code == 503


def test_a_cache_can_be_shared_by_all_clients(gateway, provider):
    gateway.chat("shared")
    for size in ("big", "small"):
        provider.script[f"shared-{size}"].append(refuses(500))
    assert gateway.chat("shared", as_client("batch")).headers["x-breakerboard-path"] == "cache"


@pytest.mark.parametrize("name", ["undeclared", "other-space"])
def test_embeddings_do_not_fall_back_to_another_vector_space(gateway, provider, name):
    provider.script[f"{name}-big"] += [embeds([0.25, 1e-7]), refuses(503)]
    assert gateway.embed(name).json()["data"][0]["embedding"] == [0.25, 1e-7]
    assert error_of(gateway.embed(name)) == (503, "no_answer")
    assert asked(provider, name) == ["big", "big"]
