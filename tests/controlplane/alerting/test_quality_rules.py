from datetime import timedelta
from random import Random

import pytest

from model.records import Origin
from model.rollups.tally import Cell, Metric
from model.times import Range, to_ms
from queries.objectives import error_budgets, objectives
from queries.quality import quality
from store import catalog
from store.engine import key_values
from store.rollups.delta import RollupDelta
from tests.support.alerting import AlertLoop, traffic
from tests.support.stored import SERVICE, ago, fell_back, record, score


def scored(make, mean, count):
    rng = Random(count)
    return [make(scores={"faithfulness": rng.gauss(mean, 0.03)}) for _ in range(count)]


def usual():
    return scored(record, 0.91, 28) + scored(fell_back, 0.78, 2)


def faithfulness(watchman):
    with watchman.view() as view:
        return quality(view, Range.last(timedelta(hours=1), view.now)).scores["faithfulness"]


def budgets(watchman):
    with watchman.view() as view:
        return {budget.objective.name: budget for budget in error_budgets(view).budgets}


def test_a_steadily_worse_fallback_is_shown_and_the_blend_goes_by_traffic(watchman):
    mix = [record(scores={"faithfulness": 0.91}), *traffic(primary=8), fell_back(scores={"faithfulness": 0.78})]
    watchman.fill(50, mix)
    watchman.run(1, mix)
    shown = faithfulness(watchman)
    fallback = shown.paths["fallback"]
    assert shown.blend.mean == pytest.approx(0.9 * 0.91 + 0.1 * 0.78)
    assert (fallback.versus_primary, fallback.count, fallback.coverage) == ("worse", 52, 1)
    assert (fallback.gap, fallback.age_s, fallback.watch.standing) == (pytest.approx(-0.13), 0, "steady")
    assert shown.paths["primary"].coverage == pytest.approx(1 / 9)
    assert not watchman.firing


def test_a_path_with_no_score_in_the_range_has_no_mean_but_an_age(watchman):
    watchman.send([fell_back(time=ago(hours=3), scores={"faithfulness": 0.7}), fell_back(), record()])
    shown = faithfulness(watchman)
    fallback = shown.paths["fallback"]
    assert (shown.blend, shown.unscored_share, list(shown.paths)) == (None, 1, ["fallback"])
    assert (fallback.mean, fallback.count, fallback.coverage, fallback.watch.standing) == (None, 0, 0, "learning")
    assert fallback.age_s == pytest.approx(3 * 3600, abs=600)


def test_a_drop_on_a_small_path_fires_once_lasts_while_it_is_idle_and_ends_once(sqlite):
    watchman = AlertLoop(sqlite, alerts={"off": ["service_silent"]})
    watchman.fill(50, usual())
    watchman.run(4, scored(record, 0.91, 28) + scored(fell_back, 0.45, 2))
    alert = watchman.firing["quality_drop"]
    assert (alert.path, alert.subject) == ("fallback", "faithfulness")
    assert faithfulness(watchman).paths["fallback"].watch.standing == "dropped"

    watchman.run(24 * 60, scored(record, 0.91, 28), step_s=4 * 3600)
    assert list(watchman.firing) == ["quality_drop"]

    watchman.run(10, usual())
    assert watchman.titles == ["rag: Quality has dropped", "Resolved: rag: Quality has dropped"]


def test_late_scores_count_at_their_requests_time(watchman):
    watchman.fill(50, usual())
    watchman.send([record(id=f"r{n}", time=ago(seconds=20)) for n in range(15)])
    watchman.look(600)
    for n in range(15):
        score(watchman.plane.store, f"r{n}", 0.3, now=watchman.now)
    watchman.look()
    assert watchman.firing["quality_drop"].since <= ago(seconds=20)


def test_counters_alone_show_a_drop_and_late_answers(sqlite):
    watchman = AlertLoop(sqlite, objectives={"wait_ms": 750})
    with sqlite.write() as session:
        delta = RollupDelta(catalog.admit_service(session, SERVICE, watchman.now), Origin.PROMETHEUS)
        for minutes, mean in ((30, 0.9), (1, 0.7)):
            for cell in (
                Cell(Metric.ANSWERED.value, "primary", "", "", 500),
                Cell(Metric.COARSE_LATENCY.value, "primary", "0:500", "", 400),
                Cell(Metric.COARSE_LATENCY.value, "primary", "500:1000", "", 80),
                Cell(Metric.COARSE_LATENCY.value, "primary", "1000:inf", "", 20),
                Cell(Metric.SCORE.value, "primary", "faithfulness", "", 500, 500 * mean, 500 * mean),
            ):
                delta.add_cell(to_ms(ago(minutes=minutes)), cell)
        delta.write(session, key_values.horizons(session))
    watchman.look()
    assert "has fallen from 0.9 to 0.7" in watchman.firing["quality_drop"].message
    assert budgets(watchman)["in_time"].good_share == pytest.approx(0.88)


