import pytest

from insights.fleet.chain import PathChain
from insights.quality.by_path import assess
from insights.quality.score_watch import Watch
from insights.traffic.summary import summarize
from model.config.services import ServiceSettings
from model.records import Origin
from model.rollups.tally import Tally
from model.rollups.timeline import Totals
from model.times import Range
from tests.insights.histories import NOW, ago, scores, traffic

CHAIN = PathChain.of([], ["primary", "fallback", "cache"], None)
MIX = traffic(450, 50) + scores(50, 0.78, "fallback") + scores(50, 0.91)


def assessed(cells, watches=None, **score):
    settings = ServiceSettings(scores={"faithfulness": score})
    summary = summarize(Totals(Range(ago(hours=1), NOW), Origin.RECORDS, Tally(cells)), CHAIN, settings)
    return assess(summary, watches or {}, settings, NOW).scores


def test_a_worse_fallback_is_shown_with_its_gap_and_the_blend_goes_by_traffic():
    shown = assessed(MIX)["faithfulness"]
    primary, fallback = shown.paths["primary"], shown.paths["fallback"]
    assert (shown.blend.mean, shown.unscored_share) == (pytest.approx(0.897), 0)
    assert (fallback.share, fallback.count, fallback.coverage, fallback.versus_primary) == (0.1, 50, 1, "worse")
    assert (fallback.mean, fallback.gap) == pytest.approx((0.78, -0.13))
    assert (fallback.low, fallback.high) == pytest.approx((0.7714, 0.7886), abs=0.0001)
    assert (primary.gap, primary.versus_primary, primary.coverage) == (None, None, pytest.approx(1 / 9))


def test_where_lower_is_better_the_same_gap_is_for_the_better():
    shown = assessed(MIX, lower_is_better=True)["faithfulness"]
    assert (shown.lower_is_better, shown.paths["fallback"].versus_primary) == (True, "better")


def test_the_scored_paths_come_in_the_chains_order_each_with_its_own_floor():
    shown = assessed(MIX, floor=0.85, path_floors={"fallback": 0.7})["faithfulness"]
    assert shown.floor == 0.85
    assert [(name, path.floor) for name, path in shown.paths.items()] == [("primary", 0.85), ("fallback", 0.7)]


def test_with_the_primary_unscored_there_is_no_gap_and_its_answers_are_outside_the_blend():
    shown = assessed(traffic(75, 25, failed=100) + scores(25, 0.78, "fallback"))["faithfulness"]
    fallback = shown.paths["fallback"]
    assert (shown.unscored_share, fallback.gap, fallback.versus_primary) == (0.75, None, "too_few")


def test_a_path_with_no_score_in_the_range_has_no_mean_but_an_age():
    watch = Watch("learning", ago(hours=3))
    shown = assessed(traffic(1, 1), {("faithfulness", "fallback"): watch})["faithfulness"]
    fallback = shown.paths["fallback"]
    assert (shown.blend, shown.unscored_share, list(shown.paths)) == (None, 1, ["fallback"])
    assert (fallback.mean, fallback.count, fallback.coverage) == (None, 0, 0)
    assert (fallback.age_s, fallback.watch) == (3 * 3600, watch)


def test_a_range_with_no_answers_has_no_coverage_rather_than_none_scored():
    assert assessed([]) == {}
    shown = assessed([], {("faithfulness", "cache"): Watch("steady", ago(days=1))})["faithfulness"]
    assert (shown.unscored_share, shown.paths["cache"].coverage, shown.paths["cache"].share) == (None, None, None)
