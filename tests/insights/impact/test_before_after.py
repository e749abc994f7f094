import pytest
from hypothesis import given

from insights.impact import verdicts
from insights.impact.before_after import BeforeAndAfter, ComparedPeriod, result
from insights.impact.figures import ScoreFigure
from insights.impact.verdicts import Measure
from model.changes.forecasts import Estimate, Forecast
from model.config.services import ServiceSettings
from model.rollups.tally import Metric, Tally
from tests.insights.tallies import answered, any_traffic, calls, counter, failed, fell_back, quickly, scored, tally


def measures(before, after, *rest):
    return verdicts.measures(BeforeAndAfter(ComparedPeriod(before), ComparedPeriod(after)), *rest)


def by_minute(before, after, count=1000):
    """The result, from the fallback share of each minute."""
    steps = [
        [tally(answered(round(count * (1 - s)), 1100), fell_back(round(count * s))) for s in side]
        for side in (before, after)
    ]
    sides = BeforeAndAfter(*(ComparedPeriod(Tally.joined(each), each) for each in steps))
    return result(verdicts.measures(sides, None, "primary", ServiceSettings()))


def blend(traffic):
    found = ScoreFigure.of("faithfulness", [traffic], ServiceSettings()).read(traffic)
    return found and (found.value, found.count, found.bounds(1)[1] - found.value)


def compared(before, after, predicted=None, primary="primary", **settings):
    found = measures(tally(before), tally(after), predicted, primary, ServiceSettings(**settings))
    return {measure.name: measure for measure in found}


def verdict(name, before, after, **settings):
    return compared(before, after, **settings)[name].verdict


def measure(verdict="unclear", predicted=None):
    figure = "fallback_share", "Fallback share", "share"
    return Measure(*figure, 0.4, predicted, 0.1, verdict, is_negligible=verdict == "unclear")


def test_each_figure_has_its_before_its_prediction_and_its_after():
    forecast = Forecast(Estimate(0.1), Estimate(0.2), Estimate(900), {"faithfulness": Estimate(0.85)})
    before = scored(600, 0.9) + fell_back(400, scores={"faithfulness": 0.7})
    rows = compared(before, scored(800, 0.9) + failed(200, ms=500), forecast)
    assert {name: (row.before, row.predicted.estimate, row.after, row.verdict) for name, row in rows.items()} == {
        "fallback_share": (0.4, 0.1, 0, "better"),
        "failed_share": (0, 0.2, 0.2, "worse"),
        "total_ms_p95": (pytest.approx(1100, rel=0.01), 900, pytest.approx(500, rel=0.01), "better"),
        "faithfulness": pytest.approx((0.82, 0.85, 0.9, "better")),
    }


def test_an_incident_that_fades_is_not_the_doing_of_a_change_and_a_step_at_the_change_may_be():
    assert by_minute([0.9], [0.6], count=100) == (
        "too_few",
        "Cannot tell: the fallback share went from 90% to 60%, "
        "but traffic that was left alone could have done the same.",
    )
    assert by_minute([0.9, 0.9, 0.9, 0.9, 0.8, 0.7], [0.6, 0.5, 0.4, 0.4, 0.4, 0.4])[0] == "too_few"
    assert by_minute([0.9] * 6, [0.9, 0.9, 0.1, 0.1, 0.1, 0.1])[0] == "too_few"
    assert by_minute([0.9] * 6, [0.4] * 6)[0] == "helped"


def test_a_p95_that_jumps_as_the_slow_share_wanders_past_a_twentieth_is_no_verdict():
    assert verdict("total_ms_p95", answered(9570) + fell_back(430), answered(9380) + fell_back(620)) == "unclear"
    assert verdict("total_ms_p95", answered(9570) + fell_back(430), answered(8500) + fell_back(1500)) == "worse"


def test_an_incident_that_was_beginning_is_not_laid_to_a_change_and_one_that_it_ends_counts_for_it():
    beginning = [0.02] * 14 + [0.3]
    assert [by_minute(beginning, [after] * 3)[0] for after in (0.3, 0.5, 1)] == ["too_few", "too_few", "harmed"]
    assert by_minute([0.4, 0.42, 0.45], [0.02] * 3)[0] == "helped"


def test_refusing_requests_is_no_gain_in_the_fallback_share_or_the_wait():
    before = answered(600) + fell_back(400)
    for limit, setting in (("requests_per_minute",) * 2, ("key_requests_per_minute",) * 2):
        for served in (0, 1):
            after = before[::10] * served + failed(3000, "rate_limited", 0, error=limit)
            found = measures(tally(before), tally(after), None, "primary", ServiceSettings(), setting)
            assert result(found)[0] == "harmed"
            assert found[0].note == found[2].note == "Only because fewer requests get an answer"


