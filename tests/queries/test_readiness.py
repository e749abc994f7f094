import pytest

from controlplane.changes import prediction
from model.errors import Refused
from queries.service import usable_paths
from queries.whatif.readiness import readiness
from tests.support.stored import add, ago, report
from tests.support.traffic import fallen, missed, sqlite_only, steady  # noqa: F401

SHADOW = {"kind": "shadow", "path": "fallback", "latency_ms": 300}


@pytest.fixture
def ready(on_call):
    add(on_call.plane.store, steady(200, 600, scores={"faithfulness": 0.9}))

    def ready(*records, breaker="primary"):
        add(on_call.plane.store, records)
        with on_call.view() as view:
            return readiness(view, breaker)

    return ready


def test_it_shows_where_the_traffic_goes_and_when_that_path_answered_how_well_and_how_fast(ready):
    found = ready(*steady(30, 10, ago(seconds=125), scores={"faithfulness": 0.7}, **SHADOW))
    [proof] = found.paths
    assert (found.closes, found.goes_to, found.warnings) == (["primary"], "fallback", [])
    assert (proof.standing, proof.answered_at, proof.calls, proof.shadow_calls) == ("ready", ago(seconds=125), 30, 30)
    assert proof.latency_ms.p95 == pytest.approx(300, rel=0.01)
    seen = proof.scores["faithfulness"]
    assert (seen.mean, seen.primary_mean) == pytest.approx((0.7, 0.9))
    assert found.predicted.fallback_share.estimate == 1
    assert found.predicted.total_ms_p95.estimate == pytest.approx(300, rel=0.02)
    assert found.predicted.scores["faithfulness"].estimate == pytest.approx(0.7)


@pytest.mark.parametrize(
    ("records", "standing", "warning"),
    [
        ([], "untried", "fallback is untried: it has had no calls in 7 d"),
        (fallen(30, 60, end=ago(days=2)), "stale", "fallback last answered 47 h"),
        (steady(10, 60, cause="empty", **SHADOW), "empty", "fallback came back empty on 10 of its last 10 calls"),
        (
            steady(8, 60, error="Boom", **SHADOW) + steady(8, 60, **SHADOW),
            "failing",
            "fallback failed on 8 of its last 16",
        ),
        (
            fallen(6, 60, cause="deadline") + fallen(500, 60, end=ago(hours=1)),
            "failing",
            "fallback missed its deadline",
        ),
    ],
)
def test_forcing_open_warns_of_a_fallback_that_is_not_ready_and_is_not_refused(
    ready, on_call, records, standing, warning
):
    found = ready(*records)
    assert found.paths[0].standing == standing
    assert found.warnings[0].startswith(warning)
    assert on_call.breaker("open").warnings[0].startswith(warning)
    assert on_call.breaker("auto").warnings == ()


def test_errors_that_came_with_the_requests_are_not_held_against_the_fallback(ready):
    doomed = fallen(10, 600, missed("error", 5, error="ConnectionError"), error="ConnectionError")
    found = ready(*doomed, *steady(10, 600, **SHADOW))
    assert found.warnings == []
    assert found.predicted.failed_share.estimate == pytest.approx(10 / 210, abs=0.005)


def test_a_stage_closes_every_path_that_needs_it(ready):
    assert ready(breaker="rerank").goes_to == "fallback"
    found = ready(breaker="llm")
    assert (found.closes, found.goes_to) == (["primary", "fallback"], None)
    assert found.warnings[0].startswith("No path is left")
    assert found.predicted.failed_share.estimate == 1


def test_a_path_that_is_open_is_passed_over(on_call):
    report(on_call.plane.store, "pod", paths=[{"name": name} for name in ("primary", "fallback", "cache")])
    on_call.breaker("open", "fallback")
    with on_call.view() as view:
        found = readiness(view, "primary")
    assert (found.goes_to, [proof.standing for proof in found.paths]) == ("cache", ["open", "untried"])


def test_an_unknown_breaker_is_refused_with_the_known_ones(ready):
    with pytest.raises(Refused, match="Known: primary, rerank, llm, fallback"):
        ready(breaker="rerankr")


def test_a_breaker_opens_even_if_its_prediction_fails(on_call, monkeypatch, caplog):
    monkeypatch.setattr(prediction, "readiness", lambda *_: 1 / 0)
    assert on_call.breaker("open").predicted is None
    assert "ZeroDivisionError" in caplog.text


def test_a_path_that_takes_only_its_own_kind_of_request_is_not_counted_on(on_call, ready):
    paths = [{"name": "primary"}, {"name": "fallback"}, {"name": "roomy", "is_conditional": True}]
    report(on_call.plane.store, "pod", paths=paths)
    found = ready(*fallen(200, 600), *fallen(4, 600, missed("too_long"), path="roomy"), breaker="fallback")
    assert (found.goes_to, found.predicted.failed_share.estimate) == (None, pytest.approx(0.5, abs=0.02))
    with on_call.view() as view:
        assert usable_paths(view, {"primary": "open", "fallback": "open"}) == []
