"""The commands that make a change, and then say which instances applied it."""

import math
import sys
import time
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal

import typer

from model.times import parse_lifetime
from server.cli.common import DEFAULT_URL, ApiClient, UrlOption, fail, local_user, of_service, plain, seconds

NOT_CONFIRMED = 3

Reason = Annotated[str, typer.Option("--reason", help="Why; it goes into the change log.")]
ForOption = Annotated[str | None, typer.Option("--for", metavar="DURATION|forever", help="How long it lasts.")]
Force = Annotated[bool, typer.Option("--force", help="Do it even if no path would be left to answer.")]
Wait = Annotated[str, typer.Option("--wait", metavar="DURATION", help="How long to wait for the instances.")]
Guarded = Annotated[
    bool, typer.Option("--guard", help="Roll it back automatically if failures, wait or quality get worse.")
]
Bounds = Annotated[
    list[str] | None,
    typer.Option(
        "--bound",
        metavar="NAME=VALUE",
        help="One bound of the guard; implies --guard. The defaults are failed=2%, wait=25%, score=5% and watch=15m; "
        "off leaves one out.",
    ),
]
_BOUNDS = {"failed": "failed_rise", "wait": "wait_rise", "score": "score_drop"}


def register(app: typer.Typer) -> None:
    app.command()(breaker)
    app.command()(deadline)
    app.command("set")(set_setting)
    app.command()(undo)


def breaker(
    state: Literal["open", "close", "auto"],
    service: str,
    breaker: str,
    reason: Reason,
    lasting: ForOption = None,
    guarded: Guarded = False,
    bounds: Bounds = None,
    force: Force = False,
    wait: Wait = "10s",
    url: UrlOption = DEFAULT_URL,
) -> None:
    """Force a breaker open or closed, for an hour unless --for says otherwise, or return it to auto."""
    body = {"kind": "breaker", "breaker": breaker, "state": "closed" if state == "close" else state}
    _change(url, service, {**body, "reason": reason, "force": force, **_ttl(lasting), **_guard(guarded, bounds)}, wait)


def deadline(
    service: str,
    path: str,
    ms: Annotated[str, typer.Argument(metavar="MS|default")],
    reason: Reason,
    lasting: ForOption = None,
    guarded: Guarded = False,
    bounds: Bounds = None,
    force: Force = False,
    wait: Wait = "10s",
    url: UrlOption = DEFAULT_URL,
) -> None:
    """Set a path's deadline in milliseconds, or return it to the value in the app's code."""
    value = _value(ms.lower().removesuffix("ms"))
    if isinstance(value, str):
        fail(f"the deadline must be a number of milliseconds or the word default, not {ms!r}")
    body = {"kind": "deadline", "path": path, "deadline_ms": value}
    _change(url, service, {**body, "reason": reason, "force": force, **_ttl(lasting), **_guard(guarded, bounds)}, wait)


def set_setting(
    service: str,
    name: str,
    value: Annotated[str, typer.Argument(metavar="VALUE|default")],
    reason: Reason,
    target: Annotated[str, typer.Option(help="The path, stage, breaker or check that the setting belongs to.")] = "",
    lasting: ForOption = None,
    guarded: Guarded = False,
    bounds: Bounds = None,
    force: Force = False,
    wait: Wait = "10s",
    url: UrlOption = DEFAULT_URL,
) -> None:
    """Change any live setting, such as max_retries or level. An unknown name lists them all."""
    body = {"kind": "setting", "name": name, "target": target, "value": _value(value)}
    _change(url, service, {**body, "reason": reason, "force": force, **_ttl(lasting), **_guard(guarded, bounds)}, wait)


def undo(
    service: str, version: int, reason: Reason, force: Force = False, wait: Wait = "10s", url: UrlOption = DEFAULT_URL
) -> None:
    """Take a change back."""
    _change(url, service, {"kind": "undo", "version": version, "reason": reason, "force": force}, wait)


def _value(text: str) -> float | str | None:
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    return None if text.lower() == "default" else text


def _ttl(lasting: str | None) -> dict[str, float | None]:
    try:
        lifetime = None if lasting is None else parse_lifetime(lasting)
    except ValueError as error:
        fail(f"--for: {error}")
    return {} if lasting is None else {"ttl_s": None if lifetime is None else lifetime.total_seconds()}


def _guard(guarded: bool, bounds: list[str] | None) -> dict[str, Any]:
    guard: dict[str, float | None] = {}
    for bound in bounds or ():
        name, _, text = (part.strip() for part in bound.lower().partition("="))
        percent = _value(text.removesuffix("%"))
        if name == "watch":
            guard["watch_s"] = seconds("--bound watch", text)
        elif name not in _BOUNDS:
            fail(f"--bound takes {', '.join(_BOUNDS)} or watch, as in wait=25%, not {bound!r}")
        elif text == "off":
            guard[_BOUNDS[name]] = None
        # A bare 5 or 0.05 could mean either.
        elif text.endswith("%") and isinstance(percent, float):
            guard[_BOUNDS[name]] = percent / 100
        else:
            fail(f"--bound {name} must be a percentage such as 5%, or off, not {text!r}")
    return {"guard": guard} if guarded or guard else {}


def _change(url: str, service: str, body: dict[str, Any], wait: str) -> None:
    wait_s = seconds("--wait", wait)
    body["actor"] = local_user()
    server = ApiClient(url)
    accepted = server.post(of_service(service, "changes"), body)
    expires_at = accepted["expires_at"] and datetime.fromisoformat(accepted["expires_at"]).astimezone()
    until = f", until {expires_at:%Y-%m-%d %H:%M:%S %Z}" if expires_at else ""
    print(f"Recorded as version {accepted['version']} of {plain(service)}{until}.", flush=True)
    for warning in accepted["warnings"]:
        print(f"Warning: {plain(warning)}", file=sys.stderr)
    route = of_service(service, f"changes/{accepted['version']}")
    try:
        if "guard" in body:
            print(plain(server.get(f"{route}/outcome")["guard"]["why"]), flush=True)
        rollout = _settled(server, f"{route}/rollout", wait_s)
    except typer.Exit:  # the change stands, though the server was lost since
        raise typer.Exit(NOT_CONFIRMED) from None
    print(f"Applied on {rollout['applied']} of {rollout['total']} instances.")
    for each in rollout["instances"]:
        print(plain(f"  {each['instance']}: {each['status']}" + (f" ({each['why']})" if each["why"] else "")))
    if rollout.get("warning"):
        print(f"Warning: {plain(rollout['warning'])}", file=sys.stderr)
    if not 0 < rollout["applied"] == rollout["total"]:
        print("breakerboard: the change is recorded, but not confirmed everywhere", file=sys.stderr)
        raise typer.Exit(NOT_CONFIRMED)


def _settled(server: ApiClient, route: str, wait_s: float) -> Any:
    give_up = time.monotonic() + wait_s
    while True:
        rollout = server.get(route)
        if time.monotonic() >= give_up or all(each["status"] != "pending" for each in rollout["instances"]):
            return rollout
        time.sleep(0.1)
