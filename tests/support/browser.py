"""Real Chromium, driven by Playwright. Find things as a user does: `page.get_by_role(...)`, `page.get_by_text(...)`."""

import re
import shutil
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from dashboard.streamlit_compat.automation import EXCEPTION, SCRIPT_ENDED, SKELETON
from tests.support.programs import program

PATIENCE_MS = 60_000
DESKTOP, PHONE = {"width": 1440, "height": 900}, {"width": 390, "height": 844}

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)
        expect.set_options(timeout=PATIENCE_MS)
        yield launched
        launched.close()


@contextmanager
def watched_page(browser, **options):
    """A tab in a profile of its own. It fails at the end if it met a script error, a traceback or another host."""
    context = browser.new_context(**{"viewport": DESKTOP, "timezone_id": "UTC", "locale": "en-US", **options})
    context.set_default_timeout(PATIENCE_MS)
    page, faults = context.new_page(), []

    def check_host(request):
        url = urlsplit(request.url)
        if url.scheme in ("http", "https") and url.hostname not in ("127.0.0.1", "localhost"):
            faults.append(f"a request to {request.url}")

    context.on("request", check_host)
    page.on("pageerror", lambda error: faults.append(f"a script error: {error}"))
    try:
        yield page
        if not page.is_closed():
            faults += page.locator(f".bb-fault, {EXCEPTION}").all_inner_texts()
    finally:
        context.close()
    assert not faults


@pytest.fixture(scope="module")
def browser():
    """Not kept for the session: while Playwright runs, its event loop keeps `asyncio.run` out of this thread."""
    program("chromium")
    with chromium() as launched:
        yield launched


@pytest.fixture
def new_page(browser):
    """Opens further tabs. Takes the options of Playwright's `new_context`, such as `timezone_id` and `viewport`."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(watched_page(browser, **options))


@pytest.fixture
def page(new_page):
    return new_page()


def chart(page, title):
    """The chart with this title, once it is drawn."""
    found = page.get_by_role("figure", name=title, exact=True)
    expect(found).to_have_attribute("data-drawn", re.compile(r"\d"))
    return found


def series(page, title):
    """What a chart over time shows: the values of each series, by its name."""
    return (
        chart(page, title).locator(".bb-plot").evaluate("plot => Object.fromEntries(plot.data.map(t => [t.meta, t.y]))")
    )


def wait_for_refreshes(page, count=1):
    stamp = page.locator(".bb-fresh")
    for _ in range(count):
        expect(stamp).not_to_have_attribute("data-stamp", stamp.get_attribute("data-stamp"))


def choose(scope, label, option):
    """Picks, or types, an option of a select box."""
    box = scope.get_by_role("combobox", name=label)
    box.click()
    box.fill(option)
    box.press("Enter")


def wait_until_drawn(page):
    """Until the script has run to its end, and each of its widgets and charts is on the screen."""
    page.wait_for_function(
        """([ended, skeleton]) => document.querySelector('.bb-fresh')
            && document.querySelector(ended)
            && !document.querySelector(skeleton)
            && document.querySelectorAll('[class*="st-key-chart-"], [class*="st-key-slider-"]').length
                === document.querySelectorAll('.bb-chart[data-drawn], .bb-deadline').length""",
        arg=[SCRIPT_ENDED, SKELETON],
    )
