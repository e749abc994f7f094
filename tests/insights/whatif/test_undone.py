import math
from datetime import timedelta

import pytest

from insights.whatif.undone import UndoneDeadline, undone_deadlines
from model.changes.change import Change
from model.changes.config_state import ConfigState
from tests.insights.tallies import NOON

SET, BY_GUARD = {"kind": "deadline", "value": 2000}, {"kind": "undo", "undoes": 1, "idempotency_key": "guard-a"}


def undone(*changes, path="primary", code_ms=800, hours_later=0):
    same = {"service": "rag", "fingerprint": "", "name": "deadline_ms", "target": "primary", "actor": "", "reason": ""}
    log = [Change(version=i, time=NOON, **same, **fields) for i, fields in enumerate(changes, 1)]
    return undone_deadlines(ConfigState(log), path, code_ms, NOON + timedelta(hours=hours_later))


def test_what_a_guard_undid_is_remembered_for_a_day_and_for_that_path():
    assert undone(SET, BY_GUARD, hours_later=23) == (UndoneDeadline(1, 2000, 800),)
    assert undone(SET, BY_GUARD, hours_later=25) == undone(SET, BY_GUARD, path="fallback") == ()


def test_what_a_person_undid_or_has_set_again_is_not():
    assert undone(SET, BY_GUARD | {"idempotency_key": "mine"}) == undone(SET, BY_GUARD, SET) == ()


@pytest.mark.parametrize(
    ("tried_ms", "restored_ms", "ruled_out", "left"),
    [
        (2000, 800, (1500, 2000, 5000), (400, 800, 1400)),
        (820, 800, (801, 820), (800,)),
        (400, 800, (100, 400, 590), (600, 800, 2000)),
        (400, math.inf, (400, 790), (800, math.inf)),
        (math.inf, 800, (math.inf,), (800, 5000)),
    ],
)
def test_it_rules_out_the_deadlines_near_it_and_beyond_it(tried_ms, restored_ms, ruled_out, left):
    rules_out = UndoneDeadline(1, tried_ms, restored_ms).rules_out
    assert (all(map(rules_out, ruled_out)), any(map(rules_out, left))) == (True, False)
