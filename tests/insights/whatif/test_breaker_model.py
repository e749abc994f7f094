from random import Random

import pytest

from breakerboard import BreakerSettings
from breakerboard._policies.breaker import Breaker
from breakerboard._settings import LiveSettings
from breakerboard.testing import FakeClock
from insights.whatif.breaker_model import BreakerModel


@pytest.mark.parametrize(
    ("failing", "window", "min_calls"),
    [
        *((failing, 50, 20) for failing in (0, 0.3, 0.45, 0.55, 0.62, 0.7, 0.85, 1)),
        *((0.3, 4, 4), (0.45, 10, 5), (0.2, 1, 1), (0.65, 200, 100), (0.85, 1000, 500)),
    ],
)
def test_the_open_share_is_what_the_real_breaker_turns_away(failing, window, min_calls):
    requests, per_s, rng = 100_000, 2, Random(1)
    settings = BreakerSettings(recovery_timeout_s=10, window=window, min_calls=min_calls)
    breaker = Breaker("primary", settings, LiveSettings(FakeClock()), lambda *_: None)
    turned_away = 0
    for request in range(requests):
        permit = breaker.admit(request / per_s, request / per_s)
        if isinstance(permit, str):
            turned_away += 1
        else:
            breaker.record(permit, "deadline" if rng.random() < failing else None, request / per_s)
    trip = BreakerModel(0.75, 10, 3, per_s, window, min_calls)
    assert trip.open_share(failing) == pytest.approx(turned_away / requests, abs=0.03)
    low, high = trip.open_share_bounds(failing, failing, 5000)
    assert low - 0.002 <= turned_away / requests <= high + 0.002
