"""The Service page over 24 h in Chromium, against a bare Streamlit page with the same charts and points.

The time runs from asking for the page until the frame after its last chart is drawn. The baseline has its figures ready
in memory, and hands each to `st.plotly_chart`. The two take turns, on a first visit and with the scripts cached.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import timedelta
from pathlib import Path

import httpx
from playwright.sync_api import Page

from benchmarks.support import report
from model.times import utc_now
from server.demo import history, incidents, simulation
from store.engine.database import Store
from store.requests import ingest
from tests.support.browser import chromium, wait_until_drawn, watched_page
from tests.support.programs import free_port
from tests.support.servers import Server
from tests.support.waiting import eventually

REPEATS = 2 if "--quick" in sys.argv else 7

_BARE_PAGE = """
import json
import plotly.graph_objects as go
import streamlit as st

@st.cache_resource
def figures():
    return [go.Figure(traces, {"height": 250, "barmode": "stack"}) for traces in json.load(open("charts.json"))]

st.set_page_config(layout="wide")
for number, figure in enumerate(figures()):
    st.plotly_chart(figure, key=number)
"""
_CHARTS = """() => [...document.querySelectorAll('.js-plotly-plot')].map(
    plot => plot.data.map(({type, mode, x0, dx, y}) => ({type, mode, x0, dx, y})))"""
_PAINTED_MS = """async count => {
    const frame = () => new Promise(requestAnimationFrame);
    const drawn = () => [...document.querySelectorAll('.js-plotly-plot')].filter(plot => plot.querySelector('.trace'));
    while (drawn().length < count) await frame();
    await frame();
    return performance.now();
}"""


def fill(db: str) -> None:
    """A day of the demo's simulated traffic, with the reranker slow for the last two hours."""
    now, step = utc_now(), timedelta(minutes=10)
    with closing(Store(db)) as store:
        for ago in range(144, 0, -1):
            active = [incidents.SLOW_RERANKER] if ago <= 12 else []
            with store.write() as session:
                records = history.records(now - ago * step, now - (ago - 1) * step, active)
                ingest.add_records(session, records, now, store.retention)


@contextmanager
def bare_page(folder: Path, charts: list[list[dict[str, object]]]) -> Iterator[str]:
    (folder / "charts.json").write_text(json.dumps(charts))
    (folder / "bare.py").write_text(_BARE_PAGE)
    url = f"http://127.0.0.1:{(port := free_port())}"
    options = {"server.address": "127.0.0.1", "server.port": port, "server.headless": "true"}
    options |= {"server.fileWatcherType": "none", "browser.gatherUsageStats": "false"}
    command = [sys.executable, "-m", "streamlit", "run", "bare.py", *(f"--{k}={v}" for k, v in options.items())]

    def answers() -> bool:
        try:
            return httpx.get(url).is_success
        except httpx.TransportError:
            return False

    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        try:
            eventually(answers)
            yield url
        finally:
            process.terminate()


def paint_ms(page: Page, url: str, charts: int) -> float:
    page.goto("about:blank")
    page.goto(url)
    return float(page.evaluate(_PAINTED_MS, charts))


def main(folder: Path, stack: ExitStack) -> None:
    fill(str(folder / "day.db"))
    server, browser = stack.enter_context(Server(folder, db=folder / "day.db")), stack.enter_context(chromium())
    ours = f"{server.url}/service?service={simulation.SERVICE}&window=24h"
    with watched_page(browser) as page:
        page.goto(ours)
        wait_until_drawn(page)
        charts = [[{k: v for k, v in t.items() if v is not None} for t in each] for each in page.evaluate(_CHARTS)]
    report.figure("charts", len(charts))
    report.figure("points", sum(len(trace["y"]) for traces in charts for trace in traces))
    bare = stack.enter_context(bare_page(folder, charts))

    times: dict[str, list[list[float]]] = {ours: [], bare: []}
    for _ in range(REPEATS + 1):
        for url, taken in times.items():
            with watched_page(browser) as page:
                taken.append([paint_ms(page, url, len(charts)) for _ in range(2)])
    for index, visit in enumerate(("first visit", "scripts cached")):
        service_ms, bare_ms = (statistics.median(pair[index] for pair in taken[1:]) for taken in times.values())
        report.figure(f"{visit}: the Service page", service_ms, "ms")
        report.figure(f"{visit}: the bare page", bare_ms, "ms")
        report.target(f"{visit}: Service / bare", service_ms / bare_ms, at_most=1.5)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as opened:
        main(Path(scratch), opened)
    report.finish()
