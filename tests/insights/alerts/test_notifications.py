from urllib.parse import parse_qsl, urlsplit

import pytest

from insights.alerts.notifications import Audience, due, live_link
from tests.insights.histories import NOW, ago, alert, silence

ON_CALL = Audience("on-call")


def sent(alerts, queued=(), audiences=(ON_CALL,), silences=()):
    return list(due(alerts, queued, audiences, silences, "https://board.example", NOW))


def member(rule, began=10, cleared=None, **fields):
    """Of incident 1. The times are in minutes ago."""
    ends = {} if cleared is None else {"clear_since": ago(minutes=cleared), "ended_at": NOW}
    return alert(rule, since=ago(minutes=began), incident=1, **ends | fields)


def test_an_incident_is_one_notification_led_by_its_most_pressing_alert():
    [told] = sent([member("breaker_open", began=30), member("in_time"), member("answered")])
    assert (told.incident, told.receiver, told.kind, told.due_at) == (1, "on-call", "firing", NOW)
    assert (told.title, told.severity) == ("rag: Requests go unanswered", "critical")
    *messages, since = told.body.splitlines()
    assert messages == ["About answered.", "About in_time.", "About breaker_open."]
    assert "Since 11:30 UTC" in since
    assert told.link == "https://board.example/service?service=rag&window=1h"


def test_a_start_on_another_day_has_its_date():
    assert "2026-03-09 23:00 UTC" in sent([member("answered", began=13 * 60)])[0].body


@pytest.mark.parametrize(("count", "rest"), [(8, []), (11, ["And 3 more."])])
def test_eight_alerts_are_listed_and_the_rest_are_counted(count, rest):
    [told] = sent([member("breaker_open", subject=f"stage-{n}") for n in range(count)])
    assert told.body.splitlines()[:-1] == ["About breaker_open."] * 8 + rest


def test_each_receiver_is_told_of_each_incident_once():
    alerts, both = [member("answered"), alert("no_deadline", incident=2)], [ON_CALL, Audience("chat")]
    first = sent(alerts)
    rest = sent(alerts, first, both)
    assert [(each.incident, each.receiver) for each in rest] == [(1, "chat"), (2, "chat")]
    assert sent(alerts, first + rest, both) == []


def test_an_alert_that_is_pending_or_already_clearing_is_no_news():
    assert sent([alert("answered", fired_at=None, incident=None), member("in_time", clear_since=NOW)]) == []


def test_a_receiver_hears_only_of_its_own_services_and_severities():
    audiences = [ON_CALL, Audience("pager", min_severity="critical"), Audience("staging", ("*@staging",))]
    for each, receivers in (
        (member("answered"), ["on-call", "pager"]),
        (member("breaker_open"), ["on-call"]),
        (member("breaker_open", service="rag@staging"), ["on-call", "staging"]),
    ):
        assert [told.receiver for told in sent([each], audiences=audiences)] == receivers


def test_a_name_that_looks_like_a_pattern_still_covers_itself():
    assert Audience("team", ("rag[eu]",)).covers("rag[eu]")


def test_a_silenced_alert_is_left_out_and_the_next_one_leads():
    alerts = [member("answered"), member("breaker_open")]
    assert sent(alerts, silences=[silence()]) == []
    [told] = sent(alerts, silences=[silence(rule="answered"), silence("another")])
    assert (told.severity, "answered" in told.body) == ("warning", False)


def test_the_end_is_told_once_when_the_last_alert_has_ended_and_only_to_those_told_of_the_start():
    first = sent([member("answered"), member("in_time")])
    assert sent([member("answered", cleared=5), member("in_time")], first) == []
    ended = [member("answered", began=40, cleared=20), member("in_time", began=30, cleared=15)]
    [end] = sent(ended, first, [ON_CALL, Audience("chat")])
    assert (end.kind, end.receiver, end.title) == ("resolved", "on-call", f"Resolved: {first[0].title}")
    for words in ("25 min", "11:20 UTC", "unanswered", "too late"):
        assert words in end.body
    shown = dict(parse_qsl(urlsplit(end.link).query))
    assert shown == {"service": "rag", "start": "2026-03-10T11:10:00Z", "end": "2026-03-10T11:55:00Z"}
    assert sent(ended, [*first, end]) == []


@pytest.mark.parametrize(("minutes", "window"), [(10, "15m"), (11, "1h"), (240, "6h"), (241, "24h"), (961, "7d")])
def test_a_link_shows_half_as_long_again_as_the_trouble_has_lasted(minutes, window):
    assert live_link("/service", "a&b", ago(minutes=minutes), NOW) == f"/service?service=a%26b&window={window}"
