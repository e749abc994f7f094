import pytest

from insights.quality.score_watch import watch
from model.config.services import ServiceSettings
from model.rollups.tally import Cell, Metric
from tests.insights.histories import NOW, ago, alert, history, scores, spell, traffic


def scored(minutes, mean):
    return spell(minutes, traffic(primary=10) + scores(10, mean))


def watched(*spells, alerts=(), path="primary", **score):
    return watch(history(*spells), ServiceSettings(scores={"faithfulness": score}), alerts, NOW)["faithfulness", path]


def about(rule, minutes_ago, **fields):
    return [alert(rule, "primary", "faithfulness", since=ago(minutes=minutes_ago), **fields)]


def test_a_path_is_learning_until_it_has_forty_scores():
    assert watched(spell(1, scores(39, 0.9))).standing == "learning"
    steady = watched(spell(1, scores(40, 0.9)), spell(3))
    assert (steady.standing, steady.scored_at) == ("steady", ago(minutes=3))


def test_a_drop_on_a_small_path_is_found_with_its_start_and_leaves_the_others_steady():
    spells = [spell(n, scores(28, 0.91) + scores(2, mean, "cache")) for n, mean in ((50, 0.78), (8, 0.45))]
    small = watched(*spells, path="cache")
    assert (small.standing, small.drop.since, small.drop.count) == ("dropped", ago(minutes=8), 16)
    assert (small.drop.reference, small.drop.mean) == pytest.approx((0.78, 0.45))
    assert watched(*spells).standing == "steady"


def test_a_drop_must_be_as_large_as_min_drop():
    assert watched(scored(30, 0.9), scored(10, 0.8), min_drop=0.09).standing == "dropped"
    assert watched(scored(30, 0.9), scored(10, 0.8), min_drop=0.11).standing == "steady"


def test_where_lower_is_better_it_is_a_rise_that_counts():
    risen = watched(scored(20, 0.1), scored(4, 0.5), lower_is_better=True, floor=0.3)
    assert (risen.drop.mean, risen.under_floor.reference) == pytest.approx((0.5, 0.3))
    assert watched(scored(20, 0.5), scored(4, 0.1), lower_is_better=True).standing == "steady"


def test_counters_alone_show_a_drop_but_not_where_their_coarseness_could_explain_it():
    def counters(count):
        return [
            spell(1, [Cell(Metric.SCORE, "primary", "faithfulness", "", count, count * mean, count * mean)])
            for mean in (0.9, 0.7)
        ]

    drop = watched(*counters(500)).drop
    assert (drop.reference, drop.mean) == pytest.approx((0.9, 0.7))
    assert watched(*counters(50)).drop is None


def test_scores_over_two_days_old_start_no_alert():
    fell = scored(30, 0.9) + scored(4, 0.5)
    fresh, stale = watched(fell, spell(48 * 60), floor=0.8), watched(fell, spell(48 * 60 + 1), floor=0.8)
    assert (fresh.drop.count, fresh.under_floor.count) == (40, 40)
    assert (stale.drop, stale.under_floor) == (None, None)


def test_while_an_alert_fires_the_scores_are_held_to_what_they_fell_from():
    firing = about("quality_drop", 30, baseline=0.9)
    assert watched(scored(30, 0.5)).drop is None
    assert watched(scored(30, 0.5), alerts=firing).drop.reference == 0.9
    assert watched(scored(25, 0.5), scored(5, 0.7), alerts=firing).drop.reference == 0.9
    assert watched(scored(25, 0.5), scored(5, 0.9), alerts=firing).drop is None


def test_a_fall_that_has_lasted_a_week_is_the_baseline():
    assert watched(scored(30, 0.5), alerts=about("quality_drop", 7 * 1440 - 1, baseline=0.9)).standing == "dropped"
    assert watched(scored(30, 0.5), alerts=about("quality_drop", 7 * 1440 + 1, baseline=0.9)).standing == "steady"


def test_the_fall_that_an_ended_alert_was_about_is_not_found_again():
    spells = scored(30, 0.9), scored(10, 0.5), spell(2)
    assert watched(*spells).standing == "dropped"
    assert watched(*spells, alerts=about("quality_drop", 12, clear_since=ago(minutes=2), ended_at=NOW)).drop is None


def test_a_path_is_held_to_the_floor_unless_it_has_a_lower_one_of_its_own():
    assert watched(scored(4, 0.78), floor=0.85, path_floors={"cache": 0.7}).standing == "under_floor"
    assert watched(scored(4, 0.78), floor=0.85, path_floors={"primary": 0.7}).standing == "steady"


def test_a_floor_alert_lasts_on_less_evidence_than_it_took_and_ends_over_the_floor():
    firing = about("quality_floor", 4)
    assert watched(scored(4, 0.845), floor=0.85).standing == "steady"
    assert watched(scored(4, 0.845), floor=0.85, alerts=firing).standing == "under_floor"
    assert watched(scored(2, 0.6), scored(2, 0.9), floor=0.85, alerts=firing).standing == "steady"


@pytest.mark.parametrize(("minutes", "late_by", "unscored"), [(19, "15m", None), (20, "15m", 100), (60, "2h", None)])
def test_scores_have_stopped_once_twenty_five_are_later_than_allowed(minutes, late_by, unscored):
    one_in_four = spell(20, traffic(primary=20) + scores(5, 0.9))
    found = watched(one_in_four, spell(minutes, traffic(primary=20)), late_by=late_by)
    assert (found.unscored, found.standing) == (unscored, "stopped" if unscored else "steady")


def test_a_path_that_answers_nothing_or_was_hardly_ever_scored_is_not_missing_scores():
    assert watched(scored(20, 0.9), spell(60, traffic(fallback=50))).unscored is None
    assert watched(scored(1, 0.9), spell(60, traffic(primary=50))).unscored is None
