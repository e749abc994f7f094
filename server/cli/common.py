"""What the commands share: options, failing with one line, and talking to a server."""

from __future__ import annotations

import getpass
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn
from urllib.parse import quote, unquote

import httpx
import typer

from breakerboard._log import Warnings
from breakerboard._network.environment import open_client, proxy_advice
from model.errors import StoreError
from model.times import parse_duration

if TYPE_CHECKING:
    from store.engine.database import Store

DEFAULT_URL = "http://127.0.0.1:8501"
DEFAULT_DB = "breakerboard.db"
# The reply comes once the last of an import's rows is gone.
UNDO_TIMEOUT_S = 3600

UrlOption = Annotated[str, typer.Option("--url", envvar="BREAKERBOARD_URL", help="The server.")]
DbOption = Annotated[str, typer.Option("--db", envvar="BREAKERBOARD_DB", help="A SQLite file, or a SQLAlchemy URL.")]
ConfigOption = Annotated[
    Path | None, typer.Option("--config", help="The config file.", show_default="breakerboard.toml, if there is one")
]
OneOrAll = Annotated[str | None, typer.Argument(help="Every service if left out.")]


def local_user() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return None


def local_time(time: str) -> str:
    return f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M %Z}"


def print_row(*fields: str) -> None:
    print(*map(plain, fields), sep="\t")


def plain(text: object) -> str:
    """Text from users or a server, with nothing left in it that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", str(text))


def fail(message: object) -> NoReturn:
    print(f"breakerboard: {plain(message)}", file=sys.stderr)
    raise typer.Exit(1)


def seconds(option: str, text: str) -> float:
    try:
        return 0 if text == "0" else parse_duration(text).total_seconds()
    except ValueError as error:
        fail(f"{option}: {error}")


@contextmanager
def opened(db: str, *, must_exist: bool = False, as_is: bool = False) -> Iterator[Store]:
    from store.engine.database import Store

    if must_exist and "://" not in db and not Path(db).is_file():
        fail(f"there is no store at {db}")
    try:
        with closing(Store(db, as_is=as_is)) as store:
            yield store
    except StoreError as error:
        fail(error)


def of_service(service: str, route: str) -> str:
    return f"services/{quote(service, safe='', errors='replace')}/{route}"


class ApiClient:
    """Routes are given below /api/v1. Any failure ends the command with the server's own message.

    Each of the server's warnings is printed once.
    """

    def __init__(self, url: str, timeout_s: float = 30) -> None:
        token = os.environ.get("BREAKERBOARD_TOKEN", "").strip()
        if not (token.isascii() and token.isprintable()):
            fail("BREAKERBOARD_TOKEN holds characters that no token has")
        self.url = url.rstrip("/")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._timeout_s = timeout_s
        self.warnings: set[str] = set()

    @cached_property
    def http(self) -> httpx.Client:
        """Made at the first request, which is where an address that is not valid is dealt with."""
        return open_client(self.url, Warnings("Warning"), headers=self._headers, timeout=self._timeout_s)

    def get(self, route: str, **params: Any) -> Any:
        return self.send("GET", route, params=params).json()

    def get_if_there(self, route: str) -> Any:
        """None if the server is not running, is too old for the route, or refuses."""
        try:
            return self.http.get(f"{self.url}/api/v1/{route}", timeout=5).raise_for_status().json()
        except (httpx.HTTPError, httpx.InvalidURL, ValueError):
            return None

    def post(self, route: str, body: object) -> Any:
        return self.send("POST", route, json=body).json()

    def send(self, method: str, route: str, *, patience_s: float = 0, **options: Any) -> httpx.Response:
        """For up to `patience_s`, tries again while the store is busy."""
        give_up = time.monotonic() + patience_s
        try:
            response = self.http.request(method, f"{self.url}/api/v1/{route}", **options)
            while response.status_code == 503 and time.monotonic() < give_up:
                time.sleep(1)
                response = self.http.request(method, f"{self.url}/api/v1/{route}", **options)
        except (httpx.RemoteProtocolError, httpx.ReadError):
            advice = proxy_advice(self.http, self.url)
            fail(f"the server at {self.url} went away before it answered, so it may or may not have done this{advice}")
        except httpx.HTTPError as error:
            fail(f"cannot reach the server at {self.url}: {str(error) or type(error).__name__}{self._advice}")
        except (httpx.InvalidURL, UnicodeError) as error:
            fail(f"cannot reach the server at {self.url}: {error}; is --url right?")
        for text in re.findall(r'299 - "([^"]*)"', response.headers.get("warning", "")):
            if text not in self.warnings:
                self.warnings.add(text)
                print(f"Warning: {plain(unquote(text))}", file=sys.stderr)
        is_json = response.headers.get("content-type", "").startswith("application/json")
        if response.is_success and (is_json or "content-disposition" in response.headers):
            return response
        refusal = response.json() if is_json else None
        if isinstance(refusal, dict) and {"code", "message"} <= refusal.keys():
            hint = "; set BREAKERBOARD_TOKEN" if response.status_code == 401 else ""
            fail(f"{refusal['message']}{hint} ({refusal['code']})")
        fail(f"{self.url} answered {response.status_code}, and not as a Breakerboard server does{self._advice}")

    @property
    def _advice(self) -> str:
        return proxy_advice(self.http, self.url) or "; is --url right?"
