import pytest

from insights.fleet.chain import PathChain
from insights.whatif.deadline_preview import DeadlinePreview
from insights.whatif.inputs import Evidence, PathConfig
from insights.whatif.predictor import Predictor
from model.changes.forecasts import Estimate
from model.config.services import ObjectiveSettings
from model.errors import Refused
from tests.insights.tallies import CHAIN, answered, served, totals


def preview(*traffic, chain=CHAIN, **objectives):
    seen = totals(*traffic)
    predictor = Predictor(Evidence(seen.tally, chain, {"primary": PathConfig(800)}), "primary")
    return DeadlinePreview("primary", seen.range, predictor, ObjectiveSettings(**objectives))


def test_it_says_what_it_rests_on_and_what_each_path_would_answer():
    seen = preview(served(400, finish_every=4))
    assert (seen.live_ms, seen.requests, seen.cut_off, seen.finished) == (800, 400, 200, 50)
    then = seen.at(600)
    assert then.paths == pytest.approx({"primary": 0.25, "fallback": 0.75}, abs=0.01)
    assert (then.deadline_ms, then.failed_share.estimate, then.warnings) == (600, 0, [])


def test_no_share_is_shown_for_a_path_with_no_name_or_where_there_are_only_bounds():
    assert preview(answered(50, 500), chain=PathChain.of([], ["primary"], None)).at(400).paths == {"primary": 0}
    unknown = preview(served(100)).at(1000)
    assert (unknown.paths, "finish_rate" in unknown.warnings[0]) == ({}, True)


def test_the_curve_falls_from_all_to_none_through_the_live_deadline_and_holds_the_recommendation():
    seen = preview(served(400, (600, 950), finish_every=3), wait_ms=2000)
    shares = {each.deadline_ms: each.fallback_share.estimate for each in seen.curve}
    assert list(shares.values()) == sorted(shares.values(), reverse=True)
    assert (shares[min(shares)], shares[800], shares[max(shares)]) == pytest.approx((1, 3 / 7, 0), abs=0.005)
    assert seen.recommended.deadline_ms in [ms for ms in shares if 945 <= ms <= 1000]


def test_no_calls_give_no_numbers():
    seen = preview()
    assert (seen.at(900).fallback_share, seen.curve, seen.recommended) == (Estimate(), [], None)


@pytest.mark.parametrize("deadline_ms", [0, 3_600_001, float("nan")])
def test_a_deadline_that_could_not_be_set_is_refused(deadline_ms):
    with pytest.raises(Refused, match="from 1 to"):
        preview(answered(50)).at(deadline_ms)
