"""The demo's incidents, each from the link in its notification to a fix that shows in the instances' records."""

import pytest
from playwright.sync_api import expect

from server.demo import incidents
from server.demo.simulation import INSTANCES, SERVICE
from tests.dashboard.operating import breaker_row, button, confirm, deadline_card, expect_landed, link
from tests.support.alerting import Webhook
from tests.support.waiting import eventually

EVERYWHERE = f"Applied on {INSTANCES} of {INSTANCES}"


@pytest.fixture
def paged(start_server, page):
    """Starts the demo in an incident, and follows the link that its notification brings."""
    with Webhook() as webhook:

        def follow(incident):
            arguments = ["--incident", incident, "--config", "breakerboard.toml"]
            server = start_server(command="demo", arguments=arguments, config=f'[[notify]]\nurl = "{webhook.url}"')
            notification = eventually(lambda: webhook.received, timeout_s=150)[0]
            page.goto(notification["message"].split()[-1])
            return server

        yield follow


def requests_under(server, version, enough):
    """The records made under a config version, once there are `enough` of them."""

    def found():
        records = server.get(SERVICE, "requests", config_version=version, limit=1000)["records"]
        return enough(records) and records

    return eventually(found, timeout_s=90, interval_s=0.5)


def from_everywhere(records, count=15):
    return len(records) >= count and len({record["instance"] for record in records}) == INSTANCES


def attempts_on(path, records):
    attempts = (attempt for record in records for attempt in (*record.get("earlier_attempts", ()), record))
    return [attempt for attempt in attempts if attempt["path"] == path]


def test_a_slow_reranker_is_cured_with_the_slider_and_then_bypassed_and_restored(paged, page):
    server = paged(incidents.SLOW_RERANKER)
    expect(page.locator(".bb-diagnosis")).to_contain_text("reranker")
    link(page, "Controls").click()
    card = deadline_card(page, "primary")
    exact = card.get_by_label("Exact deadline in ms")
    expect(exact).to_have_value("800")
    # A page is 200 ms of this slider.
    card.get_by_role("slider").press("PageUp")
    expect(exact).to_have_value("1000")
    expect(card).to_contain_text("Predicted at 1,000 ms")
    button(card, "Apply").click()
    confirm(page, "the reranker is slow")
    expect_landed(page, "1,000 ms", EVERYWHERE)

    def slow_calls_are_answered(records):
        slow = [each for each in records if each["path"] == "primary" and each["latency_ms"] > 800]
        return from_everywhere(slow, 10)

    requests_under(server, 1, slow_calls_are_answered)
    link(page, "Did it help?").click()
    expect(page.get_by_role("row").filter(has_text="Fallback share")).to_contain_text("Better", timeout=180_000)

    # From the Overview, an override is three clicks away.
    page.goto(server.url)
    link(page.get_by_role("row").filter(has_text=SERVICE), "Controls").click()
    button(breaker_row(page, "primary"), "Force open").click()
    expect(page.get_by_role("dialog")).to_contain_text("The traffic goes to fallback_hybrid")
    confirm(page, "replacing the reranker")
    expect_landed(page, "replacing the reranker", EVERYWHERE)
    assert {each["cause"] for each in attempts_on("primary", requests_under(server, 2, from_everywhere))} == {
        "forced_open"
    }

    button(breaker_row(page, "primary"), "Auto").click()
    confirm(page, "it is replaced")
    expect_landed(page, "it is replaced", EVERYWHERE)
    requests_under(server, 3, lambda records: from_everywhere([each for each in records if each["path"] == "primary"]))


def test_a_longer_deadline_is_tried_on_a_share_from_the_page_and_promoted(start_server, page):
    server = start_server(command="demo", arguments=["--incident", incidents.SLOW_RERANKER])
    eventually(lambda: len(server.get(SERVICE, "instances")) == INSTANCES, timeout_s=90)
    page.goto(f"{server.url}/controls?service={SERVICE}&path=primary&deadline_ms=1000")
    button(deadline_card(page, "primary"), "Try on 10%").click()
    # A wider share than that, for a shorter test.
    page.get_by_role("dialog").get_by_label("Share (%)").fill("50")
    confirm(page, "is 1,000 ms enough?")
    trial = page.locator(".st-key-trial")
    expect(trial.filter(has_text="at 1,000 ms on 50% of requests")).to_contain_text(EVERYWHERE)
    expect(trial.get_by_role("row").filter(has_text="Fallback share")).to_contain_text("Better", timeout=180_000)
    slow = [each for each in requests_under(server, 1, bool) if each["path"] == "primary" and each["latency_ms"] > 850]
    assert {each["labels"]["bb_trial"] for each in slow} == {"v1 trial"}

    button(trial, "Promote").click()
    confirm(page, "it is")
    expect_landed(page, "promoting the trial of version 1", EVERYWHERE)
    expect(trial).to_have_count(0)
    expect(deadline_card(page, "primary")).to_contain_text("1,000 ms live")
    assert not any("bb_trial" in each.get("labels", ()) for each in requests_under(server, 2, from_everywhere))


def test_a_provider_that_answers_429_is_left_alone_until_it_is_back(paged, page):
    server = paged(incidents.PROVIDER_429)
    expect(page.locator(".bb-diagnosis")).to_contain_text("429")
    link(page, "Open the controls").click()
    button(breaker_row(page, "llm"), "Force open").click()
    expect(page.get_by_role("dialog")).to_contain_text("The traffic goes to fallback_naive")
    confirm(page, "over the quota")
    expect_landed(page, "over the quota", EVERYWHERE)
    records = requests_under(server, 1, from_everywhere)
    assert {each["cause"] for path in ("primary", "fallback_hybrid") for each in attempts_on(path, records)} - {
        "breaker_open"
    } == {"forced_open"}
    assert not any(record.get("cause") for record in records)

    button(page, "Stop: Provider answers 429").click()
    button(page.locator(".st-key-banner"), "End").click()
    confirm(page, "the provider is back")
    requests_under(server, 2, lambda records: from_everywhere([each for each in records if each["path"] == "primary"]))


def test_a_fallback_gone_bad_is_named_one_click_from_the_overview_and_taken_out(paged, page):
    server = paged(incidents.BAD_FALLBACK)
    expect(page.locator(".bb-diagnosis")).to_contain_text("fallback_hybrid")
    link(page, "Overview").click()
    link(page.get_by_role("table"), SERVICE).click()
    expect(page.locator(".bb-diagnosis")).to_contain_text("send its requests to fallback_naive")
    link(page, "Open the controls").click()
    button(breaker_row(page, "fallback_hybrid"), "Force open").click()
    confirm(page, "its answers are bad")
    expect_landed(page, "its answers are bad", EVERYWHERE)

    # So that enough requests fall back to show where they go.
    button(page, "Slow reranker").click()
    records = requests_under(server, 1, lambda records: len(attempts_on("fallback_naive", records)) >= 10)
    assert {each["cause"] for each in attempts_on("fallback_hybrid", records)} == {"forced_open"}
