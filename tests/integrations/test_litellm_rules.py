"""The rules of the LiteLLM integration that need no LiteLLM."""

import math
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from breakerboard._protocol.records import Attempt
from breakerboard.integrations.litellm import attach
from breakerboard.integrations.litellm._group_service import Orders
from breakerboard.integrations.litellm._groups import MOST_PATHS, ModelGroups, service_name
from breakerboard.integrations.litellm._request import is_callers_mistake
from breakerboard.integrations.litellm._turn import GroupTurn
from breakerboard.integrations.litellm._usage import CallUsage

DEPLOYMENT = {"model_name": "big", "litellm_params": {"model": "azure/east"}, "model_info": {"base_model": "gpt-4o"}}


def groups_of(names, fallbacks, timeout=None, cooling=None, config=None, **params):
    models = [
        {"model_name": name, "litellm_params": params.get(name, {}), "model_info": {"id": str(place)}}
        for place, name in enumerate(names)
    ]
    router = SimpleNamespace(
        model_list=models,
        model_group_alias={},
        fallbacks=fallbacks,
        timeout=timeout,
        **dict.fromkeys(("stream_timeout", "num_retries", "retry_policy", "model_group_retry_policy")) | (config or {}),
        get_model_list=lambda model_name: [each for each in models if each["model_name"] == model_name],
        cooldown_cache=SimpleNamespace(get_cooldown_cache_key=str, in_memory_cache=SimpleNamespace(cache_dict=cooling)),
    )
    return ModelGroups(router, lambda entries, group: next((each[group] for each in entries if group in each), None))


@pytest.mark.parametrize(
    ("fallbacks", "chains"),
    [
        ([], []),
        ([{"a": ["b", "c"]}, {"b": ["d"]}], ["abdc", "bd"]),
        ([{"a": ["b"]}, {"b": ["a"]}], ["ab", "ba"]),
        ([{"a": ["a"]}, {"z": ["a"]}], []),
        ([{"a": [{"model": "c", "temperature": 0}]}], ["ac"]),
        (["c", "d"], ["acd", "bcd", "cd", "dc"]),
    ],
)
def test_a_chain_is_in_litellms_order_with_each_group_once(fallbacks, chains):
    assert ["".join(chain) for chain in groups_of("abcd", fallbacks).chains().values()] == chains


def test_a_chain_is_no_longer_than_a_report_may_be():
    names = [f"group-{n}" for n in range(200)]
    assert len(groups_of(names, [{names[0]: names}]).chains()[names[0]]) == MOST_PATHS


@pytest.mark.parametrize(
    ("config", "params", "deadline_ms"),
    [
        ({}, {}, 30_000),
        ({}, {"timeout": "1.5"}, 1500),
        ({}, {"timeout": 5, "stream_timeout": 5}, 5000),
        ({}, {"timeout": 6000}, None),
        ({}, {"timeout": object()}, None),
        ({}, {"stream_timeout": 1}, None),
        ({"stream_timeout": 1}, {}, None),
        ({}, {"num_retries": 1}, None),
        ({"num_retries": 1}, {}, None),
        ({"model_group_retry_policy": {"a": {}}}, {}, None),
    ],
)
def test_a_timeout_is_a_paths_deadline_only_if_it_limits_every_whole_turn(config, params, deadline_ms):
    chains = groups_of("ab", [{"a": ["b"]}], timeout=30, config=config, a=params).chains()
    assert chains["a"]["a"].deadline_ms == deadline_ms


def test_a_path_is_conditional_unless_ordinary_fallbacks_lead_to_it():
    config = {"context_window_fallbacks": [{"a": ["c"]}, {"b": ["d"]}]}
    chain = groups_of("abcde", [{"a": ["b", "c"]}, {"d": ["e"]}], config=config).chains()["a"]
    assert [name.upper() if path.is_conditional else name for name, path in chain.items()] == list("abcDE")


def test_a_name_comes_from_the_config_and_never_from_the_caller():
    groups = groups_of(["gpt", "openai/*", "openai/gpt-*"], [])
    asked = ["gpt", "openai/my secret", "openai/gpt-5", "my secret", None]
    assert list(map(groups.name_of, asked)) == ["gpt", "openai/*", "openai/gpt-*", "(other)", "(other)"]
    assert list(map(service_name, ["gpt-4.1", "openai/gpt-4o", ".."])) == ["gpt-4.1", "openai-gpt-4o", "--"]


