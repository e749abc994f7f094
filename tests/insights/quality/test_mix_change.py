from random import Random

import pytest

from insights.alerts.quality import watched
from insights.alerts.rule_results import Clear
from insights.quality.score_watch import watch
from model.config.services import ServiceSettings
from model.rollups.tally import Cell, Metric
from tests.insights.histories import NOW, ago, alert, cell, fired, history, scores, spell


def answers(count, mean, path="primary"):
    return cell(Metric.ANSWERED, path, count) + scores(count, mean, path)


EASY = answers(14, 0.9)
USUAL = spell(60, EASY + answers(6, 0.5, "fallback"))
TAKEN_ON = EASY + answers(6, 0.55)


def watches(*spells, alerts=(), **score):
    found = watch(history(*spells), ServiceSettings(scores={"faithfulness": score}), alerts, NOW)
    return {path: each for (_, path), each in found.items()}


def test_a_primary_that_takes_on_the_hard_questions_has_a_new_mix_and_no_drop():
    primary = watches(USUAL, spell(15, TAKEN_ON))["primary"]
    mix = primary.mix_change
    assert (primary.drop, primary.standing, mix.since) == (None, "steady", ago(minutes=15))
    assert (mix.mean_before, mix.mean, mix.share_before, mix.share) == pytest.approx((0.9, 0.795, 0.7, 1))
    assert (mix.blend_before, mix.blend) == pytest.approx((0.78, 0.795))


def test_both_means_may_fall_with_nobody_worse_off():
    hardest = answers(2, 0.2, "fallback")
    found = watches(
        spell(60, EASY + answers(4, 0.6, "fallback") + hardest), spell(60, EASY + answers(4, 0.6) + hardest)
    )
    assert [(each.drop, each.mix_change.mean < each.mix_change.mean_before) for each in found.values()] == [
        (None, True)
    ] * 2


def test_where_lower_is_better_the_mean_rises():
    usual, now = answers(14, 0.1) + answers(6, 0.5, "fallback"), answers(14, 0.1) + answers(6, 0.45)
    assert watches(spell(60, usual), spell(15, now), lower_is_better=True)["primary"].mix_change
    assert watches(spell(60, usual), spell(15, answers(14, 0.1) + answers(6, 0.9)), lower_is_better=True)[
        "primary"
    ].drop


@pytest.mark.parametrize(
    ("path", "now"),
    [
        pytest.param("primary", answers(14, 0.8) + answers(6, 0.9, "fallback"), id="the share is the same"),
        pytest.param("primary", answers(14, 0.8) + answers(6, 0.45), id="all answers are worse"),
        pytest.param("primary", EASY + answers(6, 0.1), id="the questions taken on were better off before"),
        pytest.param("primary", answers(20, 0.8), id="the blend holds, but no question scores as it did"),
        pytest.param("fallback", answers(18, 0.9) + answers(2, 0.2, "fallback"), id="a shrinking path has broken"),
    ],
)
def test_a_real_fall_is_found_whatever_the_shares_do(path, now):
    found = watches(USUAL, spell(15, now))[path]
    assert (found.standing, found.mix_change) == ("dropped", None)


def test_a_real_fall_after_a_change_of_mix_is_measured_from_the_new_mix():
    drop = watches(USUAL, spell(120, TAKEN_ON), spell(10, answers(14, 0.75) + answers(6, 0.4)))["primary"].drop
    assert (drop.since, drop.reference) == (ago(minutes=10), pytest.approx(0.795))


def test_a_share_that_moved_long_ago_does_not_account_for_a_fall():
    assert watches(USUAL, spell(30, answers(20, 0.9)), spell(10, TAKEN_ON))["primary"].drop


def test_with_no_scores_on_the_fallback_nothing_shows_that_nobody_is_worse_off():
    assert watches(spell(60, EASY + cell(Metric.ANSWERED, "fallback", 6)), spell(15, TAKEN_ON))["primary"].drop


def test_an_alert_that_turns_out_to_be_about_the_mix_ends_and_does_not_come_back():
    past, settings = history(USUAL, spell(30, TAKEN_ON)), ServiceSettings()
    about = {"path": "primary", "subject": "faithfulness", "since": ago(minutes=30), "baseline": 0.9}
    firing = alert("quality_drop", **about)
    assert list(watched(watch(past, settings, [firing], NOW), settings, (), fired(firing), NOW)) == [Clear(firing.key)]
    ended = alert("quality_drop", **about, clear_since=ago(minutes=20), ended_at=ago(minutes=19))
    assert list(watched(watch(past, settings, [ended], NOW), settings, (), fired(ended), NOW)) == []


@pytest.mark.parametrize("seed", [0, 2, 6])
def test_noisy_scores_on_a_mix_that_changes_gradually_show_no_drop_at_any_look(seed):
    rng = Random(seed)

    def minute(reach):
        cells = []
        for hardness in (rng.random() for _ in range(40)):
            path, value = "primary" if hardness < reach else "fallback", rng.gauss(0.95 - 0.5 * hardness, 0.05)
            score = Cell(Metric.SCORE, path, "faithfulness", "", 1, value, value**2, value, value)
            cells += cell(Metric.ANSWERED, path, 1) + [score] * (rng.random() < 0.5)
        return spell(1, cells)

    minutes = [minute(0.6 + 0.35 * min(1, max(0, index - 60) / (1 + 3 * seed))) for index in range(120)]
    looks = [watches(*minutes[:end]) for end in range(62, 121, 4)]
    assert [each.drop for look in looks for each in look.values() if each.drop] == []
    assert looks[-1]["primary"].mix_change


def test_a_baseline_that_a_forced_breaker_raised_is_no_reason_for_an_alert_and_hides_no_drop():
    """The fallback's share is, by chance, as it was on average, but most of its scores are from the forced time."""
    past = spell(200, answers(20, 0.9) + answers(1, 0.5, "fallback")), spell(20, answers(20, 0.85, "fallback"))
    found = watches(*past, spell(30, answers(18, 0.9) + answers(2, 0.5, "fallback")))["fallback"]
    assert (found.drop, found.mix_change.share_before) == (None, 1)
    assert watches(*past, spell(30, answers(18, 0.9) + answers(2, 0.3, "fallback")))["fallback"].drop
