"""Sends a change to the server, and says which instances applied it."""

import shlex
import sys
import time
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import typer

from model import formats
from model.changes.patterns import has_wildcard
from server.cli.common import ApiClient, fail, local_user, of_service, plain, seconds

NOT_CONFIRMED = 3


def send(url: str, service: str, body: dict[str, Any], wait: str | None, *, dry_run: bool) -> None:
    """A `wait` of None is for what no instance has to apply."""
    wait_s = None if wait is None else seconds("--wait", wait)
    body["actor"] = local_user()
    server = ApiClient(url)
    if dry_run or is_pattern(server, service):
        send_to_group(server, {**body, "services": [service]}, wait_s, dry_run=dry_run)
    else:
        send_to_one(server, service, body, wait_s)


def is_pattern(server: ApiClient, service: str) -> bool:
    return has_wildcard(service) and server.get_if_there(of_service(service, "config")) is None


def send_to_one(server: ApiClient, service: str, body: dict[str, Any], wait_s: float | None) -> None:
    accepted = server.post(of_service(service, "changes"), body)
    print(_recorded(service, accepted["version"], accepted["expires_at"]), flush=True)
    _warn(*accepted["warnings"])
    if "share" in body:
        named = f"{plain(shlex.quote(service))} {accepted['version']} --reason REASON"
        if body["ramp"]:
            print("It widens and promotes itself while it does well.")
        print(f"To give it to all: breakerboard promote {named}\nTo stop it: breakerboard undo {named}", flush=True)
    _follow(server, {service: accepted["version"]}, wait_s, body)


def send_to_group(server: ApiClient, body: dict[str, Any], wait_s: float | None, *, dry_run: bool) -> None:
    preview = server.post("changes/preview", body)
    _print_preview(preview)
    if dry_run:
        if any(each["refusal"] or (each["no_path_left"] and not body["force"]) for each in preview["services"]):
            fail("this change would be refused")
        print("Nothing was changed.")
        return
    expected = {each["service"]: each["version"] for each in preview["services"]}
    accepted = server.post("changes", {**body, "expected_versions": expected})
    for service, version in accepted["versions"].items():
        print(_recorded(service, version, accepted["expires_at"].get(service)))
    print(f"To take it back: breakerboard undo --group {plain(accepted['group'])} --reason REASON", flush=True)
    _follow(server, accepted["versions"], wait_s, body)


def _print_preview(preview: Any) -> None:
    for each in preview["services"]:
        now, then = each["first_path_now"], each["first_path_then"]
        moves = f". Requests {'still start at' if then == now else 'go to'} {then}" if then else ""
        print(plain(f"{each['service']}: {each['description']}{moves}."))
        cost = each["bill"] and each["bill"]["summary"].removesuffix(".")
        notes = [("Cost", cost), ("Refused", each["refusal"]), ("Needs --force", each["no_path_left"])]
        for label, text in (*notes, *(("Warning", warning) for warning in each["warnings"])):
            if text:
                print(f"  {label}: {plain(text)}.")
    for service, why in preview["skipped"].items():
        print(plain(f"{service}: left as it is. {why}."))
    sys.stdout.flush()
    _warn(*preview["warnings"])


def _recorded(service: str, version: int, expires_at: str | None) -> str:
    until = f", until {datetime.fromisoformat(expires_at).astimezone():%Y-%m-%d %H:%M:%S %Z}" if expires_at else ""
    return f"Recorded as version {version} of {plain(service)}{until}."


def _warn(*warnings: str) -> None:
    for warning in warnings:
        print(f"Warning: {plain(warning)}", file=sys.stderr)


def _follow(server: ApiClient, versions: Mapping[str, int], wait_s: float | None, body: Mapping[str, Any]) -> None:
    """Says which instances applied it. All of the services share the one wait."""
    if wait_s is None:
        return
    routes = {service: of_service(service, f"changes/{version}") for service, version in versions.items()}
    give_up, unconfirmed = time.monotonic() + wait_s, []
    try:
        if "guard" in body or "share" in body:
            print(plain(server.get(f"{next(iter(routes.values()))}/outcome")["guard"]["why"]), flush=True)
        for service, route in routes.items():
            rollout = _settled(server, f"{route}/rollout", give_up)
            of = f" of {plain(service)}" if len(routes) > 1 else ""
            print(f"Applied on {rollout['applied']} of {rollout['total']} instances{of}.")
            for each in rollout["instances"]:
                print(plain(f"  {each['instance']}: {each['status']}" + (f" ({each['why']})" if each["why"] else "")))
            if rollout.get("warning"):
                _warn(rollout["warning"])
            if not 0 < rollout["applied"] == rollout["total"]:
                unconfirmed.append(plain(service))
    except typer.Exit:  # the change stands, though the server was lost since
        raise typer.Exit(NOT_CONFIRMED) from None
    if unconfirmed:
        where = f": see {formats.some(unconfirmed)}" if len(routes) > 1 else ""
        print(f"breakerboard: the change is recorded, but not confirmed everywhere{where}", file=sys.stderr)
        raise typer.Exit(NOT_CONFIRMED)


def _settled(server: ApiClient, route: str, give_up: float) -> Any:
    while True:
        rollout = server.get(route)
        if time.monotonic() >= give_up or all(each["status"] != "pending" for each in rollout["instances"]):
            return rollout
        time.sleep(0.1)
