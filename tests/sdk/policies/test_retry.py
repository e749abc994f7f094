import itertools
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import httpx
import pytest

import breakerboard as bb
from breakerboard.testing import set_live
from tests.sdk.harness import causes, scenario, until

HOUR_MS = 3_600_000
NEVER_TRIPS = bb.BreakerSettings(failure_threshold=10_000, window=10_000, min_calls=10_000)


def throttled(headers):
    request = httpx.Request("POST", "http://127.0.0.1/")
    return httpx.HTTPStatusError("secret", request=request, response=httpx.Response(429, headers=headers))


def failing(style, *errors, deadline_ms=HOUR_MS, **retry):
    """A service whose primary raises these in turn and then answers, and the times of its tries."""
    tries, left = [], list(errors)

    async def primary(request):
        tries.append(style.clock.now())
        if left:
            raise left.pop(0)
        return "first"

    path = style.path("primary", primary, deadline_ms, retry=bb.Retry(**retry))
    return style.service(path, style.backend("second").path("fallback")), tries


def waits(tries):
    return [later - earlier for earlier, later in itertools.pairwise(tries)]


@scenario
async def test_a_path_is_not_retried_until_retry_is_switched_on(style):
    rag, primary, _ = style.pair()
    primary.result = ConnectionError()
    assert (causes(await style.call(rag)), primary.calls) == (["error", None], 1)


@scenario
async def test_three_retries_back_off_from_a_second_and_each_is_recorded(style):
    rag, tries = failing(style, ConnectionError(), throttled({}), TimeoutError(), ConnectionResetError())
    attempt = (await style.call(rag)).attempts[0]
    assert attempt.retries == ("ConnectionError", "HTTPStatusError 429", "TimeoutError")
    assert (attempt.cause, attempt.error) == ("error", "ConnectionResetError")
    assert all(most / 2 <= wait <= most for wait, most in zip(waits(tries), (1, 2, 4), strict=True))
    assert rag.status().breakers["primary"] == "closed"


@scenario
async def test_jitter_spreads_the_waits_and_stays_under_the_cap(style):
    rag, tries = failing(style, *[ConnectionError()] * 40, max_retries=40, base_s=5, factor=100, cap_s=5)
    assert (await style.call(rag)).value == "first"
    assert 2.5 <= min(waits(tries)) < max(waits(tries)) <= 5
    assert len(set(waits(tries))) == 40


@pytest.mark.parametrize(
    ("headers", "least_s", "most_s"),
    [
        (lambda: {"Retry-After": "90"}, 90, 90),
        (lambda: {"retry-after-ms": "250", "Retry-After": "1"}, 0.25, 0.25),
        (lambda: {"Retry-After": format_datetime(datetime.now(UTC) + timedelta(seconds=200), usegmt=True)}, 150, 200),
        (lambda: {"Retry-After": "-5"}, 0, 0),
        (lambda: {"Retry-After": "soon"}, 0.5, 1),
        (lambda: {"Retry-After": "nan"}, 0.5, 1),
    ],
)
@scenario
async def test_retry_after_replaces_the_drawn_wait(style, headers, least_s, most_s):
    rag, tries = failing(style, throttled(headers()))
    assert (await style.call(rag)).value == "first"
    assert least_s <= waits(tries)[0] <= most_s


@pytest.mark.parametrize("error", [ConnectionError(), throttled({"Retry-After": "1"})], ids=repr)
@scenario
async def test_a_wait_longer_than_the_time_left_is_not_slept(style, error):
    rag, tries = failing(style, error, deadline_ms=400)
    answer = await style.call(rag)
    assert (causes(answer), answer.total_ms, len(tries)) == (["error", None], 0, 1)


@pytest.mark.parametrize(
    ("error", "options", "expected"),
    [
        (KeyError(), {}, 1),
        (KeyError(), {"on": KeyError}, 2),
        (ConnectionError(), {"on": KeyError}, 1),
        (KeyError("again"), {"on": lambda error: "again" in error.args}, 2),
        (KeyError(), {"on": lambda error: 1 / 0}, 1),
    ],
)
@scenario
async def test_only_named_errors_are_retried(style, error, options, expected):
    rag, tries = failing(style, error, **options)
    await style.call(rag)
    assert len(tries) == expected


@scenario
async def test_an_outage_adds_only_the_budgets_share_to_the_load(style):
    rag, primary, _ = style.pair({"retry": bb.Retry(base_s=0), "breaker": NEVER_TRIPS})
    primary.result = ConnectionError()
    await style.repeat(rag, 200)
    assert 200 * 1.2 <= primary.calls <= 200 * 1.2 + 10


@scenario
async def test_retries_stop_when_the_breaker_is_forced_open(style):
    rag, primary, _ = style.pair({"retry": bb.Retry(base_s=0)})
    gate, primary.result = primary.hang(), ConnectionError()
    call = style.start(rag)
    await until(lambda: primary.calls)
    with set_live(rag, "forced", "open", target="primary"):
        gate.set()
        assert (causes(await call), primary.calls) == (["error", None], 1)
