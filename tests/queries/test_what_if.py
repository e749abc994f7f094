from datetime import timedelta

import pytest

from model.changes.forecasts import Estimate
from model.config.services import ServiceSettings
from model.errors import Refused
from model.records import Origin
from model.rollups.tally import Cell, Metric
from model.times import Range, to_ms
from queries.diagnosis.headline import diagnosis
from queries.whatif.predictions import deadline_preview
from queries.whatif.track_record import track_record
from store import catalog
from store.engine import key_values
from store.rollups.delta import RollupDelta
from tests.support import stored
from tests.support.on_call import DECLARED
from tests.support.stored import NOW, SERVICE, add, ago, report
from tests.support.traffic import fallen, missed, served, sqlite_only, steady  # noqa: F401

LATELY = Range(ago(minutes=15), NOW)


def preview(store, path="primary", range_=LATELY, **objectives):
    with stored.view(store) as view:
        view.settings = ServiceSettings(objectives=objectives)
        return deadline_preview(view, path, range_)


def declare(store, *settings, **fields):
    extra = [{"name": name, "target": target, "value": value} for name, target, value in settings]
    report(store, "pod", paths=DECLARED["paths"], settings=[*extra, *DECLARED["settings"]], **fields)


def declare_breaker(store, **fields):
    breaker = {"failure_rate": 0.75, "recovery_timeout_s": 30, "half_open_max_calls": 3}
    declare(store, *((name, "primary", value) for name, value in breaker.items()), **fields)


def about(estimate, value, within):
    assert estimate.estimate == pytest.approx(value, abs=within)
    assert estimate.low <= value <= estimate.high


def test_plain_records_predict_a_tighter_deadline(store):
    add(store, served(1000, 600))
    then = preview(store).at(600)
    about(then.fallback_share, 0.75, 0.01)
    about(then.total_ms_p95, 900, 10)
    about(then.scores["faithfulness"], 0.75, 0.005)
    assert then.paths == pytest.approx({"primary": 0.25, "fallback": 0.75}, abs=0.01)
    assert then.warnings == []


def test_the_deadline_that_the_records_ran_under_predicts_what_they_show(store):
    add(store, steady(60, 60, latency_ms=800) + fallen(40, 60))
    about(preview(store).at(800).fallback_share, 0.4, 0.001)


def test_a_finished_sample_gives_a_looser_deadline_its_estimate(store):
    add(store, served(2000, 600, finish_rate=0.3))
    seen = preview(store)
    about(seen.at(1000).fallback_share, 0.25, 0.03)
    about(seen.at(1300).total_ms_p95, 1160, 20)
    assert (seen.requests, seen.cut_off) == (2000, 1000)


def test_a_late_timer_is_no_evidence_about_a_looser_deadline(store):
    declare(store)
    add(store, steady(60, 60) + fallen(40, 60, missed("deadline", 900)))
    assert preview(store).at(880).fallback_share.estimate is None


def test_what_a_stage_deadline_cuts_off_is_not_saved_by_the_path_deadline(store):
    declare(store, ("stage_deadline_ms", "rerank", 300))
    add(store, steady(60, 60) + fallen(40, 60, missed("deadline", 350)))
    about(preview(store).at(1000).fallback_share, 0.4, 0.001)


def test_records_that_do_not_say_why_they_fell_back_bound_a_looser_deadline(store):
    add(store, steady(60, 60, latency_ms=700) + steady(40, 60, path="fallback", latency_ms=300, total_ms=1100))
    about(preview(store).at(700).fallback_share, 0.4, 0.001)
    about(preview(store).at(500).fallback_share, 1, 0.001)
    looser = preview(store).at(1000).fallback_share
    assert (looser.estimate, looser.low) == (None, 0)


@pytest.mark.parametrize("proof", ["shadow calls", "earlier traffic"])
def test_an_idle_fallback_is_known_by(store, proof):
    declare(store)
    scores = {"faithfulness": 0.5}
    shadows = steady(30, 600, kind="shadow", path="fallback", latency_ms=300, scores=scores)
    known = shadows if proof == "shadow calls" else fallen(30, 600, end=ago(hours=5), scores=scores)
    add(store, served(1000, 600, needs_ms=(300, 700)) + known)
    then = preview(store).at(500)
    about(then.total_ms_p95, 800, 10)
    about(then.scores["faithfulness"], 0.7, 0.01)


def test_a_deadline_that_would_trip_the_breaker_sends_nearly_everything_to_the_fallback(store):
    declare_breaker(store)
    add(store, served(3000, 300, needs_ms=(400, 800)))
    seen = preview(store, range_=Range(ago(minutes=5), NOW))
    about(seen.at(640).fallback_share, 0.4, 0.01)
    assert seen.at(480).fallback_share.estimate > 0.99
    assert "would trip" in seen.at(480).warnings[0]


def test_a_deadline_that_leaves_the_fallback_no_time_warns_and_predicts_failures(store):
    declare(store)
    add(store, steady(600, 60) + fallen(400, 60) + steady(100, 60, kind="late", latency_ms=5000))
    seen = preview(store)
    assert seen.at(1600).warnings == []
    assert seen.at(1900).warnings == ["This leaves fallback 100 ms of the 2,000 ms budget, and its p95 is 301 ms."]
    assert "none of the 2,000 ms budget" in seen.at(2000).warnings[0]
    about(seen.at(1900).failed_share, 0.4, 0.001)
    assert seen.at(1900).total_ms_p95.estimate == 2000


