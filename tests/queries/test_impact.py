import pytest

from queries.changes.impact import change_impact
from store import retention
from tests.support.stored import add
from tests.support.traffic import served, sqlite_only  # noqa: F401

SLOW = (620, 920)


def run(on_call, seconds, *traffic):
    """Each part of the traffic is a count and the options of `served`."""
    on_call.wait(seconds)
    on_call.report("pod")
    for count, options in traffic:
        add(on_call.plane.store, served(count, seconds, on_call.now, **{"needs_ms": SLOW, **options}), on_call.now)


def looked_at(on_call, change):
    with on_call.view() as view:
        found = change_impact(view, view.state.change(change.version))
    return found, {measure.name: measure for measure in found.measures}


@pytest.mark.parametrize("count", [500, 3000], ids=["from raw rows", "from rollups"])
def test_a_change_shows_before_predicted_and_after(on_call, count):
    run(on_call, 300, (2 * count, {"needs_ms": (200, 400), "config_version": 0}))
    run(on_call, 125, (count, {"finish_rate": 0.3, "config_version": 0}))
    change = on_call.deadline(1000)
    run(on_call, 120, (count, {"deadline_ms": 1000, "config_version": 1}))
    found, rows = looked_at(on_call, change)
    share = rows["fallback_share"]
    assert (share.before, share.predicted.estimate, share.after) == pytest.approx((0.4, 0, 0), abs=0.02)
    assert rows["total_ms_p95"].predicted.low <= rows["total_ms_p95"].after <= rows["total_ms_p95"].predicted.high
    assert [row.verdict for row in rows.values()][:3] == ["better", "unclear", "better"]
    assert (found.result, found.method, found.by_version, found.guard) == ("helped", "before_after", True, None)
    assert found.summary.startswith(f"It seems to have helped: the fallback share went from {share.before:.0%} to 0%")


@pytest.mark.parametrize("count", [200, 1500], ids=["few", "many"])
def test_an_instance_that_stays_on_the_old_version_is_not_counted_as_after(on_call, count):
    run(on_call, 60, (200, {"config_version": 0}))
    change = on_call.deadline(1000)
    run(on_call, 60, (count, {"config_version": 0}), (count + 1, {"deadline_ms": 1000, "config_version": 1}))
    found, rows = looked_at(on_call, change)
    assert (rows["fallback_share"].after, found.after.requests) == (0, count + 1)


def test_records_with_no_version_are_told_apart_by_time_to_the_millisecond(on_call):
    run(on_call, 62, (200, {}))
    change = on_call.deadline(700)
    run(on_call, 4, (100, {"deadline_ms": 700}))
    found, _ = looked_at(on_call, change)
    assert (found.before.requests, found.after.requests, found.by_version) == (200, 100, False)


def test_after_ends_at_the_next_change(on_call):
    run(on_call, 60, (200, {"config_version": 0}))
    change = on_call.deadline(300)
    run(on_call, 60, (200, {"deadline_ms": 300, "config_version": 1}))
    on_call.undo(1)
    run(on_call, 60, (200, {"config_version": 2}))
    found, rows = looked_at(on_call, change)
    assert (found.after.requests, rows["fallback_share"].after) == (200, 1)
    assert (found.result, rows["total_ms_p95"].verdict, rows["faithfulness"].verdict) == ("mixed", "better", "worse")


def test_like_traffic_shows_no_effect_and_next_to_none_shows_nothing(on_call):
    run(on_call, 60, (300, {}))
    change = on_call.set("max_retries", 3, target="primary")
    found, rows = looked_at(on_call, change)
    assert (found.result, rows["fallback_share"].after, rows["fallback_share"].predicted) == ("too_few", None, None)
    run(on_call, 60, (300, {}))
    assert looked_at(on_call, change)[0].result == "no_effect"


def test_the_rollups_still_tell_once_the_raw_rows_are_gone(on_call):
    run(on_call, 3600, (300, {}))
    change = on_call.deadline(1000)
    run(on_call, 3600, (300, {"deadline_ms": 1000}))
    on_call.wait(10 * 86_400)
    list(retention.sweep(on_call.plane.store, on_call.now))
    found, rows = looked_at(on_call, change)
    assert (found.result, found.by_version, rows["fallback_share"].after) == ("helped", False, 0)


def test_requests_that_began_after_a_change_expired_are_not_its_outcome(on_call):
    run(on_call, 60, (100, {"config_version": 0}))
    change = on_call.deadline(1, ttl_s=40)
    run(on_call, 40, (200, {"deadline_ms": 1, "config_version": 1}))
    run(on_call, 10, (200, {"needs_ms": (1, 2), "config_version": 1}))
    assert looked_at(on_call, change)[1]["fallback_share"].after > 0.99
