import pytest

from insights.whatif.track_record import checked, summed_up
from model.changes.change import Change
from model.changes.forecasts import Estimate, Forecast
from tests.insights.tallies import NOON, answered, fell_back, tally


def after(requests, share, estimate=0.15):
    failed = Estimate(estimate and 0, 0, 0.01)
    predicted = Forecast(Estimate(estimate, 0.1, 0.2), failed, Estimate(1100, 1000, None), {})
    same = {"service": "rag", "fingerprint": "", "name": "deadline_ms", "target": "primary", "actor": "", "reason": ""}
    change = Change(version=1, kind="deadline", value=800, time=NOON, predicted=predicted, **same)
    fallen = round(share * requests)
    return checked(change, tally(answered(requests - fallen), fell_back(fallen)), "primary")


@pytest.mark.parametrize(
    ("requests", "share", "held"), [(1000, 0.15, True), (1000, 0.25, False), (40, 0.25, None), (40, 0.6, False)]
)
def test_a_bound_is_missed_only_by_more_than_the_chance_of_so_few_requests(requests, share, held):
    found = after(requests, share)
    assert (found.fallback_share.actual, found.fallback_share.held, found.held) == (share, held, held)


def test_a_change_with_under_twenty_requests_is_left_out():
    assert after(19, 0.5) is None


def test_the_summary_counts_each_outcome_and_owns_up_to_bare_bounds():
    changes = [after(1000, 0.15), after(1000, 0.15, estimate=None), after(1000, 0.4), after(40, 0.25)]
    assert summed_up(changes).summary == (
        "The bounds held for 2 of 4 recent changes, missed for 1 and were too close to call for 1. "
        "For 1 there were only bounds, and no estimate."
    )
    assert "put to the test yet" in summed_up([]).summary
