"""Quick versions of benchmarks/alerts. All traffic is simulated."""

import numpy as np
import pytest

from benchmarks.alerts import pages, quality
from benchmarks.alerts.looks import LOOK_MS, Looks
from benchmarks.alerts.page_worlds import AT_ONE_A_SECOND, QUIET_WORLDS, Incident, traffic
from benchmarks.alerts.quality_worlds import SCORE_WORLDS
from benchmarks.alerts.rollups import DAY_MS, MINUTE_MS
from insights.stats import drift_test

SKEWED = np.array([5.0] * 94 + [3] * 3 + [1] * 3)
WORLDS = {each.name: each for each in (*SCORE_WORLDS, *QUIET_WORLDS, *AT_ONE_A_SECOND)}


@pytest.mark.parametrize("name", ["conversations that score alike", "conversations, drift and a daily cycle"])
def test_scores_that_are_not_independent_raise_alerts_only_if_they_are_taken_to_be(name, monkeypatch):
    assert len(quality.false_alerts(WORLDS[name], SKEWED, seed=0, days=3).critical) <= 1
    monkeypatch.setattr(drift_test, "_TO_FIRE_ON_SWINGS", 0)
    assert len(quality.false_alerts(WORLDS[name], SKEWED, seed=0, days=3).critical) > 1


def test_a_drop_is_caught_in_a_median_of_250_scores_that_come_in_conversations():
    assert np.median([quality.scores_to_catch(WORLDS["conversations"], SKEWED, seed) for seed in range(5)]) <= 250


@pytest.mark.parametrize("name", ["steady, 1/s, 18%", "conversations, 5/s, 18%"])
def test_a_share_that_hovers_near_its_threshold_pages_only_by_the_threshold_alone(name):
    assert pages.false_pages(WORLDS[name], seed=0, days=0.2) == []
    assert pages.false_pages(WORLDS[name], seed=0, days=0.2, by_threshold_alone=True)


def test_a_quiet_service_is_not_paged_for_its_few_failures():
    assert pages.false_pages(WORLDS["a request a minute, 5%"], seed=0, days=3) == []


def test_real_incidents_page_in_time_on_a_service_that_drifts():
    world = WORLDS["drift, 1/s, 5%"]
    assert max(pages.paged_after_s(world, pages.UNANSWERED, seed)[0] for seed in range(3)) <= 600
    outage = pages.paged_after_s(world, pages.OUTAGE, 0)
    assert outage <= pages.paged_after_s(world, pages.OUTAGE, 0, by_threshold_alone=True) <= [60]


def test_a_share_that_stays_just_over_its_threshold_pages_once():
    [after_s] = pages.paged_after_s(WORLDS["steady, 1/s, 5%"], pages.JUST_OVER, 0, hours=1, to_the_end=True)
    assert after_s <= 900


def test_the_looks_that_the_simulation_skips_change_no_alert():
    rng = np.random.default_rng(0)
    blip = Incident("blip", failing=0.3, falling_back=0.6, lasts_s=240)
    seen = traffic(WORLDS["drift, 1/s, 18%"], 1.1, rng, None).struck(blip, DAY_MS + 15 * MINUTE_MS, rng)
    fired = []
    for skips in (True, False):
        looks = Looks(seen.rollups(), seen.settings, skips=skips)
        count = len([*looks.at_everything(DAY_MS, DAY_MS + 40 * MINUTE_MS, 60 * LOOK_MS)])
        fired.append([(each.rule, each.fired_at, each.ended_at) for each in looks.alerts if each.fired_at])
        assert (count < 480) == skips
    assert fired[0] == fired[1] != []
