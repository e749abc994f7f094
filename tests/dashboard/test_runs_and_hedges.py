import pytest
from playwright.sync_api import expect

import breakerboard as bb
from tests.dashboard.operating import button, confirm, deadline_card, link
from tests.support.browser import wait_until_drawn
from tests.support.traffic import missed
from tests.support.waiting import eventually


def fails_for_long_ones(request):
    if request == "long":
        raise ConnectionError
    return "whole"


@pytest.fixture
def agent(server, service):
    """Forty runs of a planner and a writer. In three of ten the writer falls back."""
    paths = [bb.Path("big", fails_for_long_ones, deadline_ms=60_000), bb.Path("small", str, deadline_ms=60_000)]
    with (
        bb.Service(f"{service}-planner", paths, url=server.url) as planner,
        bb.Service(f"{service}-writer", paths, url=server.url) as writer,
    ):
        for n in range(40):
            with bb.run(service, budget_ms=60_000, labels={"tenant": "acme"}, url=server.url) as run:
                planner.call("plan")
                writer.call("long" if n % 10 < 3 else "short")
        assert all(each.flush(60) for each in (run, planner, writer))
        eventually(lambda: server.get(service, "instances"))
        yield


def test_a_run_shows_its_calls_together_and_each_leads_to_the_other(server, service, agent, page):
    summary = server.get(service, "summary", window="1h", where="tenant:acme")
    assert (summary["requests"], summary["fallback_share"]) == (40, 0.3)
    assert f"the call to {service}-writer that falls back" in server.get(service, "diagnosis", window="1h")["text"]

    page.goto(f"{server.url}/requests?service={service}&window=1h&path=degraded")
    row = page.locator(".bb-request").first
    row.locator("summary").click()
    calls = row.locator(".bb-attempt")
    expect(calls).to_contain_text(["Answered by big", "Fell back: error: ConnectionError to small"])
    link(calls, f"{service}-writer").click()
    expect(page.locator(".bb-request")).to_have_count(1)
    expect(page.locator(".bb-attempt")).to_contain_text(["big", "small"])
    link(page.locator(".bb-facts"), service).click()
    expect(page.locator(".bb-attempt")).to_contain_text(["-planner", "-writer"])

    page.goto(f"{server.url}/controls?service={service}")
    expect(page.get_by_text("a run has only its budget")).to_be_visible()
    expect(page.get_by_text("Request budget")).to_be_visible()
    expect(button(page, "Force open")).to_have_count(0)


def test_a_run_takes_a_new_budget_and_no_other_change(server, service, agent):
    for ask in (
        {"kind": "deadline", "path": "primary", "deadline_ms": 900},
        {"kind": "breaker", "breaker": "primary", "state": "open"},
        {"kind": "autopilot", "path": "primary", "min_ms": 600, "max_ms": 900, "mode": "suggest"},
        {"kind": "setting", "name": "budget_ms", "value": 5000, "share": 0.5},
    ):
        assert "is a run" in server.http.post(f"services/{service}/changes", json=ask | {"reason": "why not"}).text
    for route in ("readiness", "what-if?deadline_ms=900"):
        assert "is a run" in server.http.get(f"services/{service}/{route}").text
    assert service not in server.http.get("dependencies").text
    version = server.change(service, kind="setting", name="budget_ms", value=5000)["version"]
    eventually(lambda: server.get(service, f"changes/{version}/rollout")["applied"] == 1)
    with bb.run(service, budget_ms=60_000, url=server.url):
        assert bb.time_left_s() <= 5


def test_a_hedge_is_previewed_and_set_on_the_page_and_its_overlap_is_drawn(server, service, page):
    paths = [bb.Path("primary", str, deadline_ms=800), bb.Path("fallback", str, deadline_ms=60_000)]
    slow = {"service": service, "path": "fallback", "latency_ms": 300, "earlier_attempts": [missed("deadline", 800)]}
    quick = ({"service": service, "path": "primary", "latency_ms": 400 + n % 110} for n in range(440))
    with bb.Service(service, paths, url=server.url, startup_wait_ms=60_000) as rag:
        server.send([*[slow] * 60, *quick])
        then = server.get(service, "what-if", window="1h", hedge_after_ms=500)
        assert (then["deadline_ms"], then["hedge"]) == (800, {"after_ms": 500, "mode": "prefer"})
        assert then["total_ms_p95"]["estimate"] == pytest.approx(800, rel=0.02)

        page.goto(f"{server.url}/controls?service={service}")
        wait_until_drawn(page)
        button(deadline_card(page, "primary"), "Delay").click()
        dialog = page.get_by_role("dialog")
        dialog.get_by_label("New value (ms)").fill("500")
        dialog.get_by_label("New value (ms)").press("Tab")
        expect(dialog).to_contain_text("neither may have side effects")
        expect(dialog.locator(".bb-what-if")).to_contain_text("Extra calls")
        confirm(page, "hide the slow tail")
        expect(deadline_card(page, "primary")).to_contain_text("The next path starts after 500 ms")
        eventually(lambda: rag.config_version)
        assert server.get(service, "changes")[0]["predicted"]["total_ms_p95"]["estimate"] == pytest.approx(
            800, rel=0.02
        )

    hedged = slow | {"id": "hedged", "start_ms": 500}
    server.send([hedged])
    page.goto(f"{server.url}/requests?service={service}&window=1h&id=hedged")
    bars = page.locator(".bb-waterfall i")
    expect(bars).to_have_count(2)
    spans = bars.evaluate_all("bars => bars.map(bar => [bar.style.left, bar.style.width].map(parseFloat))")
    assert spans == [[0, 100], [62.5, 37.5]]
