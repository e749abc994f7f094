"""Checks the READMEs and the docs. Each Python sample runs in a process of its own, against a real server."""

import re
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from server import config_file
from tests.support.servers import clean_environment

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "sdk/README.md", *sorted(ROOT.glob("docs/*.md"))]
# The gateway has a config file of its own, whose samples are checked in tests/gateway.
SERVER_PAGES = [page for page in PAGES if page.name != "gateway.md"]
DEFAULT_ADDRESS = re.compile(r"(127\.0\.0\.1|localhost):8501")

# A sample must not reach whatever happens to listen at the address that it shows.
RUNNER = """
import os, runpy, sys
def only_the_test_server(event, args):
    address = args[1] if event == "socket.connect" else args if event == "socket.getaddrinfo" else None
    if address is not None and tuple(address[:2]) != ("127.0.0.1", int(sys.argv[1])):
        print(f"the sample tried to reach {address[:2]}", file=sys.stderr, flush=True)
        os._exit(1)
sys.addaudithook(only_the_test_server)
runpy.run_path("sample.py", run_name="__main__")
"""


def samples(page, language="python"):
    text = page.read_text()
    for match in re.finditer(rf"^( *)```{language}\n(.*?)^\1```", text, re.MULTILINE | re.DOTALL):
        line = text.count("\n", 0, match.start()) + 1
        yield pytest.param(textwrap.dedent(match[2]), id=f"{page.relative_to(ROOT)}:{line}")


@pytest.mark.parametrize("sample", [sample for page in SERVER_PAGES for sample in samples(page, "toml")])
def test_the_config_sample_is_valid(sample, tmp_path):
    (tmp_path / "sample.toml").write_text(sample)
    assert config_file.load(tmp_path / "sample.toml") != config_file.Settings()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_each_link_leads_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], target


@pytest.fixture
def run(server, service, tmp_path):
    def run(sample):
        (tmp_path / "sample.py").write_text(DEFAULT_ADDRESS.sub(f"127.0.0.1:{server.port}", sample))
        ours = {"BREAKERBOARD_URL": server.url, "BREAKERBOARD_ENV": service, "BREAKERBOARD_STATE_DIR": str(tmp_path)}
        command = [sys.executable, "-c", RUNNER, str(server.port)]
        environment = clean_environment(**ours)
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120)

    return run


@pytest.mark.parametrize("sample", [sample for page in PAGES for sample in samples(page)])
def test_the_sample_runs(sample, run):
    done = run(sample)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr


def test_a_sample_that_is_wrong_or_shows_another_address_fails(run):
    assert "AssertionError" in run("assert 1 == 2").stderr
    with socket.create_server(("127.0.0.1", 0)) as listener:
        stray = run(f"import socket; socket.create_connection({listener.getsockname()})")
    assert (stray.returncode, "tried to reach" in stray.stderr) == (1, True)
    assert list(samples(ROOT / "docs/sdk.md"))