def test_a_group_is_open_until_the_first_of_its_cooldowns_ends():
    running, ended = ({"timestamp": time.time() - 1000, "cooldown_time": each} for each in (5000, 5))
    found = [{"0": running, "1": running}, {"0": running, "1": ended}, {"0": running}, None]
    assert [groups_of("aa", [], cooling=each).state("a") for each in found] == ["open", "closed", "closed", "unknown"]


def error(name, status):
    return type(name, (Exception,), {"status_code": status})("a secret")


BAD, DOWN = error("BadRequestError", 400), error("APIError", 500)
LONG, CENSORED = error("ContextWindowExceededError", 400), error("ContentPolicyViolationError", 400)


def turn_that(outcome):
    turn = GroupTurn("big", 0, Orders(in_code_ms=1000), math.inf)
    if isinstance(outcome, Exception):
        turn.aim_at(DEPLOYMENT, 1)
        turn.fail_try(outcome, 1)
    else:
        turn.cause = outcome
    return turn


@pytest.mark.parametrize(
    ("outcomes", "is_mistake"),
    [
        ([BAD, BAD], True),
        ([BAD, DOWN], True),
        (["forced_open", BAD], False),
        (["breaker_open", BAD], False),
        ([LONG, BAD], True),
        ([LONG, LONG], True),
        ([BAD, None], False),
        ([DOWN, BAD], False),
        ([LONG, DOWN], False),
        ([CENSORED, DOWN], False),
        (["breaker_open", LONG], False),
        (["forced_open", "breaker_open"], False),
    ],
)
def test_a_request_is_the_callers_mistake_only_if_the_group_that_it_was_meant_for_refused_it(outcomes, is_mistake):
    assert is_callers_mistake(list(map(turn_that, outcomes))) == is_mistake


def test_only_the_clients_own_timeout_is_a_deadline():
    assert [turn_that(error("Timeout", status)).cause for status in (408, 504)] == ["deadline", "error"]


def test_a_failure_stays_the_cause_when_no_retry_can_follow_it():
    cooled, waiting = turn_that(DOWN), turn_that(DOWN)
    cooled.fail_try(error("RouterRateLimitError", 429), 2, is_cooling=True)
    waiting.cut_off()
    limited = turn_that(DOWN)
    for _ in range(2):
        limited.aim_at(DEPLOYMENT)
        limited.fail_try(ValueError("No deployments available for selected model."), 2)
    ends = [(each.cause, each.error, each.retries) for each in (cooled, waiting, limited)]
    assert ends == [("error", "APIError 500", [])] * 3


def test_the_time_left_takes_few_values_and_is_never_too_short():
    turn = GroupTurn("big", 0, Orders(live_ms=60_000), math.inf)
    left_s = {ms / 1000: turn.rough_left_s(60 - ms / 1000) for ms in range(10, 60_000, 7)}
    assert len(set(left_s.values())) < 60
    assert all(0.999 * exact <= rough <= 1.2 * exact for exact, rough in left_s.items())


def test_a_model_that_litellm_cannot_price_is_left_to_the_servers_prices():
    usage = CallUsage()
    counts = {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 60}, "completion_tokens": 20}
    usage.read_whole({"usage": counts, "_hidden_params": {"response_cost": 0.0}})
    written = usage.written_into(Attempt("big", 5), DEPLOYMENT, lambda *_: 0.0, is_named=True, is_cut=False)
    assert written == Attempt("big", 5, model="gpt-4o", input_tokens=100, cached_tokens=60, output_tokens=20)


def test_attach_says_what_it_takes():
    with pytest.raises(TypeError, match=r"takes a litellm\.Router"):
        attach("gpt-4o")


def test_importing_the_integration_needs_no_litellm_and_starts_no_thread():
    app = "import sys, threading, breakerboard.integrations.litellm\n"
    app += "print(threading.active_count(), 'litellm' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", app], text=True).split() == ["1", "False"]
