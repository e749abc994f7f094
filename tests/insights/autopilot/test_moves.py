from dataclasses import dataclass, field
from datetime import timedelta

import pytest

from insights.autopilot.goal import Goal
from insights.autopilot.moves import next_move
from insights.impact.before_after import ComparedPeriod
from insights.impact.control_group import Arm, Arms
from model.changes.change import AUTOPILOT, AutopilotSettings, Change
from model.changes.config_state import ConfigState
from tests.insights.tallies import NOON, ago, answered, fell_back, miss, served, tally

SLOW = (620, 920)
GOAL = Goal("primary", ["fallback"], 2000)


@dataclass
class Path:
    goal: Goal = GOAL
    longest_ms: float = 1800
    live_ms: float = 800
    code_ms: float = 800
    trouble: str | None = None
    earlier: list = field(default_factory=lambda: served(1000, SLOW))
    lately: list = field(default_factory=lambda: served(1000, SLOW))
    tried: list = field(default_factory=list)
    # Requests a second just now. Earlier it was 1.
    load: float = 1

    def outage(self):
        return self.trouble

    def requests(self, range_):
        return range_.length.total_seconds() * (self.load if range_.end == NOON else 1)

    def periods(self, *ranges):
        return [ComparedPeriod(tally(self.lately if each.end == NOON else self.earlier)) for each in ranges]

    def arms(self, _):
        return Arms(Arm(tally(self.lately)), Arm(tally(self.tried)))


def move(*entries, mode="apply", bounds=(600, 1500), **path):
    armed = {"minutes": 10_000, "kind": "autopilot", "name": AUTOPILOT, "autopilot": AutopilotSettings(mode, *bounds)}
    log = []
    for version, entry in enumerate((armed, *entries), 1):
        fields = {"kind": "deadline", "name": "deadline_ms", "target": "primary", "actor": "ada", **entry}
        time = ago(minutes=fields.pop("minutes"))
        log.append(Change(service="rag", version=version, fingerprint="", reason="", time=time, **fields))
    return next_move(ConfigState(log), Path(**path), NOON)


def trial(minutes, ms=1200.0, own=True):
    ends = ago(minutes=minutes) + timedelta(minutes=66)
    return {"minutes": minutes, "value": ms, "share": 0.2, "expires_at": ends, "by_autopilot": own}


def promoted(minutes, ms=1200.0):
    promotion = {"minutes": minutes, "kind": "promote", "value": ms, "promotes": 2, "by_autopilot": True}
    return trial(minutes + 5, ms), promotion


def undo(minutes, version, **fields):
    return {"minutes": minutes, "kind": "undo", "undoes": version, "by_autopilot": True, **fields}


def test_it_proposes_within_its_bounds_and_says_when_that_is_a_guess():
    found = move(bounds=(600, 1000))
    assert (found.action, found.deadline_ms, "guesses" in found.why) == ("try", 1000, True)
    assert move(lately=served(1000, (200, 700))).action == move(lately=served(199, SLOW)).action == "wait"


def test_calls_that_were_left_to_finish_take_the_place_of_the_guess():
    found = move(lately=served(1000, SLOW, finish_every=5))
    assert (920 <= found.deadline_ms <= 950, "guesses" in found.why) == (True, False)


def test_it_shortens_a_deadline_that_makes_the_fallback_late():
    hanging = answered(700, 500) + fell_back(300, miss("deadline", 1200))
    found = move(goal=Goal("primary", ["fallback"], 1300), live_ms=1200, lately=hanging)
    assert (found.deadline_ms, "may be 85%" in found.why) == (600, True)


def test_suggest_only_proposes_and_does_not_repeat_itself():
    first = move(mode="suggest")
    made = {"minutes": 90, "kind": "suggestion", "name": AUTOPILOT, "value": first.deadline_ms, "by_autopilot": True}
    assert (first.action, move(made, mode="suggest").action) == ("suggest", "wait")


@pytest.mark.parametrize(
    ("entry", "why"),
    [
        ({"minutes": 30, "kind": "breaker", "name": "forced", "value": "open"}, "primary is forced open"),
        (trial(30, own=False), "the trial of version 2 is running"),
        ({"minutes": 5000, "value": 900.0}, "until autopilot is set again"),
        ({"minutes": 30, "value": 900.0, "expires_at": ago(minutes=-1)}, "until that expires"),
        ({"minutes": 14, "name": "max_retries", "value": 1.0}, "ada made version 2"),
        ({"minutes": 16, "name": "max_retries", "value": 1.0}, None),
        ({"minutes": 30, "value": 900.0, "expires_at": ago(minutes=1)}, None),
    ],
)
def test_it_stands_still_for_what_people_do(entry, why):
    found = move(entry)
    assert (found.action, (why or "") in found.why) == ("wait" if why else "try", True)


def test_an_outage_keeps_it_still_and_ends_its_trial():
    assert move(trouble="all fails").action == "wait"
    assert move(trial(5), trouble="all fails", tried=answered(300)).action == "undo"


@pytest.mark.parametrize(
    ("minutes", "tried", "action"),
    [
        (5, answered(300), "promote"),
        (1, answered(300), "wait"),
        (5, served(300, SLOW), "wait"),
        (60, served(300, SLOW), "undo"),
        (1, fell_back(300), "undo"),
    ],
)
def test_its_trial_is_promoted_only_on_a_sure_gain(minutes, tried, action):
    assert move(trial(minutes), tried=tried).action == action


def test_a_gain_that_the_control_group_pays_for_is_dropped_and_one_that_it_shares_is_promoted():
    assert move(trial(5), tried=answered(300), lately=fell_back(1000)).action == "undo"
    assert move(trial(5, 600.0), tried=answered(300), lately=answered(1000)).action == "promote"


def test_it_rests_for_an_hour_and_longer_after_trials_in_vain_and_tries_another_deadline():
    def dropped(minutes, version, ms):
        return trial(minutes, ms), undo(minutes - 5, version, value=ms, share=0.2)

    first = move().deadline_ms
    assert move(*dropped(59, 2, first)).action == "wait"
    assert abs(move(*dropped(61, 2, first)).deadline_ms / first - 1) > 0.05
    assert [move(*dropped(300, 2, 900.0), *dropped(ago, 4, 1000.0)).action for ago in (119, 121)] == ["wait", "try"]


def test_a_promotion_that_turns_out_worse_is_undone_at_once_or_when_the_load_has_grown():
    worse = {"live_ms": 1200, "lately": fell_back(1000, miss("deadline", 1200))}
    assert (move(*promoted(5), **worse).action, move(*promoted(5), **worse).version) == ("undo", 3)
    assert move(*promoted(5), live_ms=1200, lately=answered(1000)).action == "wait"
    assert [move(*promoted(500), **worse, load=load).action == "undo" for load in (1, 1.3)] == [False, True]


def test_after_that_it_goes_only_halfway_for_a_while_unless_the_load_is_less():
    entries = *promoted(100), undo(90, 3)
    assert move(*entries).deadline_ms < 1000 < move(*entries, load=0.8).deadline_ms
    assert move(*promoted(200), undo(190, 3)).deadline_ms > 1000
