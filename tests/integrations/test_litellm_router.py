"""The real LiteLLM router, attached, between the mock provider and a real server."""

import json
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.dashboard.operating import breaker_row, button, confirm, deadline_card, expect_landed
from tests.integrations.litellm_support import (
    ANSWER_USD,
    PRICES,
    by_seed,
    embeds,
    is_filtered,
    is_slow,
    pauses_after,
    says_only_its_role,
    stalls_after,
    story,
    trickles,
    volunteers_usage,
)
from tests.sdk.live.operating import records, rollout
from tests.sdk.mock_provider import MockProvider, cuts_stream, fails_in_stream, hangs, refuses, says
from tests.support.browser import wait_until_drawn
from tests.support.outside.litellm import deployment, litellm_environment, litellm_python
from tests.support.waiting import eventually

CHAT = ["call", "acall", "stream", "astream"]
STREAMS = CHAT[2:]
BAD_GATEWAY, LIMITED = "BadGatewayError 502", "RateLimitError 429"
TOO_LONG = refuses(400, message="This model's maximum context length is 8 tokens", code="context_length_exceeded")
CENSORED = refuses(400, message="invalid_request_error: content_policy_violation")


@pytest.fixture(scope="module")
def app(server, tmp_path_factory):
    """Calls a function of `litellm_app` in its process."""
    folder = tmp_path_factory.mktemp("litellm")
    environment = litellm_environment(BREAKERBOARD_URL=server.url, BREAKERBOARD_STATE_DIR=str(folder))
    command = [litellm_python(), "-P", Path(__file__).with_name("litellm_app.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, env=environment, **pipes) as process:

        def call(command, **arguments):
            print(json.dumps([command, arguments]), file=process.stdin, flush=True)
            reply = json.loads(process.stdout.readline())
            assert "raised" not in reply, reply
            return reply["result"]

        yield call
        process.kill()


@pytest.fixture
def provider():
    with MockProvider() as running:
        yield running


class AttachedRouter:
    """Its services are named `GROUP@env`. Unless told otherwise, `big` falls back to `small`, with no cooldowns."""

    def __init__(self, app, server, provider, env, name, groups=("big", "small"), **config):
        self.app, self.server, self.env, self.name = app, server, env, name
        models = [deployment(each, provider.url, **PRICES) if isinstance(each, str) else each for each in groups]
        usual = {"model_list": models, "fallbacks": [{"big": ["small"]}], "num_retries": 0, "allowed_fails": 1000}
        self.options = {"env": env, "startup_wait_ms": 30_000}
        self.groups = self.do("make", config=usual | config, options=self.options)["groups"]
        self.service = f"big@{env}"

    def do(self, command, **arguments):
        return self.app(command, router=self.name, **arguments)

    def ask(self, style="acall", model="big", **options):
        return self.do("ask", style=style, model=model, **options)

    def records(self, group="big"):
        """Oldest first."""
        assert self.do("flush")
        self.await_report(group)
        return sorted(records(self.server, f"{group}@{self.env}"), key=lambda record: record["id"])

    def stories(self, group="big"):
        return [story(record) for record in self.records(group)]

    def await_report(self, group="big"):
        return eventually(lambda: self.server.get(f"{group}@{self.env}", "instances"), interval_s=0.01)

    def paths(self, group):
        self.await_report(group)
        return self.server.get(f"{group}@{self.env}", "config")["paths"]

    def change(self, group="big", **ask):
        self.await_report(group)
        version = self.server.change(f"{group}@{self.env}", **ask)["version"]
        eventually(lambda: self.do("versions")[group] == version, interval_s=0.01)
        return version

    def states(self, group="big"):
        return {each["name"]: each["state"] for each in self.server.get(f"{group}@{self.env}", "breakers")}


@pytest.fixture
def attach(app, server, provider, service):
    made = []

    def attach(*groups, **config):
        made.append(AttachedRouter(app, server, provider, service, f"{service}-{len(made)}", *groups, **config))
        return made[-1]

    yield attach
    for router in made:
        router.do("discard")
        # The server is shared, and an override stands on everyone's pages.
        for name in (f"{group}@{service}" for group in router.groups if "/" not in group):
            changes = server.http.get(f"services/{name}/changes")
            for target in {
                each["target"] for each in changes.json() if changes.is_success and each["name"] == "forced"
            }:
                server.change(name, kind="breaker", breaker=target, state="auto")


@pytest.mark.parametrize("style", CHAT)
def test_each_request_is_reported_once_with_its_tries_and_its_cost(attach, provider, server, style):
    router = attach(num_retries=1)
    provider.script["big"] += [says("One"), refuses(502), says("Two"), refuses(429), refuses(502), *[refuses(502)] * 2]
    provider.script["small"] += [says("Three"), refuses(429), refuses(429)]
    usage = {"stream_options": {"include_usage": True}} if style in STREAMS else {}

    got = [router.ask(style, **usage) for _ in range(4)]

    assert got == [{"text": "One"}, {"text": "Two"}, {"text": "Three"}, {"text": "", "error": "BadGatewayError"}]
    stored = router.records()
    assert [story(record) for record in stored] == [
        [("big",)],
        [("big", BAD_GATEWAY)],
        [("big", "error", LIMITED), ("small",)],
        [("big", "error", BAD_GATEWAY), ("small", "error", LIMITED)],
    ]
    assert len(provider.requests) == 10
    assert (stored[2]["earlier_attempts"][0]["error"], stored[3]["error"]) == (BAD_GATEWAY, LIMITED)
    assert [(each["model"], each["input_tokens"], each["output_tokens"]) for each in stored[1:3]] == [
        ("openai/big", 30, 12),
        ("openai/small", 30, 12),
    ]
    assert {bool(each.get("first_chunk_ms")) for each in stored[:3]} == {style in STREAMS}
    summary = server.get(router.service, "summary", window="1h")
    assert (summary["requests"], summary["cost"]["usd"]) == (4, pytest.approx(3 * ANSWER_USD))
    assert "secret" not in json.dumps(stored)


@pytest.mark.parametrize("style", CHAT)
def test_a_forced_breaker_and_a_new_deadline_are_obeyed(attach, provider, server, style):
    router = attach(num_retries=2)
    forced = router.change(kind="breaker", breaker="big", state="open")
    assert router.ask(style) == {"text": "Hello from small"}
    eventually(lambda: rollout(server, router.service, forced) == (1, 1, {}))

    router.change(kind="breaker", breaker="big", state="auto")
    shortened = router.change(kind="deadline", path="big", deadline_ms=300)
    provider.script["big"].append(hangs)
    # The deadline is the primary's alone.
    provider.script["small"].append(is_slow(0.4, "Worth the wait"))
    assert router.ask(style) == {"text": "Worth the wait"}
    eventually(lambda: rollout(server, router.service, shortened) == (1, 1, {}))

    assert router.stories() == [[("big", "forced_open"), ("small",)], [("big", "deadline"), ("small",)]]
    assert provider.models_asked.count("small") == 2
    assert provider.models_asked.count("big") <= 1


@pytest.mark.parametrize("style", ["call", "astream"])
def test_a_live_deadline_replaces_the_routers_timeout_and_not_the_callers(attach, provider, server, style):
    router = attach([deployment("big", provider.url, timeout=0.2, stream_timeout=0.2), "small"])
    provider.script["big"] += by_seed(hangs, is_slow(0.3, "In time"), hangs)
    router.ask(style, seed=1)
    router.change(kind="deadline", path="big", deadline_ms=50_000)
    assert router.ask(style, seed=2) == {"text": "In time"}
    router.ask(style, seed=3, timeout=0.2, fallbacks=[])
    assert router.stories() == [[("big", "deadline"), ("small",)], [("big",)], [("big", "error")]]


def test_a_timeout_for_each_try_is_an_error_and_no_deadline_and_a_live_deadline_leaves_it(attach, provider, server):
    router = attach([deployment("big", provider.url, timeout=50, stream_timeout=0.2), "small"], num_retries=1)
    provider.script["big"] += [hangs] * 4
    router.ask("astream")
    router.change(kind="deadline", path="big", deadline_ms=40_000)
    router.ask("astream")
    assert router.stories() == [[("big", "error", "Timeout 408"), ("small",)]] * 2
    settings = server.get(router.service, "config")["settings"]
    assert [each["code_value"] for each in settings if each["name"] == "deadline_ms"] == [None, None]


@pytest.mark.parametrize("style", ["call", "acall"])
def test_a_deadline_cuts_off_a_reply_that_trickles(attach, provider, style):
    router = attach()
    router.change(kind="deadline", path="big", deadline_ms=300)
    provider.script["big"].append(trickles)
    assert router.ask(style) == {"text": "Hello from small"}
    assert router.stories() == [[("big", "deadline"), ("small",)]]


@pytest.mark.parametrize("style", ["embed", "aembed"])
def test_embeddings_are_reported_and_steered(attach, provider, style):
    router = attach()
    provider.script["big"] += [embeds, refuses(502, {"x-should-retry": "false"}), hangs]
    provider.script["big"] += [hangs] * 2  # For the retries that the client makes by itself.
    provider.script["small"] += [embeds] * 3
    got = [router.ask(style), router.ask(style)]
    router.change(kind="deadline", path="big", deadline_ms=300)
    got.append(router.ask(style))
    router.change(kind="breaker", breaker="big", state="open")
    assert [*got, router.ask(style)] == [{"text": "[0.5]"}] * 4
    assert router.stories() == [
        [("big",)],
        *([("big", cause), ("small",)] for cause in ("error", "deadline", "forced_open")),
    ]
    assert [(each["input_tokens"], each["cost_usd"]) for each in router.records()] == [(8, pytest.approx(8e-5))] * 4


@pytest.mark.parametrize("style", STREAMS)
def test_a_stream_that_breaks_is_a_failure_unless_litellm_can_still_fall_back(attach, provider, style):
    router = attach()
    provider.script["big"] += [cuts_stream("Half an"), stalls_after("Half"), fails_in_stream("server_error")]
    provider.script["small"].append(volunteers_usage)
    got = [router.ask(style), router.ask(style, stream_timeout=1), router.ask(style)]
    assert [(each["text"], "error" in each) for each in got] == [
        ("Half an", True),
        ("Half", True),
        ("Hello from small", False),
    ]
    stored = router.records()
    assert list(map(story, stored)) == [[("big", "error")], [("big", "error")], [("big", "error"), ("small",)]]
    assert [each.get("usage_partial", False) for each in stored] == [True, True, False]
    assert stored[2]["cost_usd"] == pytest.approx(ANSWER_USD)


@pytest.mark.parametrize(("command", "style"), [("ask", "astream"), ("ask", "stream"), ("ask_in_coroutine", "stream")])
def test_a_fallback_in_mid_stream_belongs_to_its_request_and_obeys_overrides(attach, provider, command, style):
    router = attach(["big", "small", "tiny"], fallbacks=[{"big": ["small", "tiny"]}])
    router.change(kind="breaker", breaker="small", state="open")
    provider.script["big"].append(says_only_its_role)
    provider.script["tiny"].append(volunteers_usage)
    assert router.do(command, style=style, model="big") == {"text": "Hello from tiny"}
    [record] = router.records()
    assert story(record) == [("big", "error"), ("small", "forced_open"), ("tiny",)]
    assert record["earlier_attempts"][0]["first_chunk_ms"] > 0
    assert record["output_tokens"] == 12


def test_a_stream_that_tells_no_usage_has_an_unknown_cost(attach):
    router = attach()
    router.ask("astream")
    assert [(each["usage_partial"], each.get("cost_usd")) for each in router.records()] == [(True, None)]


@pytest.mark.parametrize("leave", ["close", "forget"])
@pytest.mark.parametrize("style", STREAMS)
def test_a_stream_that_its_reader_leaves_was_an_answer_of_unknown_cost(attach, style, leave):
    router = attach()
    assert router.ask(style, leave=leave) == {"text": "Hello"}
    [record] = eventually(router.records)
    assert (story(record), record["usage_partial"], record.get("cost_usd")) == ([("big",)], True, None)


@pytest.mark.parametrize("style", ["call", "acall"])
def test_a_cooldown_is_an_open_breaker_which_can_be_forced_closed(attach, provider, server, style):
    router = attach(allowed_fails=0, cooldown_time=600)
    provider.script["big"].append(refuses(429))
    router.ask(style)
    eventually(lambda: router.states() == {"big": "open", "small": "closed"})
    router.ask(style)
    closed = router.change(kind="breaker", breaker="big", state="closed")
    assert router.ask(style) == {"text": "Hello from big"}
    eventually(lambda: rollout(server, router.service, closed) == (1, 1, {}))
    assert router.stories() == [[("big", "error"), ("small",)], [("big", "breaker_open"), ("small",)], [("big",)]]
    assert provider.models_asked == ["big", "small", "small", "big"]


def test_a_group_is_open_only_while_all_its_deployments_cool_down(attach, provider):
    first, second = (deployment("big", provider.url, f"big-{order}", order=order) for order in (1, 2))
    router = attach([first, second, "small"], allowed_fails=0, cooldown_time=600)
    provider.script["big-1"].append(refuses(429))
    assert router.ask() == {"text": "Hello from big-2"}
    assert (router.stories(), router.states()["big"]) == ([[("big", LIMITED)]], "closed")
    provider.script["big-2"].append(refuses(429))
    assert router.ask() == {"text": "Hello from small"}
    eventually(lambda: router.states()["big"] == "open")


def test_each_kind_of_fallback_is_a_path(attach, provider):
    router = attach(
        ["big", "small", "long", "lax"],
        context_window_fallbacks=[{"big": ["long"]}],
        content_policy_fallbacks=[{"big": ["lax"]}],
    )
    provider.script["big"] += [TOO_LONG, CENSORED]
    assert [router.ask()["text"], router.ask("call")["text"]] == ["Hello from long", "Hello from lax"]
    assert router.ask(mock_testing_fallbacks=True) == {"text": "Hello from small"}
    assert (router.groups, router.paths("big")) == (["big"], ["big", "small", "long", "lax"])
    assert router.stories() == [
        [("big", "too_long"), ("long",)],
        [("big", "error"), ("lax",)],
        [("big", "error"), ("small",)],
    ]


def test_a_conditional_path_is_not_counted_on_when_the_others_are_forced_open(attach, server):
    router = attach(["big", "small", "long"], context_window_fallbacks=[{"big": ["long"]}])
    router.change(kind="breaker", breaker="small", state="open")
    ask = {"kind": "breaker", "breaker": "big", "state": "open", "reason": "a test"}
    assert "no_path_left" in server.http.post(f"services/{router.service}/changes", json=ask).text


def test_a_reply_that_a_content_filter_ended_is_paid_for(attach, provider):
    router = attach(content_policy_fallbacks=[{"big": ["small"]}])
    provider.script["big"] += [is_filtered] * 2
    assert [router.ask(style) for style in ("call", "acall")] == [{"text": "Hello from small"}] * 2
    filtered = [record["earlier_attempts"][0] for record in router.records()]
    assert [(each["cause"], each["cost_usd"]) for each in filtered] == [("error", pytest.approx(ANSWER_USD))] * 2


@pytest.mark.parametrize("style", ["call", "acall"])
def test_the_routers_own_rate_limit_is_not_blamed_on_the_provider(attach, provider, style):
    limited = deployment("big", provider.url, tpm=1)
    router = attach([limited, "small"], routing_strategy="usage-based-routing-v2", num_retries=1)
    assert router.ask(style) == {"text": "Hello from small"}
    [record] = router.records()
    assert story(record) == [("big", "rate_limited"), ("small",)]
    assert record["earlier_attempts"][0]["error"] == "rpm or tpm"


def test_a_deployment_with_no_free_slot_is_rate_limited_by_the_router(attach, provider, app):
    router = attach([deployment("big", provider.url, max_parallel_requests=1), "small"], num_retries=1)
    provider.script["big"].append(hangs)
    router.do("start", model="big")
    eventually(lambda: app("let_run") or provider.requests, interval_s=0)
    router.ask()
    assert app("cancel")
    [record] = router.records()
    assert story(record) == [("big", "rate_limited"), ("small",)]
    assert record["earlier_attempts"][0]["error"] == "max_parallel_requests"


def test_names_that_litellm_gives_no_fallbacks_are_no_services(attach, provider, app):
    groups = ["big", "small", deployment("team/*", provider.url, "*")]
    router = attach(groups, fallbacks=[{"big": ["small"]}, {"team/*": ["small"]}], model_group_alias={"bare": "big"})
    provider.script["big"] += [refuses(502)] * 2
    assert [router.ask(model=each)["error"] for each in ("bare", "team/big")] == ["BadGatewayError"] * 2
    assert (router.groups, router.stories()) == (["big"], [])
    assert sum("the alias 'bare'" in warning for warning in app("warnings")) == 1


def test_another_name_for_a_group_belongs_to_its_service_if_it_falls_back_alike(attach, provider, server):
    pinned = deployment("big", provider.url) | {"model_info": {"id": "big-1"}}
    groups = [pinned, "small", "tiny", deployment("openai/*", provider.url, "*")]
    router = attach(groups, fallbacks=[{"openai/gpt-4o-mini": ["tiny"]}], default_fallbacks=["small"])
    router.change(kind="breaker", breaker="big", state="open")
    router.await_report("openai-*")
    server.change(f"openai-*@{router.env}", kind="breaker", breaker="openai/*", state="open")
    eventually(lambda: router.do("versions")["openai/*"], interval_s=0.01)
    for model in ("big-1", "gpt-4o", "gpt-4o-mini"):
        router.ask(model=model)
    server.change(f"openai-*@{router.env}", kind="breaker", breaker="openai/*", state="auto")
    assert provider.models_asked == ["small", "small", "gpt-4o-mini"]
    assert router.stories() == [[("big", "forced_open"), ("small",)]]
    assert router.stories("openai-*") == [[("openai/*", "forced_open"), ("small",)]]
    assert router.stories("openai-gpt-4o-mini") == [[("openai/gpt-4o-mini",)]]


def test_default_fallbacks_make_a_service_of_each_group_alias_and_wildcard(attach, provider):
    anything = deployment("team/*", provider.url, "*")
    router = attach(
        ["big", "small", anything], fallbacks=[], default_fallbacks=["small"], model_group_alias={"best": "big"}
    )
    assert sorted(router.groups) == ["best", "big", "team/*"]
    provider.script["big"].append(refuses(502))
    provider.script["secret"].append(refuses(404))
    for model in ("best", "team/secret", "team/good", "small"):
        router.ask(model=model)
    assert router.stories("best") == [[("best", "error"), ("small",)]]
    assert router.stories("team-*") == [[("team/*", "error"), ("small",)], [("team/*",)]]
    assert "secret" not in json.dumps(router.records("team-*"))
    assert router.stories("big") == []


def test_an_override_holds_only_in_the_service_that_it_was_set_in(attach, provider):
    router = attach(
        ["big", "other", "small", "tiny"], fallbacks=[{"big": ["small"]}, {"other": ["small"]}, {"small": ["tiny"]}]
    )
    assert (router.paths("big"), router.paths("small")) == (["big", "small", "tiny"], ["small", "tiny"])
    router.change(kind="breaker", breaker="small", state="open")
    for model in ("big", "other"):
        provider.script[model].append(refuses(502))
        router.ask(model=model)
    router.ask(model="small")
    assert router.stories("big") == [[("big", "error"), ("small", "forced_open"), ("tiny",)]]
    assert router.stories("other") == [[("other", "error"), ("small",)]]
    assert router.stories("small") == [[("small",)]]


def test_a_request_with_fallbacks_of_its_own_is_reported_only_for_a_group_that_is_a_service(attach, provider):
    router = attach(["big", "small", "tiny"])
    provider.script["big"].append(refuses(502))
    provider.script["tiny"].append(refuses(502))
    assert router.ask(fallbacks=["a secret", "small"]) == {"text": "Hello from small"}
    assert router.ask(model="tiny", fallbacks=["big"]) == {"text": "Hello from big"}
    assert router.stories() == [[("big", "error"), ("(other)", "error"), ("small",)]]


def test_with_every_group_forced_open_the_caller_gets_litellms_503(attach, provider):
    router = attach()
    for group in ("big", "small"):
        router.change(kind="breaker", breaker=group, state="open", force=True)
    assert router.ask() == {"text": "", "error": "ServiceUnavailableError"}
    assert (router.stories(), provider.requests) == ([[("big", "forced_open"), ("small", "forced_open")]], [])


def test_a_callers_mistake_and_a_cancelled_request_are_not_counted(attach, provider, app):
    router = attach()
    provider.script["big"] += [refuses(400), TOO_LONG, hangs]
    provider.script["small"] += [refuses(400), TOO_LONG]
    assert [router.ask()["error"], router.ask("call")["error"]] == ["BadRequestError", "ContextWindowExceededError"]
    router.do("start", model="big")
    eventually(lambda: app("let_run") or len(provider.requests) == 5, interval_s=0)
    assert app("cancel")
    router.ask()
    assert router.stories() == [[("big",)]]


def test_a_request_that_only_its_fallback_refuses_is_a_failure(attach, provider):
    router = attach()
    router.change(kind="breaker", breaker="big", state="open")
    provider.script["small"].append(refuses(400))
    assert router.ask()["error"] == "ServiceUnavailableError"
    [record] = router.records()
    assert (story(record), record["error"]) == ([("big", "forced_open"), ("small", "error")], "BadRequestError 400")


def test_a_litellm_that_lacks_a_method_gets_a_warning_and_is_left_alone(provider, app):
    models = [deployment(group, provider.url) for group in ("big", "small")]
    config = {"model_list": models, "fallbacks": [{"big": ["small"]}], "num_retries": 0}
    assert app("make_without", router="old", config=config, method="_filter_cooldown_deployments") == []
    assert sum("has no _filter_cooldown_deployments" in warning for warning in app("warnings")) == 1
    provider.script["big"].append(refuses(502))
    assert app("ask", router="old", style="acall", model="big") == {"text": "Hello from small"}
    assert app("versions", router="old") == {}
    app("discard", router="old")


def test_calls_at_once_that_share_their_ids_and_metadata_are_told_apart(attach, provider):
    router = attach(["big", "other", "small"], fallbacks=[{"big": ["small"]}, {"other": ["small"]}])
    provider.script["big"] += [refuses(502)] * 6
    shared = {"litellm_trace_id": "one", "litellm_session_id": "one", "litellm_call_id": "one", "metadata": {}}
    router.do("ask_at_once", models=["big", "big", "other", "other"] * 5, **shared)
    assert Counter(map(tuple, router.stories())) == {(("big", "error"), ("small",)): 6, (("big",),): 4}
    assert [(story(each), each["model"]) for each in router.records("other")] == [([("other",)], "openai/other")] * 10


def test_two_routers_are_two_instances_and_attaching_again_changes_nothing(attach, server):
    first, second = attach(), attach()
    assert first.do("attach_to", options=first.options)["is_same"]
    for router in (first, second):
        router.ask()
    assert second.do("flush")
    assert len({record["instance"] for record in first.records()}) == len(first.records()) == 2


def test_a_closed_attachment_steers_nothing_and_the_router_can_be_attached_anew(attach):
    router = attach()
    router.change(kind="breaker", breaker="big", state="open")
    router.do("detach")
    assert router.ask() == {"text": "Hello from big"}
    assert not router.do("attach_to", options=router.options)["is_same"]
    router.ask()
    assert router.stories() == [[("big", "forced_open"), ("small",)]]


def test_new_fallbacks_become_paths_and_overrides_stay(attach):
    router = attach(["big", "small", "tiny"])
    router.change(kind="breaker", breaker="big", state="open")
    router.do("set_fallbacks", fallbacks=[{"big": ["tiny"]}])
    assert router.ask() == {"text": "Hello from tiny"}
    eventually(lambda: router.paths("big") == ["big", "tiny"])
    router.ask()
    eventually(lambda: router.stories() == [[("big", "forced_open"), ("tiny",)]] * 2)


def test_the_provider_and_the_caller_see_no_difference_until_an_operator_acts(attach, provider, app):
    models = [deployment(group, provider.url) for group in ("big", "small")]
    config = {"fallbacks": [{"big": ["small"]}], "num_retries": 1, "allowed_fails": 1000}
    app("make", router="plain", config={"model_list": models, **config})
    seen = []
    for name in ("plain", attach(models, **config).name):
        provider.requests.clear()
        provider.script["big"] += [refuses(502)] * 8
        got = [app("ask", router=name, style=style, model="big") for style in CHAT]
        seen.append((got, [(body, sorted(headers.items())) for body, headers in provider.requests]))
    app("discard", router="plain")
    assert seen[0] == seen[1]
    assert len(seen[0][1]) == 12


def test_an_answer_from_litellms_cache_is_free(attach, provider, service):
    router = attach(cache_responses=True)
    for style in ("call", "call"):
        router.ask(style, user=service)
    assert [(each["tokens"], bool(each.get("cost_usd"))) for each in router.records()] == [(42, True), (0, False)]
    assert len(provider.requests) == 1


def test_a_fault_in_the_reporting_costs_one_warning_and_no_request(attach, app):
    router = attach()
    router.do("break_bookkeeping")
    assert [router.ask(style) for style in CHAT] == [{"text": "Hello from big"}] * 4
    assert ["TypeError" in warning for warning in app("warnings") if " raised " in warning] == [True]


@pytest.mark.parametrize(("style", "in_coroutine"), [("acall", False), ("call", True), ("astream", False)])
def test_a_call_counts_in_its_run_and_keeps_to_its_budget(attach, provider, server, app, service, style, in_coroutine):
    router = attach(allowed_fails=0, cooldown_time=600)

    def in_run(seed, **options):
        question = {"router": router.name, "style": style, "model": "big", "seed": seed}
        return app("ask_in_run", name=service, run_options=options, question=question, in_coroutine=in_coroutine)

    provider.script["big"] += by_seed(hangs, refuses(502))
    assert in_run(1, budget_ms=500) == {"text": "", "error": "Timeout", "degraded": True}
    assert in_run(2, labels={"tenant": "acme"}) == {"text": "Hello from small", "degraded": True}

    stored = router.records()
    # The budget's miss cooled nothing down.
    assert list(map(story, stored)) == [[("big", "budget"), ("small", "budget")], [("big", "error"), ("small",)]]
    assert stored[1]["labels"] == {"tenant": "acme"}
    calls = [call["id"] for run in records(server, service) for call in run["run_calls"]]
    assert sorted(calls) == [record["id"] for record in stored]


def test_a_budget_bounds_a_sync_stream_only_up_to_its_first_chunk(attach, provider, app, service):
    router = attach()
    router.ask("stream")  # So that no first use of LiteLLM's spends the budget.
    provider.script["big"].append(pauses_after("Hello", 2))
    question = {"router": router.name, "style": "stream", "model": "big"}
    got = app("ask_in_run", name=service, run_options={"budget_ms": 1400}, question=question)
    assert (got, router.stories()) == ({"text": "Hello again", "degraded": False}, [[("big",)]] * 2)


@pytest.mark.parametrize("style", ["call", "astream"])
def test_a_budget_holds_for_a_group_with_no_fallbacks(attach, provider, app, service, style):
    router = attach()
    provider.script["small"].append(hangs)
    question = {"router": router.name, "style": style, "model": "small"}
    assert app("ask_in_run", name=service, run_options={"budget_ms": 200}, question=question)["error"] == "Timeout"
    assert router.stories() == []


def test_the_controls_page_offers_only_what_the_router_obeys(attach, provider, server, page):
    router = attach([deployment("big", provider.url, timeout=8), "small"])
    router.await_report()
    page.goto(f"{server.url}/controls?service={router.service}")
    wait_until_drawn(page)
    expect(deadline_card(page, "big")).to_contain_text("8,000 ms")
    expect(deadline_card(page, "small")).to_contain_text("not set")
    expect(button(breaker_row(page, "big"), "Force closed")).to_be_enabled()
    expect(button(page, "Try on 10%")).to_have_count(0)
    expect(page.get_by_text("Other settings")).to_have_count(0)
    button(breaker_row(page, "big"), "Force open").click()
    confirm(page, "it is down")
    expect_landed(page, "it is down", "Applied on 1 of 1")
    assert router.ask() == {"text": "Hello from small"}


def test_a_change_that_the_router_cannot_obey_is_never_shown_as_applied(attach, server):
    router = attach()
    retries = router.change(kind="setting", name="max_retries", target="big", value=3)
    trial = router.change(kind="deadline", path="big", deadline_ms=900, share=0.5)
    for version, status in ((retries, "refused"), (trial, "received")):
        eventually(lambda: [each[0] for each in rollout(server, router.service, version)[2].values()] == [status])  # noqa: B023
    server.change(router.service, kind="undo", version=trial)