def test_a_tighter_deadline_on_the_last_path_predicts_failures(store):
    declare(store)
    add(store, steady(600, 60) + fallen(400, 60))
    about(preview(store, "fallback").at(200).failed_share, 0.4, 0.001)


def test_the_recommendation_keeps_the_objective_for_the_wait(store):
    declare(store)
    add(store, served(2000, 600, finish_rate=0.3))
    recommended = preview(store, wait_ms=1000).recommended
    assert 660 <= recommended.deadline_ms <= 700
    assert not recommended.meets_objectives


def test_with_no_range_the_calm_before_an_incident_is_left_out(store):
    add(store, served(3000, 780, ago(minutes=2), needs_ms=(200, 500)) + served(500, 120))
    about(preview(store, range_=None).at(800).fallback_share, 0.5, 0.03)


def test_no_calls_give_no_numbers(store):
    declare(store)
    seen = preview(store)
    assert (seen.at(900).fallback_share, seen.curve, seen.recommended) == (Estimate(), [], None)
    assert "no calls" in seen.at(900).warnings[0]


def test_counters_give_no_numbers(store):
    declare(store)
    with store.write() as session:
        delta = RollupDelta(catalog.service_id(session, SERVICE), Origin.PROMETHEUS)
        delta.add_cell(to_ms(ago(minutes=1)), Cell(Metric.ANSWERED.value, "primary", "", "", 500))
        delta.write(session, key_values.horizons(session))
    then = preview(store).at(900)
    assert then.fallback_share == Estimate()
    assert "counters" in then.warnings[0]


def test_an_unknown_path_and_an_impossible_deadline_are_refused(store):
    add(store, steady(1, 1))
    with pytest.raises(Refused, match="Known: primary"):
        preview(store, "prim")
    with pytest.raises(Refused, match="from 1 to"):
        preview(store).at(0)


def test_the_breaker_trips_by_the_window_that_its_instances_report(store):
    add(store, served(3000, 300, needs_ms=(400, 800)))
    shares = []
    for window in ({"window": 50, "min_calls": 20}, {"window": 4, "min_calls": 4}, {}, {"window": 1, "min_calls": 9}):
        declare_breaker(store, breakers=[{"name": "primary", "state": "closed", **window}])
        then = preview(store, range_=Range(ago(minutes=5), NOW)).at(660)
        shares.append((then.fallback_share.estimate > 0.9, any("Upgrade the SDK" in each for each in then.warnings)))
    assert shares == [(False, False), (True, False), (False, True), (False, True)]


def run(on_call, **options):
    on_call.wait(120)
    on_call.report("pod")
    add(on_call.plane.store, served(400, 120, on_call.now, **{"needs_ms": (620, 920), **options}), on_call.now)


def advice(on_call):
    with on_call.view() as view:
        found = diagnosis(view, Range.last(timedelta(minutes=15), view.now)).main
        return deadline_preview(view, "primary"), found


def test_after_a_longer_deadline_only_lengthened_the_queue_the_advice_is_to_shed_load(on_call):
    run(on_call, finish_rate=0.3)
    assert advice(on_call)[1].deadline_ms == 920
    change = on_call.deadline(1200)
    run(on_call, needs_ms=(1020, 1320), deadline_ms=1200, finish_rate=0.3)
    on_call.undo(change.version)
    run(on_call, finish_rate=0.3)
    seen, finding = advice(on_call)
    assert (seen.queue.moves_with, seen.at(1200).is_queued, seen.recommended.deadline_ms) == ("deadline", True, 800)
    about(seen.at(800).fallback_share, 0.4, 0.03)
    assert (finding.deadline_ms, finding.remedies) == (None, ())
    assert finding.advice == f"{seen.queue.why} {seen.recommended.why}"


def test_neither_the_what_if_nor_the_diagnosis_offers_the_deadline_that_a_guard_undid(on_call):
    run(on_call, finish_rate=0.3)
    on_call.undo(on_call.deadline(820).version, idempotency_key="guard-a")
    seen, finding = advice(on_call)
    assert (seen.recommended.deadline_ms, finding.deadline_ms, finding.remedies) == (800, None, ())
    assert finding.advice.endswith("A guard undid a deadline of 820 ms (version 1) because it did harm.")


def test_the_diagnosis_offers_no_undo_that_would_bring_back_what_a_guard_undid(on_call):
    run(on_call, needs_ms=(400, 700))
    on_call.deadline(500)
    run(on_call, needs_ms=(400, 700), deadline_ms=500)
    assert [remedy.label for remedy in advice(on_call)[1].remedies] == ["Undo version 1"]
    on_call.undo(on_call.deadline(800).version, idempotency_key="guard-a")
    finding = advice(on_call)[1]
    assert (finding.remedies, "would bring that harm back" in finding.advice) == ((), True)


def test_the_track_record_holds_each_change_against_its_own_requests_and_leaves_trials_out(on_call):
    run(on_call, finish_rate=0.3, config_version=0)
    on_call.deadline(1000)
    run(on_call, deadline_ms=1000, config_version=1)
    on_call.deadline(1200)
    run(on_call, needs_ms=(1020, 1320), deadline_ms=1200, config_version=2)
    on_call.deadline(1300, share=0.1)
    run(on_call, config_version=3, labels={"bb_trial": "v3 control"})
    with on_call.view() as view:
        found = track_record(view, "primary")
    assert [(each.deadline_ms, each.requests, each.fallback_share.actual, each.held) for each in found.changes] == [
        (1200, 400, 0.4, False),
        (1000, 400, 0, True),
    ]
