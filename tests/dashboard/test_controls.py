import csv
import re
from datetime import datetime, timedelta
from pathlib import Path

from playwright.sync_api import expect

from dashboard.streamlit_compat.automation import MAIN
from tests.dashboard.operating import breaker_row, button, confirm, deadline_card, expect_landed, give_reason, link
from tests.support import fake_instances
from tests.support.browser import PHONE, choose, wait_for_refreshes
from tests.support.waiting import eventually

HOSTILE = "=1+1 **bold** <img src=x onerror=alert(1)> [a](b) :red[c]"


def test_a_dialog_and_its_reason_outlast_two_refreshes_and_make_exactly_one_change(server, service, controls):
    button(breaker_row(controls, "primary"), "Force open").click()
    dialog = give_reason(controls, HOSTILE)
    wait_for_refreshes(controls, 2)
    button(dialog, "Confirm").dblclick()
    expect_landed(controls, HOSTILE, "Applied on 0 of 1")
    expect(controls.locator(".bb-landing")).to_contain_text("Not yet on pod-1")
    [change] = server.get(service, "changes")
    assert (change["target"], change["value"], change["reason"]) == ("primary", "open", HOSTILE)

    link(controls, "Changes").click()
    banner = controls.locator(".st-key-banner")
    expect(banner).to_contain_text(f"By local: {HOSTILE}")
    with controls.expect_download() as download:
        button(controls, "Download CSV").click()
    [row] = csv.DictReader(Path(download.value.path()).read_text("utf-8-sig").splitlines())
    assert row["reason"] == f"'{HOSTILE}"
    assert controls.locator('img[src="x"]').count() == 0

    button(banner, "Extend").click()
    confirm(controls, "still down")
    ends = [datetime.fromisoformat(each["expires_at"]) for each in server.get(service, "changes")]
    assert abs(ends[0] - ends[1] - timedelta(hours=1)) < timedelta(seconds=30)


def test_a_drag_outlasts_a_refresh_and_a_second_operator_causes_a_conflict_and_undo_works(server, service, controls):
    card = deadline_card(controls, "primary")
    exact, slider = card.get_by_label("Exact deadline in ms"), card.get_by_role("slider")
    slider.hover()
    track = slider.bounding_box()
    y = track["y"] + track["height"] / 2
    controls.mouse.down()
    controls.mouse.move(track["x"] + 0.6 * track["width"], y, steps=3)
    wait_for_refreshes(controls)
    controls.mouse.move(track["x"] + 0.75 * track["width"], y, steps=3)
    controls.mouse.up()
    expect(card.get_by_text("Predicted at 1,")).to_be_visible()
    expect(exact).to_have_value(re.compile(r"^1[45]\d0$"))

    exact.fill("0")
    button(card, "Apply").click()
    expect(card).to_contain_text("a whole number from 1 to 3,600,000 ms")
    exact.fill("1234")
    button(card, "Apply").click()
    dialog = give_reason(controls, "mine")
    expect(dialog).to_contain_text("becomes 1,234 ms")
    server.change(service, kind="deadline", path="primary", deadline_ms=900, reason="theirs")
    button(dialog, "Confirm").click()
    expect(dialog).to_contain_text("someone else made a change first")
    assert [change["value"] for change in server.get(service, "changes")] == [900]
    confirm(controls, "mine")
    expect(card).to_contain_text("1,234 ms live · 800 ms in the code")

    link(controls, "Did it help?").click()
    button(controls, "Undo").click()
    expect(controls.get_by_role("dialog")).to_contain_text("It goes back to 900 ms")
    confirm(controls, "theirs was better")
    assert [change["kind"] for change in server.get(service, "changes")] == ["undo", "deadline", "deadline"]


def test_the_slider_is_set_by_a_link_by_the_recommendation_and_by_the_live_deadline(
    server, service, live_instance, page
):
    server.send(list(fake_instances.records(service)))
    page.goto(f"{server.url}/controls?service={service}&path=primary&deadline_ms=600")
    card = deadline_card(page, "primary")

    def expect_shown(ms):
        expect(card).to_contain_text(f"Predicted at {ms} ms")
        expect(card.get_by_role("slider")).to_have_value(str(ms))
        expect(card.get_by_label("Exact deadline in ms")).to_have_value(str(ms))

    expect_shown(600)
    card.get_by_role("slider").press("ArrowLeft")
    expect_shown(590)
    expect(card).to_contain_text("Recommended: 800 ms")
    card.get_by_role("button", name=re.compile("^Show ")).click()
    expect_shown(800)
    server.change(service, kind="deadline", path="primary", deadline_ms=900)
    expect_shown(900)


def test_a_past_prediction_is_held_against_what_happened_on_the_page_and_in_the_api(
    server, service, live_instance, page
):
    server.send(list(fake_instances.records(service)))
    server.change(service, kind="deadline", path="primary", deadline_ms=700)
    server.send([{"service": service, "path": "fallback", "latency_ms": 300, "config_version": 1}] * 200)
    record = server.get(service, "what-if", deadline_ms=900)["track_record"]
    assert [(each["version"], each["fallback_share"]["actual"]) for each in record["changes"]] == [(1, 1)]

    page.goto(f"{server.url}/controls?service={service}")
    card = deadline_card(page, "primary")
    expect(card).to_contain_text("The bounds held for 0 of 1 recent change and missed for 1.")
    card.get_by_text("Predicted against actual").click()
    expect(card.get_by_text("100%, missed")).to_be_visible()