def test_a_path_under_its_floor_fires_unless_it_has_a_lower_one_of_its_own(sqlite):
    strict = AlertLoop(sqlite, scores={"faithfulness": {"floor": 0.85}})
    strict.fill(20, usual())
    lenient = AlertLoop(sqlite, scores={"faithfulness": {"floor": 0.85, "path_floors": {"fallback": 0.7}}})
    lenient.look()
    assert not lenient.firing
    strict.look()
    assert strict.firing["quality_floor"].path == "fallback"
    assert strict.firing["quality_floor"].message.endswith("over 40 scores, under its floor of 0.85.")


def test_a_score_where_lower_is_better_fires_when_it_rises(sqlite):
    watchman = AlertLoop(sqlite, scores={"faithfulness": {"lower_is_better": True, "floor": 0.3}})
    watchman.fill(20, scored(record, 0.1, 10))
    watchman.run(1, scored(record, 0.5, 20))
    assert "has risen from " in watchman.firing["quality_drop"].message
    assert "over its limit of 0.3" in watchman.firing["quality_floor"].message
    assert len(watchman.told) == 1


@pytest.mark.parametrize(("late_by", "fires"), [("15m", True), ("2h", False)])
def test_scores_that_stop_fire_once_they_are_later_than_allowed(sqlite, late_by, fires):
    watchman = AlertLoop(sqlite, scores={"faithfulness": {"late_by": late_by}})
    watchman.fill(20, scored(record, 0.9, 10))
    watchman.run(25, traffic(primary=25), step_s=150)
    assert ("scores_stopped" in watchman.firing) is fires
    watchman.run(0.5, scored(record, 0.9, 10))
    assert not watchman.firing


def test_a_path_that_answers_nothing_is_not_missing_scores(watchman):
    watchman.fill(30, usual())
    watchman.run(40, scored(record, 0.91, 50), step_s=240)
    assert not watchman.told


def test_a_cache_that_goes_empty_fires_and_one_that_always_misses_often_does_not(watchman):
    hit = fell_back(path="cache")
    missed = fell_back(earlier_attempts=[{"path": "cache", "cause": "empty", "latency_ms": 1}])
    watchman.fill(30, traffic(primary=80) + [hit, missed] * 4)
    watchman.run(2, traffic(primary=80) + [hit, missed] * 4)
    assert not watchman.firing
    watchman.run(2, traffic(primary=80) + [missed] * 8)
    assert watchman.firing["fallback_failing"].message == (
        "cache came back empty in 100% of its last 32 attempts, against 50% before."
    )


def test_the_floor_objective_sees_what_the_blend_hides(sqlite):
    watchman = AlertLoop(sqlite, scores={"faithfulness": {"floor": 0.85}})
    mix = [record(scores={"faithfulness": 0.91})] * 6 + [fell_back(scores={"faithfulness": 0.78})] + traffic(fallback=3)
    watchman.fill(30, mix)
    assert faithfulness(watchman).blend.mean == pytest.approx(0.858)
    budget = budgets(watchman)["above_floor"]
    assert (budget.good_share, budget.remaining, budget.burn_rate) == (0.6, -3, 4)


def test_a_budget_covers_its_period_and_the_burn_rate_the_last_hour(store):
    watchman = AlertLoop(store, objectives={"period": "2d", "wait_ms": 500})
    for days, mix in ((3, traffic(failed=50)), (1, traffic(primary=897, failed=3)), (0, traffic(98, 1, 1))):
        watchman.send([{**each, "time": ago(days=days, seconds=1)} for each in mix])
    found = budgets(watchman)
    answered = found["answered"]
    assert (answered.requests, answered.bad, answered.remaining, answered.burn_rate) == (1000, 4, 0.6, 1)
    assert found["in_time"].bad == found["on_primary"].bad == 5


def test_with_no_requests_a_budget_is_no_data_and_only_what_can_be_told_applies(watchman):
    watchman.send([record(path="only", kind="shadow")])
    with watchman.view() as view:
        assert list(objectives(view)) == ["answered"]
    budget = budgets(watchman)["answered"]
    assert (budget.good_share, budget.remaining, budget.burn_rate) == (None, None, None)
