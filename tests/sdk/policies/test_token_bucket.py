import math
from fractions import Fraction

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from breakerboard._policies.token_bucket import TokenBucket

PERIOD_S = 60
SIZES = st.sampled_from([0, 0.25, 1, 7, 600, 2_000_000])
COSTS = st.sampled_from([0, 0.5, 1, 3, 500, 1_000_000])


@pytest.mark.parametrize("bad", [-1, math.nan, math.inf])
def test_a_rate_or_cost_that_is_no_amount_is_refused_and_changes_nothing(bad):
    bucket = TokenBucket(10, PERIOD_S, 0)
    for use in (
        lambda size: TokenBucket(size, PERIOD_S, 0),
        bucket.resize,
        bucket.wait_s,
        bucket.take,
        bucket.give_back,
    ):
        with pytest.raises(ValueError, match="a number from 0 up"):
            use(bad)
    assert (bucket.size, bucket.level) == (10, 10)


class BucketMachine(RuleBasedStateMachine):
    """The bucket against a ledger in exact fractions."""

    @initialize(size=SIZES)
    def start(self, size):
        self.bucket, self.now = TokenBucket(size, PERIOD_S, 0), 0
        self.size = self.level = Fraction(size)

    @rule(seconds=st.sampled_from([0, 0.1, 1, 59, 3600]))
    def wait(self, seconds):
        self.now += seconds
        self.bucket.refill(self.now)
        self.level = min(self.level + Fraction(seconds) * self.size / PERIOD_S, self.size)

    @rule()
    def a_caller_that_read_the_clock_earlier_refills(self):
        self.bucket.refill(self.now - 1)

    @rule(cost=COSTS, patient=st.booleans())
    def ask(self, cost, patient):
        wait_s = self.bucket.wait_s(cost)
        if not self.size:
            assert wait_s == math.inf
            return
        short = max(min(Fraction(cost), self.size) - self.level, 0)
        assert wait_s == pytest.approx(float(short * PERIOD_S / self.size), abs=1e-3, rel=1e-6)
        if patient and wait_s < 3600:
            self.wait(wait_s)
            wait_s = self.bucket.wait_s(cost)
            assert wait_s == 0
        if not wait_s:
            self.bucket.take(cost)
            self.level -= Fraction(cost)

    @rule(amount=COSTS)
    def refund(self, amount):
        self.bucket.give_back(amount)
        self.level = min(self.level + Fraction(amount), self.size)

    @rule(size=SIZES)
    def resize(self, size):
        self.bucket.resize(size)
        self.level *= Fraction(size) / self.size if self.level > 0 else 1
        self.size = Fraction(size)
        self.agrees()
        self.level = Fraction(self.bucket.level)  # Or a later resize would magnify a rounding.

    @invariant()
    def agrees(self):
        assert self.bucket.level <= self.bucket.size == self.size
        assert self.bucket.level == pytest.approx(float(self.level), abs=1e-6 * max(self.size, 1))


TestBucket = BucketMachine.TestCase
TestBucket.settings = settings(derandomize=True, deadline=None, database=None, max_examples=60, stateful_step_count=40)
