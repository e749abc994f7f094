"""How each rule is wired to the store. The cases of its logic are in tests/insights."""

from datetime import timedelta
from random import Random

import pytest

from model.config.services import ServiceSettings
from model.records import Origin
from model.rollups.tally import Cell, Metric
from model.times import Range, to_ms
from queries.objectives import error_budgets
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


def faithfulness(alert_loop):
    with alert_loop.view() as view:
        return quality(view, Range.last(timedelta(hours=1), view.now)).scores["faithfulness"]


def budgets(alert_loop):
    with alert_loop.view() as view:
        return {budget.objective.name: budget for budget in error_budgets(view).budgets}


def test_a_steadily_worse_fallback_is_shown_and_the_blend_goes_by_traffic(alert_loop):
    mix = [record(scores={"faithfulness": 0.91}), *traffic(primary=8), fell_back(scores={"faithfulness": 0.78})]
    alert_loop.fill(50, mix)
    alert_loop.run(1, mix)
    shown = faithfulness(alert_loop)
    fallback = shown.paths["fallback"]
    assert shown.blend.mean == pytest.approx(0.9 * 0.91 + 0.1 * 0.78)
    assert (fallback.versus_primary, fallback.count, fallback.coverage) == ("worse", 52, 1)
    assert (fallback.gap, fallback.age_s, fallback.watch.standing) == (pytest.approx(-0.13), 0, "steady")
    assert shown.paths["primary"].coverage == pytest.approx(1 / 9)
    assert not alert_loop.firing


@pytest.mark.parametrize(("label", "is_a_mix"), [("tenant", True), ("prompt", False), ("bb_trial", False)])
def test_only_a_label_that_says_what_is_asked_can_account_for_a_fall(alert_loop, label, is_a_mix):
    def of(value, mean, count):
        return [{**each, "labels": {label: value}} for each in scored(record, mean, count)]

    alert_loop.fill(20, of("a", 0.9, 18) + of("b", 0.6, 2))
    alert_loop.run(3, of("a", 0.9, 10) + of("b", 0.6, 20), step_s=60)
    mix = faithfulness(alert_loop).paths["primary"].watch.label_mix
    assert (mix and mix.where, [*alert_loop.firing]) == (("tenant:b", []) if is_a_mix else (None, ["quality_drop"]))


@pytest.mark.parametrize("label", ["bb_trial", "bb_trial_keys", "release"])
def test_a_label_on_how_a_request_is_served_cannot_be_set_to_account_for_one(label):
    with pytest.raises(ValueError, match=f"{label} says how a request is served"):
        ServiceSettings(question_labels=["tenant", label])


def test_a_drop_on_a_small_path_has_no_data_while_the_path_is_idle_and_is_resolved_only_by_good_scores(sqlite):
    alert_loop = AlertLoop(sqlite, alerts={"off": ["service_silent"]})
    alert_loop.fill(50, usual())
    alert_loop.run(4, scored(record, 0.91, 28) + scored(fell_back, 0.45, 2))
    alert = alert_loop.firing["quality_drop"]
    assert (alert.path, alert.subject) == ("fallback", "faithfulness")
    assert faithfulness(alert_loop).paths["fallback"].watch.standing == "dropped"

    alert_loop.run(20, scored(record, 0.91, 28), step_s=600)
    assert alert_loop.firing["quality_drop"].message.startswith("No data since 12:04 UTC. Before that: faithfulness")
    alert_loop.run(24 * 60, scored(record, 0.91, 28), step_s=4 * 3600)
    assert not alert_loop.firing

    alert_loop.run(1, scored(fell_back, 0.45, 2))
    alert_loop.run(10, usual())
    dropped = "rag: Quality has dropped"
    assert alert_loop.titles == [dropped, f"Ended with no data: {dropped}", dropped, f"Resolved: {dropped}"]


def test_late_scores_count_at_their_requests_time(alert_loop):
    alert_loop.fill(50, usual())
    alert_loop.send([record(id=f"r{n}", time=ago(seconds=20)) for n in range(15)])
    alert_loop.look(600)
    for n in range(15):
        score(alert_loop.plane.store, f"r{n}", 0.3, now=alert_loop.now)
    alert_loop.look()
    assert alert_loop.firing["quality_drop"].since <= ago(seconds=20)


def test_counters_alone_show_a_drop_and_late_answers(sqlite):
    alert_loop = AlertLoop(sqlite, objectives={"wait_ms": 750})
    with sqlite.write() as session:
        delta = RollupDelta(catalog.admit_service(session, SERVICE, alert_loop.now), Origin.PROMETHEUS)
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
    alert_loop.look()
    assert "has fallen from 0.9 to 0.7" in alert_loop.firing["quality_drop"].message
    assert budgets(alert_loop)["in_time"].good_share == pytest.approx(0.88)


def test_a_path_under_its_floor_fires_unless_it_has_a_lower_one_of_its_own(sqlite):
    strict = AlertLoop(sqlite, scores={"faithfulness": {"floor": 0.85}})
    strict.fill(20, usual())
    lenient = AlertLoop(sqlite, scores={"faithfulness": {"floor": 0.85, "path_floors": {"fallback": 0.7}}})
    lenient.look()
    assert not lenient.firing
    strict.look()
    assert strict.firing["quality_floor"].path == "fallback"
    assert strict.firing["quality_floor"].message.endswith("over 40 scores, under its floor of 0.85.")


def test_scores_that_stop_fire_once_they_are_later_than_allowed(alert_loop):
    alert_loop.fill(20, scored(record, 0.9, 10))
    alert_loop.run(25, traffic(primary=25), step_s=150)
    assert "scores_stopped" in alert_loop.firing
    alert_loop.run(0.5, scored(record, 0.9, 10))
    assert not alert_loop.firing


def test_a_cache_that_goes_empty_fires_and_one_that_always_misses_often_does_not(alert_loop):
    hit = fell_back(path="cache")
    missed = fell_back(earlier_attempts=[{"path": "cache", "cause": "empty", "latency_ms": 1}])
    alert_loop.fill(30, traffic(primary=80) + [hit, missed] * 4)
    alert_loop.run(2, traffic(primary=80) + [hit, missed] * 4)
    assert not alert_loop.firing
    alert_loop.run(2, traffic(primary=80) + [missed] * 8)
    assert alert_loop.firing["fallback_failing"].message == (
        "cache came back empty in 100% of its last 32 attempts, against 50% before."
    )


def test_a_budget_covers_its_period_and_the_burn_rate_the_last_hour(store):
    alert_loop = AlertLoop(store, objectives={"period": "2d", "wait_ms": 500})
    for days, mix in ((3, traffic(failed=50)), (1, traffic(primary=897, failed=3)), (0, traffic(98, 1, 1))):
        alert_loop.send([{**each, "time": ago(days=days, seconds=1)} for each in mix])
    found = budgets(alert_loop)
    answered = found["answered"]
    assert (answered.requests, answered.bad, answered.remaining, answered.burn_rate) == (1000, 4, 0.6, 1)
    assert found["in_time"].bad == found["on_primary"].bad == 5
