import csv
import io
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from dashboard.label_choice import LabelChoice
from dashboard.selection import Selection, format_instant
from dashboard.visit import Visit
from tests.collectors.files.reading import items
from tests.support.browser import chart, choose, series, wait_until_drawn
from tests.support.traffic import fallen, steady
from tests.support.waiting import eventually

ODD = "<b>*a&b*</b>:1"


@pytest.fixture
def fleet(server, service):
    """Of 20 pods, one falls back, and only for one tenant."""
    usual = {
        "service": service,
        "end": datetime.now(UTC) - timedelta(minutes=2),
        "model": "big",
        "input_tokens": 10,
        "cost_usd": 0.5,
    }
    records = fallen(12, 300, instance="pod-3", labels={"tenant": ODD}, **usual)
    for n in range(20):
        stages = [{"name": "llm", "latency_ms": 90}]
        records += steady(4, 300, instance=f"pod-{n}", labels={"tenant": "acme"}, stages=stages, **usual)
    server.send([each | {"time": each["time"].isoformat()} for each in records])
    return service


def query(url):
    return parse_qs(urlsplit(url).query)


def test_a_split_leads_to_the_bad_pod_and_on_to_its_requests(server, fleet, page):
    end = format_instant(datetime.now(UTC) - timedelta(minutes=1))
    page.goto(f"{server.url}/service?service={fleet}&end={end}")
    choose(page, "Split by", "Split by instance")
    lines = series(page, "Fell back by instance")
    assert (len(lines), max(filter(None, lines["pod-3"])), any(lines["13 others together"])) == (8, 1, False)
    assert set(series(page, "Mean of the stage llm by instance")["pod-3"]) == {None, 90}
    worst = page.locator(".bb-groups tbody tr").first
    expect(worst.locator("td")).to_have_text(["pod-3", "16", "75%", "0%", "1,100 ms", "at least $8.00"])

    worst.get_by_role("link", name="pod-3").click()
    expect(page.locator(".bb-tile").first).to_contain_text("16 in this range")
    assert set(series(page, "Share of requests by path")["fallback"]) > {1}
    choose(page, "Filter by label", f"tenant:{ODD}")
    expect(page.locator(".bb-tile").first).to_contain_text("12 in this range")
    page.get_by_role("link", name="Show these requests").click()
    expect(page.locator(".bb-request")).to_have_count(12)
    expect(page.locator(".bb-chip")).to_have_text(["instance: pod-3✕", f"tenant: {ODD}✕"])
    expect(page.locator(".bb-request .bb-facts").first).to_contain_text(f"tenant {ODD}")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    content = download.value.path().read_bytes()
    assert len(list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))) == 12
    again = items(content)[0]
    assert (again.labels, again.model, again.input_tokens, again.cost_usd) == ({"tenant": ODD}, "big", 10, 0.5)

    choose(page, "Outcome", "Answered")
    expect(page.get_by_role("link", name="Clear filters")).to_be_visible()
    page.locator(".bb-chip").last.click()
    expect(page.locator(".bb-request")).to_have_count(16)
    assert query(page.url) == {"service": [fleet], "end": [end], "where": ["instance:pod-3"], "answered": ["true"]}


def test_a_filter_that_matches_nothing_says_why_and_stays_with_its_service(server, fleet, page):
    server.send([{"service": f"{fleet}-2", "path": "primary", "latency_ms": 1}])
    page.goto(f"{server.url}/service?service={fleet}&where=tenant:acne")
    expect(
        page.get_by_text("No request in this range matches this filter. The values of tenant are acme")
    ).to_be_visible()
    wait_until_drawn(page)
    page.get_by_role("combobox", name="Service").fill(f"{fleet}-2")
    page.get_by_role("option", name=f"{fleet}-2").click()
    expect(page.locator(".bb-tile").first).to_contain_text("1 in this range")
    assert query(page.url) == {"service": [f"{fleet}-2"]}


def test_pointing_at_a_releases_sign_reads_it(server, service, page):
    now = datetime.now(UTC)
    old = steady(60, 600, service=service, end=now - timedelta(minutes=6), release="1.4")
    new = steady(60, 300, service=service, end=now - timedelta(minutes=1), release="1.5")
    server.send([each | {"time": each["time"].isoformat()} for each in (*old, *new)])
    page.goto(f"{server.url}/service?service={service}&end={format_instant(now)}")
    wait_until_drawn(page)
    shares = chart(page, "Share of requests by path")
    shares.scroll_into_view_if_needed()
    sign = eventually(shares.locator(".annotation-text", has_text="◆").last.bounding_box)
    page.mouse.move(sign["x"] + sign["width"] / 2, sign["y"] + sign["height"] / 2)
    expect(shares.locator(".bb-tip-mark")).to_contain_text("Release 1.5")


def test_status_narrows_and_lists_the_worst_value_first(server, fleet):
    lines = server.cli("status", fleet, "--where", "instance:pod-3", "--by", "tenant").stdout.splitlines()
    assert lines[0] == "Only the requests with instance:pod-3."
    assert [line.split()[:3] for line in lines[-2:]] == [[ODD, "12", "100.0%"], ["acme", "4", "0.0%"]]


def test_a_link_keeps_the_labels_only_where_they_are_followed():
    visit = Visit(None, Selection("rag"), None, None, LabelChoice((("tenant", "acme"),), "instance"))
    assert visit.link("requests") == "/requests?service=rag&where=tenant:acme&by=instance"
    assert visit.link("controls") == "/controls?service=rag"
    assert visit.link("service", service="chat") == "/service?service=chat"
    assert visit.link("service", {"by": "release"}, service="chat") == "/service?service=chat&by=release"
    assert visit.link("service", {"where": "instance:a"}) == "/service?service=rag&where=tenant:acme&where=instance:a"
    assert visit.link("service", {"where": "tenant:b"}) == "/service?service=rag&where=tenant:b&by=instance"


@pytest.mark.parametrize(
    "asked",
    [{"where": ["acme"]}, {"where": ["a:\x00"]}, {"where": [f"a{n}:b" for n in range(11)]}, {"by": ["x" * 201]}],
)
def test_a_choice_that_cannot_be_used_is_dropped_whole_with_a_reason(asked):
    choice = LabelChoice.from_query(asked)
    assert (choice.where, choice.by, bool(choice.problem)) == ((), None, True)
