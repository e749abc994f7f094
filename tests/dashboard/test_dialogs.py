"""What is typed into a dialog is what is stored, with no Enter pressed, and its warnings come before Confirm."""

import re
from datetime import datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.dashboard.operating import breaker_row, button, confirm, deadline_card, give_reason
from tests.support import fake_instances
from tests.support.browser import choose, wait_until_drawn


def lasts(made):
    return datetime.fromisoformat(made["expires_at"]) - datetime.fromisoformat(made["time"])


def type_in(dialog, label, text):
    field = dialog.get_by_label(label, exact=True)
    field.click()
    field.press("ControlOrMeta+a")
    field.press_sequentially(text) if text else field.press("Delete")


def confirm_after_typing(page, label, text):
    """The click on Confirm is the first thing to follow the last key."""
    dialog = give_reason(page, "test")
    type_in(dialog, label, text)
    button(dialog, "Confirm").click()
    expect(dialog).to_have_count(0)


def test_a_typed_duration_is_stored_for_an_override_a_deadline_and_a_silence(server, service, controls):
    button(breaker_row(controls, "primary"), "Force open").click()
    confirm_after_typing(controls, "For", "3m")
    deadline_card(controls, "fallback").get_by_label("Exact deadline in ms").fill("700")
    button(deadline_card(controls, "fallback"), "Apply").click()
    dialog = give_reason(controls, "test")
    type_in(dialog, "For", "30")
    expect(dialog).to_contain_text("'30' is not a duration without a unit")
    confirm_after_typing(controls, "For", "2 hours")
    assert [lasts(each) for each in server.get(service, "changes")] == [timedelta(hours=2), timedelta(minutes=3)]

    controls.goto(f"{server.url}/alerts?service={service}")
    button(controls, "New silence").click()
    confirm_after_typing(controls, "For", "30 min")
    assert [lasts(each) for each in server.get(service, "silences")] == [timedelta(minutes=30)]


@pytest.mark.parametrize(
    ("setting", "enter", "says"),
    [
        ("requests_per_minute", lambda dialog: type_in(dialog, "New value", "0"), "A limit of 0 refuses every request"),
        ("level", lambda dialog: choose(dialog, "New value", "Critical"), "is queued or refused"),
    ],
    ids=["limit", "level"],
)
def test_a_value_that_turns_every_request_away_takes_a_second_yes(server, service, controls, setting, enter, says):
    button(controls.locator(f".st-key-setting-{setting}-"), "Change").click()
    dialog = give_reason(controls, "test")
    enter(dialog)
    button(dialog, "Confirm").click()
    expect(dialog).to_contain_text(says)
    assert server.get(service, "changes") == []
    dialog.get_by_text("Do it anyway", exact=True).click()
    confirm(controls, "test")
    assert says in server.get(service, "changes")[0]["warnings"][0]


def test_an_edited_bound_asks_for_the_guard_and_a_cleared_one_is_not_watched(server, service, controls):
    button(breaker_row(controls, "primary"), "Force closed").click()
    dialog = controls.get_by_role("dialog")
    dialog.get_by_text("What counts as harm").click()
    type_in(dialog, "Within (minutes)", "2000")
    button(give_reason(controls, "test"), "Confirm").click()
    expect(dialog).to_contain_text('"Within (minutes)" must be from 1 to 1,440')
    type_in(dialog, "Within (minutes)", "20")
    type_in(dialog, "The p95 wait rises by (%)", "")
    confirm_after_typing(controls, "A score gets worse by (%)", "10")
    guard = {"watch_s": 1200, "failed_rise": 0.02, "wait_rise": None, "score_drop": 0.1, "fallback_rise": None}
    assert [change["guard"] for change in server.get(service, "changes")] == [guard]


def test_an_emptied_value_returns_to_the_code(server, service, controls):
    server.change(service, kind="setting", name="requests_per_minute", value=6000)
    row = controls.locator(".st-key-setting-requests_per_minute-")
    expect(row).to_contain_text("6,000")
    button(row, "Change").click()
    confirm_after_typing(controls, "New value", "")
    assert server.get(service, "changes")[0]["value"] is None


def test_a_range_that_is_typed_counts_when_the_field_is_left(server, service, page):
    server.send(list(fake_instances.records(service)))
    page.goto(f"{server.url}/service?service={service}")
    wait_until_drawn(page)
    type_in(page, "Range", "90 min")
    expect(page.get_by_role("option", name="90 min")).to_be_visible()
    page.mouse.click(1200, 20)
    expect(page.get_by_role("combobox", name="Range")).to_have_value("Last 1 h 30 min")


def test_an_extension_adds_to_what_another_tab_has_added_and_lists_all_that_it_missed(
    server, service, controls, new_page
):
    server.change(service, kind="breaker", breaker="primary", state="open", guard={})
    other = new_page()
    other.goto(controls.url)
    for tab in (controls, other):
        button(tab.locator(".st-key-banner"), "Extend").click()
    dialog = give_reason(controls, "a little longer")
    type_in(dialog, "For", "15 min")
    expect(dialog).to_contain_text("in 1 h 1")

    button(other.get_by_role("dialog"), "4h").click()
    expect(other.get_by_role("dialog")).to_contain_text(re.compile(r"in (5 h|4 h 5\d min)\."))
    confirm(other, "all night")
    for deadline_ms in (701, 702, 703):
        server.change(service, kind="deadline", path="fallback", deadline_ms=deadline_ms)
    button(dialog, "Confirm").click()
    for words in ("Override of primary extended", "701 ms", "703 ms", "in 5 h 1"):
        expect(dialog).to_contain_text(words)
    confirm(controls, "a little longer")
    newest, *_, first = server.get(service, "changes")
    added = datetime.fromisoformat(newest["expires_at"]) - datetime.fromisoformat(first["time"])
    assert (added, newest["guard"]) == (timedelta(hours=5, minutes=15), first["guard"])


def test_an_override_that_nothing_can_apply_says_so_before_and_after(server, service, page):
    server.send(list(fake_instances.records(service)))
    page.goto(f"{server.url}/controls?service={service}")
    wait_until_drawn(page)
    button(breaker_row(page, "primary"), "Force open").click()
    expect(page.get_by_role("dialog")).to_contain_text("Nothing can apply this")
    confirm(page, "test")
    expect(page.locator(".st-key-banner")).to_contain_text(f"primary should be forced open on {service}")
    expect(page.locator(".bb-landing")).to_contain_text("Not applied: no instance is connected")
    server.change(service, kind="breaker", breaker="primary", state="auto")


def test_a_change_that_has_expired_or_is_covered_says_so(server, service, live_instance, page):
    server.change(service, kind="deadline", path="primary", deadline_ms=900)
    server.change(service, kind="deadline", path="primary", deadline_ms=1000, ttl_s=600)
    server.change(service, kind="deadline", path="fallback", deadline_ms=500, ttl_s=0.001)
    page.goto(f"{server.url}/changes?service={service}")
    expect(page.locator('[class*="st-key-entry-"]')).to_contain_text(["Expired", "Applied on 0 of 1", "Covered until"])
    page.goto(f"{server.url}/controls?service={service}")
    expect(page.locator(".bb-landing")).to_contain_text("set to 500 ms. ○Expired")