def test_answering_again_from_a_fallback_is_no_loss():
    assert result(list(compared(failed(500, ms=5), fell_back(500)).values()))[0] == "helped"


def test_a_key_that_passes_its_limit_is_not_the_doing_of_another_setting():
    after = answered(500) + failed(100, "rate_limited", 0, error="key_requests_per_minute")
    assert verdict("failed_share", answered(500), after) == "unclear"


def test_with_no_primary_there_is_no_fallback_share():
    assert list(compared(answered(5), answered(5), primary=None)) == ["failed_share", "total_ms_p95"]


def test_under_twenty_requests_or_scores_on_either_side_tell_nothing():
    good, bad = answered(1, scores={"faithfulness": 0.9}), fell_back(1, scores={"faithfulness": 0.2})
    for before, after in ((good * 19, bad * 500), (good * 500, bad * 19), (good * 500, [])):
        assert {row.verdict for row in compared(before, after).values()} == {"too_few"}
    assert "too_few" not in {row.verdict for row in compared(good * 20, bad * 20).values()}


def test_a_gap_that_chance_explains_is_unclear():
    assert verdict("fallback_share", answered(90) + fell_back(10), answered(85) + fell_back(15)) == "unclear"
    assert verdict("total_ms_p95", answered(96) + fell_back(4), answered(93) + fell_back(7)) == "unclear"
    assert verdict("faithfulness", scored(50, 0.7, 0.2), scored(50, 0.65, 0.2)) == "unclear"


def test_a_gap_too_small_to_matter_is_unclear_however_much_traffic_shows_it():
    sound = calls("primary", 1e6)
    lossy = [calls("primary", 1e6 - n) + counter(Metric.FAILED, n, name="error") for n in (9000, 16_000)]
    assert [verdict("failed_share", sound, after) for after in lossy] == ["unclear", "worse"]
    assert [verdict("total_ms_p95", answered(500), answered(500, ms)) for ms in (115, 125)] == ["unclear", "worse"]
    scores = [verdict("faithfulness", scored(500, 0.8), scored(500, mean)) for mean in (0.78, 0.77)]
    assert scores == ["unclear", "worse"]


def test_a_fall_is_better_for_a_score_where_lower_is():
    lower = {"faithfulness": {"lower_is_better": True}}
    assert verdict("faithfulness", scored(500, 0.8, 0.1), scored(500, 0.4, 0.1), scores=lower) == "better"


def test_a_blend_s_error_weighs_each_path_by_its_traffic():
    # The standard errors of the two means are 0.02 and 0.08, which give 0.025. The mix of paths varies by 0.017.
    found = blend(tally(scored(26, 0.8, 0.1), answered(52), scored(26, 0.4, 0.4, path="fallback")))
    assert found == pytest.approx((0.7, 52, 0.0302), abs=1e-4)
    assert blend(tally(answered(5))) is None


def test_a_few_scores_that_agree_do_not_make_a_blend_sure():
    traffic = tally(scored(2, 0.5), answered(998), scored(50, 0.5, 0.3, path="fallback"))
    assert blend(traffic)[2] == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize(
    ("verdicts", "impact", "moves"),
    [
        (["too_few", "too_few"], "too_few", 0),
        (["too_few", "unclear"], "no_effect", 0),
        (["better", "unclear", "too_few"], "helped", 1),
        (["worse", "unclear"], "harmed", 1),
        (["better", "worse"], "mixed", 2),
    ],
)
def test_the_result_goes_by_the_figures_that_clearly_moved_and_names_them(verdicts, impact, moves):
    found, sentence = result([measure(each) for each in verdicts])
    assert (found, sentence.count("fallback share went from 40% to 10%")) == (impact, moves)


def test_a_prediction_is_shown_with_as_much_as_is_known_of_it():
    estimates = Estimate(0.2, 0.1, 0.3), Estimate(None, 0.1, 0.3), Estimate(None, 0.1), Estimate(), None
    shown = [measure(predicted=each).formatted_prediction for each in estimates]
    assert shown == ["20% (10% to 30%)", "10% to 30%", "at least 10%", "none", "none"]


@quickly
@given(any_traffic, any_traffic)
def test_no_move_is_better_both_ways_and_like_traffic_shows_no_effect(one, other):
    for name in ("fallback_share", "failed_share"):
        both = {verdict(name, one, other), verdict(name, other, one)}
        assert both not in ({"better"}, {"worse"})
    assert result(list(compared(one, one).values()))[0] == ("no_effect" if len(one) >= 100 else "too_few")
