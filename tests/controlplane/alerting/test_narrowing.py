"""Alerts, objectives and silences for one value of a label."""

import pytest
from pydantic import ValidationError

from controlplane.alerting import silencing
from model.access import LOCAL
from model.config.services import AlertingSettings, ServiceSettings
from queries import alerts
from queries.objectives import error_budgets
from tests.support.alerting import URL, AlertLoop, traffic
from tests.support.stored import SERVICE, record, report

ACME = {"where": "tenant:acme", "objectives": {"answered": "99.9%", "period": "7d"}}
SHARE = "rag: Fallback share is high"


def of(tenant, records):
    return [{**each, "labels": {"tenant": tenant}} for each in records]


def firing(alert_loop):
    with alert_loop.view() as view:
        return alerts.firing(view)


REST = of("other", traffic(primary=120))


def test_one_tenant_s_trouble_fires_by_itself_with_its_label_and_its_view(store):
    alert_loop = AlertLoop(store, narrowed=[ACME, {"where": "tenant:beta"}])
    alert_loop.run(1.5, REST + of("acme", traffic(fallback=12)) + of("beta", traffic(fallback=12)))
    [told] = alert_loop.told
    assert (told.title, told.link) == (
        f"{SHARE} for tenant:acme",
        f"{URL}/service?service=rag&window=15m&where=tenant%3Aacme",
    )
    assert told.body.startswith("For tenant:acme: 100% of requests fell back")
    assert {alert.where for alert in firing(alert_loop)} == {"tenant:acme", "tenant:beta"}


def test_trouble_everywhere_is_one_notification_about_the_whole_service(sqlite):
    alert_loop = AlertLoop(sqlite, narrowed=[ACME])
    alert_loop.run(2, of("acme", traffic(fallback=30)) + of("other", traffic(fallback=30)))
    assert alert_loop.titles == [SHARE]


def test_a_tenant_s_trouble_that_spreads_to_everyone_is_news(sqlite):
    alert_loop = AlertLoop(sqlite, narrowed=[ACME])
    alert_loop.run(2, REST + of("acme", traffic(fallback=20)), step_s=60)
    alert_loop.run(2, of("acme", traffic(fallback=20)) + of("other", traffic(fallback=120)), step_s=60)
    assert alert_loop.titles == [f"{SHARE} for tenant:acme", f"Update: {SHARE}"]


def test_it_has_no_data_while_its_value_is_idle_and_ends_when_its_config_goes(sqlite):
    alert_loop = AlertLoop(sqlite, narrowed=[ACME])
    alert_loop.run(2, REST + of("acme", traffic(fallback=20)), step_s=60)
    alert_loop.run(4, REST, step_s=120)
    assert firing(alert_loop)[0].message.startswith("No data since 12:02 UTC. Before that: For tenant:acme")
    alert_loop.plane.services = {}
    alert_loop.look(5)
    assert (firing(alert_loop), alert_loop.titles[1:]) == ([], [f"Rule turned off: {SHARE} for tenant:acme"])
    assert alert_loop.told[1].link.endswith("&where=tenant%3Aacme")


def test_one_tenant_s_scores_are_held_to_its_own_baseline(sqlite):
    alert_loop, rest = AlertLoop(sqlite, narrowed=[ACME]), of("other", [record(scores={"s": 0.9})] * 100)
    alert_loop.fill(10, rest + of("acme", [record(scores={"s": 0.7})] * 4))
    alert_loop.run(4, rest + of("acme", [record(scores={"s": 0.4})] * 4), step_s=60)
    assert alert_loop.titles == ["rag: Quality has dropped for tenant:acme"]


def test_each_value_has_budgets_of_its_own_and_takes_what_it_leaves_out_from_the_service(sqlite):
    alert_loop = AlertLoop(sqlite, objectives={"on_primary": "80%"}, narrowed=[ACME, {"where": "tenant:idle"}])
    alert_loop.send(REST + of("acme", traffic(primary=99, failed=1)))
    with alert_loop.view() as view:
        whole = error_budgets(view)
    acme, idle = whole.narrowed
    assert [(each.objective.target, each.requests) for each in whole.budgets] == [(0.99, 220), (0.8, 220)]
    assert [(each.objective.target, each.remaining) for each in acme.budgets] == [(0.999, -9), (0.8, 0.95)]
    assert (acme.where, (acme.end - acme.start).days, idle.budgets[0].remaining) == ("tenant:acme", 7, None)


