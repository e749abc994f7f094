import pytest
from hypothesis import given

from insights.traffic.bad_requests import BadCount
from insights.traffic.outcomes import classify, classify_record
from tests.insights.tallies import answered, any_traffic, failed, fell_back, late, miss, quickly, shadow, tally

MIXED = tally(
    answered(60),
    fell_back(5, miss("skipped")),
    fell_back(20),
    failed(4, "rate_limited", error="key_requests_per_minute"),
    failed(9, path="fallback", after=[miss("error")]),
    failed(2, "shed"),
)


def counts(outcomes):
    return {
        name: n for name in ("primary", "routed", "fell_back", "refused", "failed") if (n := getattr(outcomes, name))
    }


def shares(outcomes):
    return *map(outcomes.path_share, (outcomes.primary, outcomes.on_fallback)), outcomes.share(outcomes.unanswered)


def test_each_request_is_counted_once_however_many_attempts_it_made():
    found = classify(MIXED, "primary")
    assert counts(found) == {"primary": 60, "routed": 5, "fell_back": 20, "refused": 4, "failed": 11}
    assert (found.requests, found.on_fallback, found.unanswered) == (100, 25, 15)
    assert shares(found) == (0.6, 0.25, 0.15)
    assert (found.owed_an_answer, found.meant_for_primary) == (BadCount(96, 11), BadCount(91, 31))


def test_requests_that_the_app_began_on_another_path_were_never_meant_for_the_primary():
    chosen, small_failed = {"chose_first_path": True}, [miss("error", path="fallback")]
    traffic = tally(
        answered(30, **chosen),
        answered(1, after=small_failed, **chosen),
        fell_back(4, **chosen),
        answered(20, path="fallback", **chosen),
        failed(2, path="fallback", **chosen),
        failed(3, after=small_failed, **chosen),
    )
    found = classify(traffic, "primary")
    assert counts(found) == {"primary": 31, "routed": 20, "fell_back": 4, "failed": 5}
    assert found.meant_for_primary == BadCount(38, 7)
    assert counts(classify(traffic, "fallback")) == {"primary": 24, "routed": 30, "fell_back": 1, "failed": 5}
    assert counts(classify(traffic)) == {"primary": 55, "failed": 5}


def test_with_no_primary_known_only_the_share_with_no_answer_can_be_told():
    assert counts(classify(MIXED)) == {"primary": 85, "refused": 4, "failed": 11}
    assert shares(classify(MIXED)) == (None, None, 0.15)


def test_late_and_shadow_calls_are_no_requests_and_no_requests_give_no_shares():
    found = classify(tally(late(3, 900), shadow(4), shadow(2, cause="error")), "primary")
    assert (counts(found), shares(found)) == ({}, (None, None, None))


def test_skipping_a_path_other_than_the_primary_is_not_routing():
    cached = answered(7, path="cache", after=[miss("deadline"), miss("skipped", path="fallback")])
    assert counts(classify(tally(cached), "primary")) == {"fell_back": 7}


def test_a_routed_request_that_fails_has_failed_but_was_never_meant_for_the_primary():
    routed = fell_back(2, miss("skipped")) + failed(8, path="fallback", after=[miss("skipped")])
    found = classify(tally(routed, fell_back(5)), "primary")
    assert (counts(found), found.meant_for_primary) == ({"routed": 2, "fell_back": 5, "failed": 8}, BadCount(5, 5))


@pytest.mark.parametrize(
    ("records", "primary", "outcome"),
    [
        (answered(1, path="fallback"), "primary", "fell_back"),
        (answered(1, path="fallback"), None, "primary"),
        (answered(1, path="fallback", chose_first_path=True), "primary", "routed"),
        (fell_back(1, chose_first_path=True), "primary", "fell_back"),
        (fell_back(1), None, "fell_back"),
        (fell_back(1, miss("skipped")), None, "routed"),
        (failed(1, path="fallback", after=[miss("skipped")]), "primary", "failed"),
        (failed(1, "rate_limited", error="key_tokens_per_hour"), None, "refused"),
        (failed(1, "rate_limited", error="tokens_per_hour"), None, "failed"),
        (failed(1, "rate_limited"), None, "failed"),
    ],
)
def test_one_request_goes_by_the_primary_or_else_by_the_path_that_it_tried_first(records, primary, outcome):
    assert counts(classify_record(records[0], primary)) == {outcome: 1}


@quickly
@given(any_traffic)
def test_outcomes_add_up_to_the_requests_and_agree_with_those_of_each_record(records):
    whole, each = classify(tally(records), "primary"), [counts(classify_record(one, "primary")) for one in records]
    assert whole.requests == len(records)
    assert counts(whole) == {name: each.count({name: 1}) for one in each for name in one}
    if records:
        assert sum(shares(whole)) == pytest.approx(1)