def test_on_a_phone_the_last_path_is_forced_open_only_with_a_second_yes_and_a_limit_is_set(server, service, controls):
    server.change(service, kind="breaker", breaker="primary", state="open")
    controls.set_viewport_size(PHONE)
    expect(button(breaker_row(controls, "primary"), "Force open")).to_be_disabled()
    eventually(lambda: controls.locator(MAIN).evaluate("main => main.scrollWidth <= main.clientWidth"))
    button(breaker_row(controls, "fallback"), "Force open").click()
    dialog = give_reason(controls, "stop everything")
    button(dialog, "Confirm").click()
    expect(dialog).to_contain_text("Nothing was changed")
    dialog.get_by_text("Do it anyway", exact=True).click()
    assert len(server.get(service, "changes")) == 1
    confirm(controls, "stop everything")

    button(controls.locator(".st-key-setting-requests_per_minute-"), "Change").click()
    dialog.get_by_label("New value").fill("600")
    confirm(controls, "over the quota")
    changes = [(change["name"], change["target"], change["value"]) for change in server.get(service, "changes")]
    assert changes[:2] == [("requests_per_minute", "", 600), ("forced", "fallback", "open")]


def test_each_other_button_makes_the_change_that_it_names(server, service, controls):
    def newest(*fields):
        return tuple(server.get(service, "changes")[0][field] for field in fields)

    button(breaker_row(controls, "primary"), "Force closed").click()
    controls.get_by_role("dialog").get_by_text("Guard it").click()
    confirm(controls, "it trips for nothing")
    guard = {"watch_s": 900, "failed_rise": 0.02, "wait_rise": 0.25, "score_drop": 0.05, "fallback_rise": None}
    assert newest("target", "value", "guard") == ("primary", "closed", guard)

    button(controls.locator(".st-key-banner"), "End").click()
    confirm(controls, "enough")
    assert newest("name", "target", "value") == ("forced", "primary", None)

    server.change(service, kind="deadline", path="fallback", deadline_ms=500)
    button(deadline_card(controls, "fallback"), "Return to the code's value").click()
    confirm(controls, "as it was")
    assert newest("name", "target", "value") == ("deadline_ms", "fallback", None)

    level = controls.locator(".st-key-setting-level-")
    button(level, "Change").click()
    choose(controls.get_by_role("dialog"), "New value", "High")
    confirm(controls, "a sale begins")
    assert newest("name", "value") == ("level", "high")

    button(level, "Change").click()
    controls.get_by_role("dialog").get_by_text("Return to the code's value").click()
    confirm(controls, "the sale is over")
    assert newest("name", "value") == ("level", None)

    button(level, "Change").click()
    button(give_reason(controls, "second thoughts"), "Cancel").click()
    expect(controls.get_by_role("dialog")).to_have_count(0)
    assert newest("reason") == ("the sale is over",)


def test_a_long_log_is_shown_a_part_at_a_time(server, service, live_instance, page):
    for deadline_ms in range(500, 517):
        server.change(service, kind="deadline", path="primary", deadline_ms=deadline_ms, ttl_s=600)
    page.goto(f"{server.url}/changes?service={service}")
    entries = page.locator('[class*="st-key-entry-"]')
    expect(entries).to_have_count(15)
    button(page, "Show more (2 left)").click()
    expect(entries).to_have_count(17)
    expect(entries.last).to_contain_text("500 ms")
    expect(entries.filter(has_text="min left")).to_have_count(1)


def test_a_trial_is_ramped_and_stopped_and_other_pages_say_that_it_runs(server, service, controls):
    fake_instances.report(server, service, "pod-2", runs_trials=True)
    card = deadline_card(controls, "primary")
    card.get_by_label("Exact deadline in ms").fill("1000")
    button(card, "Try on 10%").click()
    expect(controls.get_by_role("dialog")).to_contain_text("In neither arm")
    confirm(controls, HOSTILE)
    trial = controls.locator(".st-key-trial")
    expect(trial).to_contain_text("Cannot tell")
    button(trial, "Let it ramp").click()
    confirm(controls, "go on")
    expect(trial).to_contain_text("widened to 25% of requests")
    link(controls, "Service").click()
    link(controls.locator(".st-key-banner"), "See both arms").click()
    button(trial, "Stop").click()
    confirm(controls, "enough")
    expect(trial).to_have_count(0)
    logged = [(each["share"], each["ramp"], each["standing"]) for each in server.get(service, "changes")]
    assert logged == [(0.25, False, "done"), (0.25, True, "undone"), (0.1, False, "undone")]
    assert controls.locator('img[src="x"]').count() == 0


def test_autopilot_is_set_in_a_dialog_and_switched_off_with_one_click(server, service, controls):
    card = deadline_card(controls, "primary")
    button(card, "Autopilot").click()
    confirm(controls, "let it look")
    expect(card).to_contain_text("From 600 ms to 1,200 ms")
    button(card, "Switch off").click()
    expect_landed(controls, "Autopilot of primary switched off", "By local")
    assert [each["autopilot"]["mode"] for each in server.get(service, "changes")] == ["off", "suggest"]
