"""The SDK goes into other people's apps, so it brings httpx and msgspec and nothing else."""

import ast
import re
import subprocess
import sys
import tomllib
from pathlib import Path

from breakerboard._client.http import CLIENT

SDK = Path(__file__).parents[2] / "sdk"
PROJECT = tomllib.loads((SDK / "pyproject.toml").read_text())["project"]


def test_it_declares_exactly_what_it_imports():
    imported = set()
    # An integration imports its framework, which only an app that uses that framework needs.
    for file in set(SDK.glob("breakerboard/**/*.py")) - set(SDK.glob("breakerboard/integrations/**/*.py")):
        for node in ast.walk(ast.parse(file.read_text())):
            imported |= {alias.name for alias in node.names} if isinstance(node, ast.Import) else set()
            imported |= {node.module} if isinstance(node, ast.ImportFrom) else set()
    outside = {name.partition(".")[0] for name in imported} - sys.stdlib_module_names
    declared = {re.match(r"\w+", requirement)[0] for requirement in PROJECT["dependencies"]}
    assert outside - {"breakerboard", "typing_extensions"} == declared == {"httpx", "msgspec"}


def test_importing_it_starts_no_thread_and_loads_nothing_of_the_servers():
    app = "import sys, threading, breakerboard; print(threading.active_count(), *sys.modules)"
    threads, *modules = subprocess.check_output([sys.executable, "-c", app], text=True).split()
    assert (threads, {"streamlit", "store", "numpy", "pydantic", "openai"} & set(modules)) == ("1", set())


def test_it_tells_the_server_its_own_version():
    assert f"python/{PROJECT['version']}" == CLIENT
