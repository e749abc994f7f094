import pytest

from insights.quality.label_mix import label_mix
from insights.stats.drift_test import ScoreDrop
from model.rollups.tally import Metric, Tally
from tests.insights.histories import NOW, ago, scores

BEFORE = {"easy": (900, 0.9), "hard": (100, 0.6)}


def explained(now, before=BEFORE, **options):
    """Each tenant has a number of scores and their mean."""
    groups = [{"tenant": {name: Tally(scores(*each)) for name, each in side.items()}} for side in (before, now)]
    was, since = (Tally.joined(each["tenant"].values()).stat(Metric.SCORE) for each in groups)
    fall = ScoreDrop(ago(hours=1), since.total / since.count, since.count, was.total / was.count, NOW)
    return label_mix(*groups, "faithfulness", "primary", fall, 0.03, **options)


def test_a_tenant_with_hard_questions_that_sends_more_of_them_is_named():
    mix = explained({"easy": (50, 0.9), "hard": (50, 0.6)})
    assert (mix.where, mix.share_before, mix.share) == ("tenant:hard", 0.1, 0.5)
    assert (mix.mean_before, mix.mean) == pytest.approx((0.87, 0.75))


def test_a_newcomer_accounts_for_a_fall_while_the_others_show_that_the_path_is_sound():
    assert explained({"easy": (50, 0.9), "new": (50, 0.5)}).where == "tenant:new"
    assert explained({"easy": (5, 0.9), "new": (95, 0.5)}) is None


@pytest.mark.parametrize(
    "now",
    [
        pytest.param({"easy": (90, 0.8), "hard": (10, 0.5)}, id="the mix is the same"),
        pytest.param({"easy": (50, 0.8), "hard": (50, 0.5)}, id="the mix has changed too"),
        pytest.param({"easy": (50, 0.9), "hard": (50, 0.4)}, id="the tenant that grew is answered worse"),
    ],
)
def test_a_fall_within_the_tenants_is_no_change_of_mix(now):
    assert explained(now) is None


def test_where_lower_is_better_the_mix_raises_the_mean():
    now = {"easy": (99, 0.9), "hard": (1, 0.6)}
    assert explained(now, {"easy": (500, 0.9), "hard": (500, 0.6)}, lower_is_better=True)
    assert explained(now, {"easy": (500, 0.9), "hard": (500, 0.6)}) is None
