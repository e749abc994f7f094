"""What the server makes of hedged requests. The traffic is simulated, and sent by the real SDK on simulated time."""

from datetime import timedelta

import numpy as np
import pytest

from benchmarks.hedging import holds, preview, serve
from insights.traffic.outcomes import unintended_misses
from insights.traffic.waterfall import waterfall
from model.errors import Refused
from model.times import Range
from queries.diagnosis.headline import diagnosis
from queries.whatif.predictions import deadline_preview
from tests.support import stored
from tests.support.on_call import DECLARED
from tests.support.stored import NOW, add, ago, raw_page, record, report, summary
from tests.support.traffic import fallen, missed, sqlite_only, steady  # noqa: F401

LATELY = Range(ago(minutes=15), NOW)
LOST = missed("cancelled", 100, "fallback", start_ms=500)


def needs_ms(median_ms, count=1500):
    rng = np.random.default_rng(0)
    return np.column_stack([rng.lognormal(np.log(median_ms), 0.5, count), rng.lognormal(np.log(250), 0.4, count)])


@pytest.fixture(scope="module")
def unhedged():
    return serve(needs_ms(450), 800)


def test_the_worked_example_is_predicted_to_wait_800_ms_with_no_extra_call():
    known = preview(serve(np.tile([[920.0, 300.0], [400, 300], [400, 300]], (100, 1)), 800))
    then = known.hedged(hedge_after_ms=500).at(800)
    assert known.at(800).total_ms_p95.estimate == pytest.approx(1100, rel=0.01)
    assert (then.total_ms_p95.estimate, then.extra_calls.estimate) == (pytest.approx(800, rel=0.01), 0)


@pytest.mark.parametrize(("after_ms", "mode"), [(650, "prefer"), (650, "race"), (300, "prefer"), (300, "race")])
def test_the_wait_and_the_extra_calls_are_predicted_from_traffic_with_or_without_the_hedge(unhedged, after_ms, mode):
    served = serve(needs_ms(450), 800, hedge_after_ms=after_ms, hedge=mode)
    extra = (served.calls - unhedged.calls) / len(served.records)
    for known in (preview(unhedged).hedged(hedge_after_ms=after_ms, hedge=mode), preview(served)):
        then = known.at(800)
        assert then.total_ms_p95.estimate == pytest.approx(served.wait_ms(95), rel=0.04)
        assert then.extra_calls.estimate == pytest.approx(extra, abs=0.015)
        assert holds(then.fallback_share, served.fell_back)


def test_calls_that_lost_races_still_tell_what_would_happen_with_no_hedge(unhedged):
    raced = preview(serve(needs_ms(450), 800, hedge_after_ms=500, hedge="race"))
    then = raced.hedged(hedge_after_ms=None).at(800)
    assert then.fallback_share.estimate == pytest.approx(unhedged.fell_back, abs=0.02)
    assert then.extra_calls.estimate == 0
    with pytest.raises(Refused, match="hedge_after_ms must be a number"):
        raced.hedged(hedge_after_ms=-1)


@pytest.mark.parametrize("own", [{"start_ms": 0}, {"total_ms": 600}])
def test_a_hedge_that_lost_is_paid_for_and_is_no_fallback_and_no_fault(store, own):
    lost = LOST | {"path": "small", "cost_usd": 0.25}
    add(store, [record(path="big", latency_ms=600, cost_usd=1, earlier_attempts=[lost], **own)] * 3)
    found = summary(store)
    assert (found.primary, found.fallback_share, found.paths["small"].causes) == ("big", 0, {"cancelled": 3})
    assert (found.cost.usd, found.cost.wasted_usd, found.cost.priced_share) == (3.75, 0.75, 1)
    stored_record = raw_page(store).records[0]
    fall = waterfall(stored_record)
    assert [(bar.attempt.path, bar.start_ms) for bar in fall.attempts] == [("big", 0), ("small", 500)]
    assert (stored_record.total_ms, fall.length_ms, fall.elsewhere_ms) == (600, 600, 0)
    with stored.view(store) as view:
        assert unintended_misses(view.totals(LATELY).tally, None) == {}


def test_the_usage_that_follows_a_lost_race_completes_its_cost_and_is_no_finished_call(store):
    overtaken = missed("cancelled", 600, start_ms=0)
    rest = record(kind="late", cause="cancelled", latency_ms=900, cost_usd=1)
    add(store, [record(path="fallback", start_ms=500, cost_usd=0.25, earlier_attempts=[overtaken])])
    assert summary(store).cost.priced_share == 0.5
    add(store, [rest])
    assert (summary(store).cost.wasted_usd, summary(store).cost.priced_share) == (1, 1)
    with stored.view(store) as view:
        assert deadline_preview(view, "primary", LATELY).finished == 0


def test_the_diagnosis_is_silent_on_spare_hedges_and_names_lost_races(store):
    report(store, "pod", **DECLARED)
    before = NOW - timedelta(minutes=5)
    add(
        store,
        [
            *steady(900, 900, before, latency_ms=600),
            *steady(300, 300, latency_ms=600, start_ms=0, earlier_attempts=[LOST]),
        ],
    )
    with stored.view(store) as view:
        assert diagnosis(view, LATELY).main.kind == "well"
    add(store, fallen(300, 300, missed("cancelled", 800, start_ms=0), start_ms=500))
    with stored.view(store) as view:
        assert "primary races the next path, and loses." in diagnosis(view, LATELY).main.cause


def test_a_race_that_takes_the_place_of_missed_deadlines_is_no_new_trouble(store):
    report(store, "pod", **DECLARED)
    before, lost = NOW - timedelta(minutes=5), missed("cancelled", 700, start_ms=0)
    add(
        store,
        [*steady(1840, 1200, latency_ms=400), *fallen(120, 900, end=before), *fallen(40, 300, lost, start_ms=400)],
    )
    with stored.view(store) as view:
        assert diagnosis(view, LATELY).main.kind == "well"


def test_a_budget_that_would_run_out_is_warned_of(unhedged):
    known = preview(unhedged)
    assert known.hedged(hedge_after_ms=750).at(800).warnings == []
    assert "hedge_budget of 0.1 has room for only" in known.hedged(hedge_after_ms=300).at(800).warnings[0]


def test_traffic_that_always_races_gives_only_bounds_on_the_extra_calls_and_no_advice_on_the_deadline():
    known = preview(serve(needs_ms(250, 600), 5000, hedge_after_ms=0, hedge="race", budget=1))
    extra = known.at(5000).extra_calls
    assert (holds(extra, 1), extra.high <= 1, known.recommended) == (True, True, None)
