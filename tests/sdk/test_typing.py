import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import pytest

import breakerboard as bb
from breakerboard._runtime.path import _PathOptions

pytestmark = pytest.mark.slow

APP = """
from collections.abc import AsyncIterator, Iterator
from typing import assert_type

import breakerboard as bb

def plain(query: str) -> list[int]: return [1]
async def later(query: str) -> list[int]: return [2]
def words(query: str) -> Iterator[str]: yield query
async def words_later(query: str) -> AsyncIterator[str]: yield query

one = bb.Service("one", [bb.Path("a", later, deadline_ms=800)])
mixed = bb.Service("mixed", paths=[
    bb.Path("a", plain, deadline_ms=800),
    bb.Path("b", later, deadline_ms=800),
    bb.Path("cache", bb.Cache(scope="key"), deadline_ms=800),
])
own = bb.Service("own", [bb.Path("a", deadline_ms=800), bb.Path("b", lambda query: query.lower(), deadline_ms=800)])
chat = bb.Service("chat", [bb.Path("a", words, deadline_ms=800)])
chat_later = bb.Service("chat", [bb.Path("a", words_later, deadline_ms=800)])

async def main() -> None:
    assert_type(one.call("q").value, list[int])
    assert_type(mixed.call("q", deadline_ms=5).value, list[int])
    assert_type((await mixed.acall("q")).value, list[int])
    assert_type(next(chat.stream("q")), str)
    async for word in chat_later.astream("q"):
        assert_type(word, str)
    assert_type(bb.Stage("llm").call(plain, "q"), list[int])
    assert_type(await bb.Stage("llm").acall(later, "q"), list[int])
    # Strict mode fails on an ignore that is not needed, so these prove that the mistakes are caught.
    one.call(7)  # type: ignore[arg-type]
    mixed.call("q", timeout_ms=5)  # type: ignore[call-arg]
    bb.Stage("llm").call(plain, 7)  # type: ignore[arg-type]
"""


def test_an_answers_value_has_the_type_that_the_paths_return(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    # httpx is in no public signature, and reading it would take most of the time.
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\nstrict = True\nfollow_imports = silent\n[mypy-httpx.*]\nfollow_imports = skip\n"
    )
    environment = os.environ | {"MYPYPATH": str(Path(bb.__file__).parents[1])}
    command = [sys.executable, "-m", "mypy", "app.py"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_type_checker_knows_every_option_of_a_path():
    assert ["name", "function", *_PathOptions.__annotations__] == [field.name for field in dataclasses.fields(bb.Path)]
