"""Numbers from numpy, `fractions` and `decimal` are taken, and leave as plain ones."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import breakerboard as bb
from breakerboard.testing import FakeClock, capture_records, set_live

KINDS = [np.int64, np.uint16, np.float32, np.float64, np.array, Fraction, Decimal]


@pytest.mark.parametrize("n", KINDS, ids=lambda kind: kind.__name__)
def test_they_reach_the_server_as_plain_numbers(n, mock):
    def answer(request):
        bb.report_tokens(n(5))
        bb.report_usage(model="large", input_tokens=n(30), output_tokens=n(12))
        return stage.call(str, request)

    stage = bb.Stage("llm", deadline_ms=n(30_000))
    options = {"retry": bb.Retry(max_retries=n(2), base_s=n(1)), "breaker": bb.BreakerSettings(failure_threshold=n(7))}
    paths = [
        bb.Path("primary", answer, deadline_ms=n(60_000), stages=[stage], hedge_after_ms=n(50_000), **options),
        bb.Path("cache", bb.Cache(scope="everyone", max_age_s=n(90)), deadline_ms=n(900)),
    ]
    with bb.Service(
        "rag",
        paths,
        url=mock.url,
        budget_ms=n(61_000),
        startup_wait_ms=n(10_000),
        limits=bb.Limits(tokens_per_minute=n(5000)),
        load=bb.Load(high_at=n(80), enqueue_deadline_ms=n(100)),
        checks=[bb.Check("db", bool, timeout_s=n(3), interval_s=n(20), critical=False)],
    ) as rag:
        served = rag.call("question", deadline_ms=n(59_000), tokens=n(10))
        rag.score(served.request_id, faithfulness=n(1))
        rag.record("cache", n(4), earlier_attempts=[{"path": "primary", "cause": "error", "latency_ms": n(8)}])
        assert rag.flush(n(30))
        assert type(rag.deadline_ms("cache")) in (int, float)
    declared = {(each["name"], each["target"]): each.get("value") for each in mock.reports[-1]["settings"]}
    expected = {
        ("deadline_ms", "cache"): 900,
        ("budget_ms", ""): 61_000,
        ("stage_deadline_ms", "llm"): 30_000,
        ("max_retries", "primary"): 2,
        ("failure_threshold", "primary"): 7,
        ("cache_max_age_s", "cache"): 90,
        ("tokens_per_minute", ""): 5000,
        ("high_at", ""): 80,
        ("check_timeout_s", "db"): 3,
    }
    assert {key: declared[key] for key in expected} == expected
    called, own = mock.records
    assert (called["path"], called["tokens"], mock.scores[0]["value"]) == ("primary", 47, 1)
    assert (own["latency_ms"], own["earlier_attempts"][0]["latency_ms"]) == (4, 8)


@pytest.mark.parametrize("n", KINDS, ids=lambda kind: kind.__name__)
def test_the_helpers_for_tests_take_them(n):
    clock = FakeClock()
    rag = bb.Service("rag", [bb.Path("primary", lambda s: clock.advance(s) or "answer", deadline_ms=800)], clock=clock)
    with set_live(rag, "deadline_ms", n(3000), target="primary"), capture_records(rag) as records:
        rag.call(n(2))
    assert (records[0]["latency_ms"], records[0].get("cause")) == (2000, None)


def test_counts_and_shares_are_kept_as_they_were_written():
    breaker = bb.BreakerSettings(window=np.int8(100), min_calls=Decimal(10), failure_rate=np.float32(0.01))
    assert repr((breaker.window, breaker.min_calls, breaker.failure_rate)) == "(100, 10, 0.01)"
    assert bb.Retry(base_s=Fraction(1, 4), cap_s=Decimal("2.5")) == bb.Retry(base_s=0.25, cap_s=2.5)


@pytest.mark.parametrize(
    "value",
    [
        True,
        np.True_,
        np.array(True),
        np.timedelta64(900, "ns"),
        np.array([900]),
        np.float32("nan"),
        Decimal("sNaN"),
        900j,
    ],
    ids=repr,
)
def test_what_is_no_number_of_milliseconds_is_still_refused(value):
    with pytest.raises(ValueError, match="deadline_ms must be a number"):
        bb.Path("primary", str, deadline_ms=value)