def test_what_is_narrowed_for_every_service_is_laid_under_a_service_s_own():
    own = {"narrowed": [{"where": "tenant:acme", "objectives": {"period": "1d"}}]}
    sections = {"*": {"narrowed": [ACME, {"where": "route:/a"}]}, "rag": own, "batch": {"narrowed": []}}
    services = AlertingSettings(services=sections).services
    acme, route = services["rag"].narrowed
    assert (acme.objectives.answered, acme.objectives.period.days, route.where) == (0.999, 1, "route:/a")
    assert services["batch"].narrowed == []


@pytest.mark.parametrize(
    ("narrowed", "says"),
    [
        ([{"where": "acme"}], "NAME:VALUE"),
        ([{"where": "tenant: acme"}], "no space"),
        ([ACME, ACME], "the same where"),
        ([{"where": "a:b", "alerts": {"silent_after": "1m"}}], "silent_after holds for the whole service"),
        ([{"where": f"a:{n}"} for n in range(21)], "at most 20"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(narrowed, says):
    with pytest.raises(ValidationError, match=says):
        ServiceSettings(narrowed=narrowed)


def silenced(sqlite, *wheres, **settings):
    alert_loop = AlertLoop(sqlite, **settings)
    alert_loop.send([record()])
    return alert_loop, [alert_loop.silence(where=where) for where in wheres]


def test_a_silence_stops_what_only_its_traffic_causes_until_the_rest_is_in_trouble_too(sqlite):
    alert_loop, [silence] = silenced(sqlite, "tenant:load", narrowed=[{"where": "tenant:load"}])
    load = of("load", traffic(fallback=60, failed=40))
    alert_loop.run(3, REST + load, step_s=60)
    assert {(alert.where, alert.silence.id) for alert in firing(alert_loop)} == {
        (None, silence.id),
        ("tenant:load", silence.id),
    }
    assert not alert_loop.told
    alert_loop.run(2, of("other", traffic(fallback=120)) + load, step_s=60)
    assert alert_loop.titles == [SHARE]


def test_what_it_kept_quiet_is_told_when_it_ends(sqlite):
    alert_loop, silences = silenced(sqlite, "tenant:a", "tenant:b")
    alert_loop.run(2, REST + of("a", traffic(fallback=60)) + of("b", traffic(fallback=60)), step_s=60)
    assert not alert_loop.told
    silencing.end(alert_loop.plane, LOCAL, SERVICE, silences[0].id)
    alert_loop.look(1)
    assert alert_loop.titles == [SHARE]


def test_a_silence_on_traffic_that_is_well_or_absent_or_on_another_rule_stops_nothing(sqlite):
    alert_loop, _ = silenced(sqlite, "tenant:other", "region:none")
    alert_loop.silence(where="tenant:acme", rule="answered")
    alert_loop.run(2, REST + of("acme", traffic(fallback=60)), step_s=60)
    assert alert_loop.titles == [SHARE]


def test_slow_or_badly_scored_answers_of_silenced_traffic_are_taken_out_too(sqlite):
    alert_loop, _ = silenced(sqlite, "tenant:load", objectives={"wait_ms": 500}, question_labels=[])
    rest = of("other", [record(scores={"s": 0.9})] * 30)
    alert_loop.fill(3, rest)
    alert_loop.run(3, rest + of("load", [record(latency_ms=900, scores={"s": 0.2})] * 150), step_s=60)
    assert ({alert.rule for alert in firing(alert_loop)}, alert_loop.told) == ({"in_time", "quality_drop"}, [])


def test_a_silenced_instance_s_breaker_is_quiet_and_another_s_is_not(sqlite):
    alert_loop, _ = silenced(sqlite, "instance:pod-3")

    def run(*opened):
        for _ in range(3):
            for pod in ("pod-1", "pod-3"):
                breakers = [{"name": "llm", "state": "open" if pod in opened else "closed"}]
                report(sqlite, pod, alert_loop.now, breakers=breakers)
            alert_loop.run(1 / 3, traffic(primary=50, fallback=5), step_s=20)

    for _ in range(2):
        run("pod-3")
    assert ([alert.rule for alert in firing(alert_loop)], alert_loop.told) == (["breaker_open"], [])
    run("pod-1", "pod-3")
    assert alert_loop.titles == ["rag: A breaker is open"]
