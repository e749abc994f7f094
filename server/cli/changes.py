"""The commands that make a change."""

import math
from contextlib import suppress
from typing import Annotated, Any, Literal

import typer

from model.times import parse_lifetime
from server.cli.common import DEFAULT_URL, ApiClient, UrlOption, fail, local_user, seconds
from server.cli.sending import is_pattern, send, send_to_group, send_to_one

Services = Annotated[str, typer.Argument(help="A name, or a pattern such as '*@prod' to change several as one.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what it would do to each service, and change nothing.")]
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
        help="One bound of the guard; implies --guard. The defaults are failed=2%, wait=25%, score=5%, fallback=off "
        "and watch=15m; off leaves one out.",
    ),
]
ShareOption = Annotated[
    str | None,
    typer.Option(
        "--share",
        metavar="PERCENT",
        help="Try it on this share of requests, such as 10%, for an hour unless --for says otherwise. "
        "The rest are its control group.",
    ),
]
Ramp = Annotated[bool, typer.Option("--ramp", help="Let the trial widen and promote itself while it does well.")]
_BOUNDS = {"failed": "failed_rise", "fallback": "fallback_rise", "wait": "wait_rise", "score": "score_drop"}


def register(app: typer.Typer) -> None:
    app.command()(breaker)
    app.command()(deadline)
    app.command("set")(set_setting)
    app.command()(promote)
    app.command()(autopilot)
    app.command()(undo)


def breaker(
    state: Literal["open", "close", "auto"],
    service: Services,
    breaker: str,
    reason: Reason,
    lasting: ForOption = None,
    guarded: Guarded = False,
    bounds: Bounds = None,
    share: ShareOption = None,
    ramp: Ramp = False,
    force: Force = False,
    dry_run: DryRun = False,
    wait: Wait = "10s",
    url: UrlOption = DEFAULT_URL,
) -> None:
    """Force a breaker open or closed, for an hour unless --for says otherwise, or return it to auto."""
    body: dict[str, Any] = {"kind": "breaker", "breaker": breaker, "state": "closed" if state == "close" else state}
    body |= {"reason": reason, "force": force, **_ttl(lasting), **_guard(guarded, bounds), **_trial(share, ramp)}
    send(url, service, body, wait, dry_run=dry_run)


def deadline(
    service: Services,
    path: str,
    ms: Annotated[str, typer.Argument(metavar="MS|default")],
    reason: Reason,
    lasting: ForOption = None,
    guarded: Guarded = False,
    bounds: Bounds = None,
    share: ShareOption = None,
    ramp: Ramp = False,
    force: Force = False,
    dry_run: DryRun = False,
    wait: Wait = "10s",
    url: UrlOption = DEFAULT_URL,
) -> None:
    """Set a path's deadline in milliseconds, or return it to the value in the app's code."""
    value = _value(ms.lower().removesuffix("ms"))
    if isinstance(value, str):
        fail(f"the deadline must be a number of milliseconds or the word default, not {ms!r}")
    body: dict[str, Any] = {"kind": "deadline", "path": path, "deadline_ms": value}
    body |= {"reason": reason, "force": force, **_ttl(lasting), **_guard(guarded, bounds), **_trial(share, ramp)}
    send(url, service, body, wait, dry_run=dry_run)


def set_setting(
    service: Services,
    name: str,
    value: Annotated[str, typer.Argument(metavar="VALUE|default")],
    reason: Reason,
    target: Annotated[str, typer.Option(help="The path, stage, breaker or check that the setting belongs to.")] = "",
    lasting: ForOption = None,
    guarded: Guarded = False,
    bounds: Bounds = None,
    share: ShareOption = None,
    ramp: Ramp = False,
    force: Force = False,
    dry_run: DryRun = False,
    wait: Wait = "10s",
    url: UrlOption = DEFAULT_URL,
) -> None:
    """Change any live setting, such as max_retries or level. An unknown name lists them all."""
    body: dict[str, Any] = {"kind": "setting", "name": name, "target": target, "value": _value(value)}
    body |= {"reason": reason, "force": force, **_ttl(lasting), **_guard(guarded, bounds), **_trial(share, ramp)}
    send(url, service, body, wait, dry_run=dry_run)


def promote(
    service: str,
    version: Annotated[int, typer.Argument(help="The trial's.")],
    reason: Reason,
    lasting: ForOption = None,
    guarded: Guarded = False,
    bounds: Bounds = None,
    force: Force = False,
    wait: Wait = "10s",
    url: UrlOption = DEFAULT_URL,
) -> None:
    """Give a trial's value to all requests. To stop a trial, undo it."""
    body: dict[str, Any] = {"kind": "promote", "version": version, "actor": local_user()}
    body |= {"reason": reason, "force": force, **_ttl(lasting), **_guard(guarded, bounds)}
    server, wait_s = ApiClient(url), seconds("--wait", wait)
    if is_pattern(server, service):
        fail("each service has versions of its own, so promote their trials one by one")
    send_to_one(server, service, body, wait_s)


def autopilot(
    service: Services,
    path: str,
    mode: Annotated[Literal["suggest", "apply", "off"], typer.Option(help="suggest only proposes.")] = "suggest",
    between: Annotated[
        tuple[float, float] | None, typer.Option(metavar="MIN_MS MAX_MS", help="The deadlines that it may choose.")
    ] = None,
    reason: Reason = "Set from the command line",
    dry_run: DryRun = False,
    url: UrlOption = DEFAULT_URL,
) -> None:
    """Let a path's deadline tune itself, by trials on a share of requests. --mode off stops it."""
    if between is None and mode != "off":
        fail("give the deadlines that it may choose, as in --between 600 1500")
    bounds = dict(zip(("min_ms", "max_ms"), between or (), strict=False))
    body = {"kind": "autopilot", "path": path, "mode": mode, "reason": reason, "force": False, **bounds}
    send(url, service, body, None, dry_run=dry_run)


def undo(
    reason: Reason,
    service: Annotated[str | None, typer.Argument()] = None,
    version: Annotated[int | None, typer.Argument()] = None,
    group: Annotated[str | None, typer.Option(help="Take back a change to several services, on all of them.")] = None,
    force: Force = False,
    dry_run: DryRun = False,
    wait: Wait = "10s",
    url: UrlOption = DEFAULT_URL,
) -> None:
    """Take a change back: give SERVICE and VERSION, or --group."""
    body = {"kind": "undo", "reason": reason, "force": force, "actor": local_user()}
    server, wait_s = ApiClient(url), seconds("--wait", wait)
    if group is not None and service is None:
        send_to_group(server, {**body, "group": group}, wait_s, dry_run=dry_run)
    elif group is not None or service is None or version is None:
        fail("give SERVICE and VERSION, or --group alone")
    elif is_pattern(server, service):
        fail("each service has versions of its own; to take back a change to several, give --group")
    elif dry_run:
        fail("--dry-run needs --group")
    else:
        send_to_one(server, service, {**body, "version": version}, wait_s)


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


def _trial(share: str | None, ramp: bool) -> dict[str, Any]:
    if share is None:
        return fail("--ramp needs the share that the trial begins with, as in --share 10%") if ramp else {}
    percent = _value(share.strip().removesuffix("%"))
    # A bare 0.5 could mean either.
    if not (share.strip().endswith("%") and isinstance(percent, float) and 0 < percent < 100):
        fail(f"--share must be a percentage above 0% and under 100%, such as 10%, not {share!r}")
    return {"share": percent / 100, "ramp": ramp}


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
