import numpy as np

from insights.whatif.inputs import Evidence, PathConfig
from insights.whatif.predictor import Predictor
from model.rollups.tally import Tally
from model.rollups.timeline import Step
from tests.insights.tallies import CHAIN, answered, fell_back, scored, tally

SWELL = np.sin(np.arange(30) / 3)


def forecasts(minutes, before=0, deadline_ms=800):
    """With the minutes as they came, and with their sum alone. The first `before` only lead up to the evidence."""
    steps = [Step(60_000 * i, 60_000 * (i + 1), tally(traffic)) for i, traffic in enumerate(minutes)]
    whole = Tally.joined(step.tally for step in steps[before:]), CHAIN, {"primary": PathConfig(800, (800,))}
    evidence = Evidence(*whole, steps=steps[before:], steps_before=steps[:before]), Evidence(*whole)
    return [Predictor(each, "primary").at_deadline(deadline_ms).forecast for each in evidence]


def cutting(counts):
    return [answered(200 - count, 500) + fell_back(count) for count in map(round, counts)]


def width(estimate):
    return estimate.high - estimate.low


def test_steady_traffic_keeps_its_narrow_bounds():
    found, plain = forecasts(cutting(np.random.default_rng(0).binomial(200, 0.3, 30)))
    assert width(found.fallback_share) < 1.25 * width(plain.fallback_share)


def test_a_share_that_drifts_gets_wider_bounds_around_the_same_estimate():
    found, plain = forecasts(cutting(60 + 30 * SWELL))
    assert found.fallback_share.estimate == plain.fallback_share.estimate
    assert width(found.fallback_share) > 3 * width(plain.fallback_share)


def test_a_score_that_drifts_gets_wider_bounds():
    found, plain = forecasts([scored(40, 0.8 + 0.05 * each, 0.05) for each in SWELL])
    assert width(found.scores["faithfulness"]) > 3 * width(plain.scores["faithfulness"])


def test_bursts_that_came_before_a_calm_spell_may_bring_the_p95_to_a_cut_off_calls_wait():
    bursts = [0, 0, 60, 5, 0, 80, 0, 0, 10, 50, 0, 0, 90, 20, 0, 70]
    found, plain = forecasts(cutting([*bursts, 1, 0, 1]), before=len(bursts))
    assert (found.total_ms_p95.high >= 1090, plain.total_ms_p95.high < 550) == (True, True)
