import pytest

from insights.diagnosis.root_cause import IncidentData, find_root_cause
from model.changes.change import Change
from tests.insights.tallies import CHAIN, NOON, answered, failed, fell_back, late, miss, stage, tally


def why(*traffic, path="primary", cause=None, changes=()):
    return find_root_cause(IncidentData(tally(*traffic), CHAIN, changes), path, cause)


def change(name, target, value):
    who = {"actor": "ana", "reason": "bad index", "time": NOON}
    return Change(
        service="rag", version=1, fingerprint="f", kind="setting", name=name, target=target, value=value, **who
    )


@pytest.mark.parametrize(
    ("attempt", "kind", "cause", "advice"),
    [
        (miss("deadline", 803), "deadline", "its 800 ms deadline", "capacity to primary"),
        (miss("error", error="APIError 429"), "provider_limit", "APIError 429", "quota"),
        (miss("error", error="RateLimitError"), "provider_limit", "RateLimitError", "quota"),
        (miss("error", error="AuthenticationError 401"), "errors", "AuthenticationError 401", "the key"),
        (miss("error", error="APIError 403"), "errors", "403", "the key"),
        (miss("error", error="OSError 14290"), "errors", "OSError", "depends on"),
        (miss("error"), "errors", "fails with errors", "depends on"),
        (miss("empty", 5), "empty", "empty", "index"),
        (miss("saturated"), "saturated", "thread", "timeout"),
        (miss("budget", 200), "budget", "caller's own deadline", "Raise the budget"),
        (miss("breaker_open"), "breaker_open", "breaker of primary is open", "probes"),
        (miss("forced_open"), "forced_open", "primary was forced open", "Auto"),
        (miss("rate_limited", error="tokens_per_minute"), "rate_limit", "limit on tokens per minute", "caller"),
        (miss("rate_limited", error="tenant"), "rate_limit", "limit tenant", "caller"),
        (miss("moderated"), "unexplained", '"moderated"', "requests"),
    ],
)
def test_the_advice_fits_the_cause(attempt, kind, cause, advice):
    found = why(answered(5), fell_back(5, attempt))
    assert (found.kind, found.stage) == (kind, None)
    assert cause in found.cause
    assert advice in found.advice


def test_records_that_do_not_say_why_they_fell_back_are_asked_to():
    found = why(answered(5, path="fallback"))
    assert (found.kind, "earlier_attempts" in found.advice) == ("unexplained", True)


def test_skipping_the_path_on_purpose_is_never_the_cause_and_a_given_cause_is_kept():
    assert why(fell_back(50, miss("skipped")), fell_back(5)).kind == "deadline"
    assert why(fell_back(50), fell_back(5, miss("empty")), cause="empty").kind == "empty"


def test_an_empty_cache_gets_advice_for_caches():
    assert "refill" in why(failed(5, "empty", path="Semantic-Cache"), path="Semantic-Cache").advice


def test_the_slow_stage_is_blamed_and_not_the_one_that_was_running_at_the_deadline():
    stages = stage("rerank", 700), stage("llm", 100, "deadline")
    found = why(
        answered(50, stages=(stage("rerank", 30), stage("llm", 70))),
        fell_back(50, miss("deadline", 800, stages=stages)),
    )
    assert (found.stage, "rerank fewer documents" in found.advice) == ("rerank", True)


@pytest.mark.parametrize(("in_stage", "blamed"), [(4, None), (6, "llm")])
def test_a_stage_is_blamed_only_for_errors_that_are_mostly_its_own(in_stage, blamed):
    staged = fell_back(in_stage, miss("error", stages=(stage("llm", 5, "error"),)))
    assert why(staged, fell_back(10 - in_stage, miss("error"))).stage == blamed


def test_five_finished_calls_show_how_long_the_cut_off_ones_need():
    assert "finish" not in why(fell_back(20), late(4, 1200), late(9, 8000, cause="deadline")).cause
    assert "about 1,200 ms" in why(fell_back(20), late(5, 1200)).cause


def test_a_deadline_that_has_been_changed_since_is_given_as_it_is_now():
    assert "now 1,000 ms" in why(fell_back(5), changes=[change("deadline_ms", "primary", 1000)]).cause
    for other in (change("deadline_ms", "primary", 780), change("deadline_ms", "fallback", 1000)):
        assert "its 800 ms deadline" in why(fell_back(5), changes=[other]).cause


def test_behind_an_open_breaker_the_probes_show_the_cause():
    found = why(fell_back(95, miss("breaker_open")), fell_back(5))
    assert (found.kind, "800 ms" in found.cause, "breaker of primary is open" in found.cause) == (
        "deadline",
        True,
        True,
    )


def test_the_probes_of_a_stage_may_be_on_another_path_that_needs_it():
    blocked = miss("breaker_open", stages=(stage("llm", 0, "breaker_open"),))
    found = why(failed(5, path="fallback", error="APIError 429", stages=(stage("llm", 9, "error"),), after=[blocked]))
    assert (found.kind, found.stage, "breaker of llm is open" in found.cause) == ("provider_limit", "llm", True)


@pytest.mark.parametrize(("target", "blamed"), [("rerank", "rerank"), ("primary", None)])
def test_an_override_is_named_with_who_and_why(target, blamed):
    changes = [
        change("forced", "fallback", "open"),
        change("forced", "llm", "closed"),
        change("forced", target, "open"),
    ]
    found = why(fell_back(5, miss("forced_open")), changes=changes)
    assert (found.stage, f"ana forced {target} open" in found.cause, "bad index" in found.cause) == (blamed, True, True)


def test_only_critical_load_brings_the_advice_to_pin_the_level():
    rerouted = fell_back(20, miss("shed"), level="high")
    high, critical = why(rerouted), why(rerouted, failed(3, "shed", error="queued", level="critical"))
    assert (high.kind, "critical" in high.cause, "queue" in high.cause, "Pin" in high.advice) == (
        "high_load",
        *[False] * 3,
    )
    assert ("critical" in critical.cause, "3 requests" in critical.cause, "Pin" in critical.advice) == (True,) * 3
