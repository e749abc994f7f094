from insights.alerts.rule_results import is_firing
from model.alerts import AlertKey
from tests.insights.histories import NOW, ago, alert, fired

KEY = AlertKey("quality_drop", "cache", "faithfulness")


def test_an_alert_is_firing_until_it_has_ended_even_while_it_is_clear():
    assert is_firing(fired(alert(*KEY)), KEY)
    assert is_firing(fired(alert(*KEY, clear_since=NOW)), KEY)
    assert not is_firing(fired(alert(*KEY, since=ago(hours=1), ended_at=NOW)), KEY)


def test_an_alert_on_another_path_or_score_is_not_this_one():
    others = fired(alert("quality_drop", "primary", "faithfulness"), alert("quality_drop", "cache", "toxicity"))
    assert not is_firing(others, KEY)
