"""Makes the pictures in docs/images from the demo: `python -m docs.screenshots`.

With `--survey FOLDER` it takes every page instead, in light and dark, on a desktop and a phone, with the store empty,
running the demo, and crowded. Look through those after changing a page.
"""

import argparse
import io
import tempfile
from itertools import product
from pathlib import Path
from urllib.parse import quote

from PIL import Image

from dashboard.app import PAGES
from dashboard.streamlit_compat.automation import MAIN
from server.demo.simulation import SERVICE
from tests.support import fake_instances
from tests.support.browser import DESKTOP, PHONE, chromium, wait_until_drawn, watched_page
from tests.support.servers import Server
from tests.support.waiting import eventually

IMAGES = Path(__file__).parent / "images"
_SCREENS = {"desktop": DESKTOP, "phone": PHONE}


def demo(folder):
    return Server(folder / "demo", command="demo", arguments=["--incident", "slow_reranker"])


def wait_for_history(server):
    eventually(lambda: "simulated history" in server.output, timeout_s=120)


def save(page, file):
    """With a palette, since the pages have few colours and the file is a third of the size."""
    picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    picture.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=2).save(file, optimize=True)
    print(file)


def pictures(browser, folder):
    with demo(folder) as server, watched_page(browser) as page:
        wait_for_history(server)
        for name, url in (("service", "/service"), ("controls", "/controls?path=primary&deadline_ms=1000")):
            page.goto(server.url + url)
            wait_until_drawn(page)
            save(page, IMAGES / f"{name}.png")
        server.change(SERVICE, kind="deadline", path="primary", deadline_ms=1000, share=0.1, reason="is it enough?")
        eventually(lambda: server.get(SERVICE, "changes/1/outcome")["after"]["requests"] > 150, 600, interval_s=5)
        save(page.locator(".st-key-trial"), IMAGES / "trial.png")


def survey(browser, folder, into, only):
    def take(state, server, query="", before=lambda: None):
        for (screen, size), theme in product(_SCREENS.items(), ("light", "dark")):
            names = {page.path: f"{state}-{page.title.lower()}-{screen}-{theme}" for page in PAGES}
            if not (wanted := {path: name for path, name in names.items() if all(word in name for word in only)}):
                continue
            with watched_page(browser, viewport=size, color_scheme=theme) as page:
                for path, name in wanted.items():
                    before()
                    page.set_viewport_size(size)
                    page.goto(f"{server.url}/{path}{query}")
                    wait_until_drawn(page)
                    height = page.locator(MAIN).evaluate("main => main.scrollHeight")
                    page.set_viewport_size(size | {"height": height})
                    save(page, into / f"{name}.png")

    into.mkdir(parents=True, exist_ok=True)
    with Server(folder / "own") as server:
        take("empty", server)
        fake_instances.fill(server)
        take(
            "crowded",
            server,
            f"?service={quote(fake_instances.WIDE_SERVICE)}",
            lambda: fake_instances.report_wide(server),
        )
    with demo(folder) as server:
        wait_for_history(server)
        take("demo", server)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--survey", type=Path, metavar="FOLDER")
    parser.add_argument("--only", nargs="+", default=[], metavar="WORD", help="of the file names, such as phone dark")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        if asked.survey:
            survey(browser, Path(folder), asked.survey, asked.only)
        else:
            pictures(browser, Path(folder))


if __name__ == "__main__":
    main()
