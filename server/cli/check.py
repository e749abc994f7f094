"""`breakerboard check`."""

from __future__ import annotations

import asyncio
import json
import os
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from model import formats
from model.times import utc_now
from server.cli.common import DEFAULT_URL, ApiClient, ConfigOption, fail, plain
from server.cli.serve import HealthOption

if TYPE_CHECKING:
    from collectors.config import SourceSettings

_AT_ONCE = 100


def register(app: typer.Typer) -> None:
    app.command()(check)


def check(
    config: ConfigOption = None,
    health: HealthOption = None,
    url: Annotated[str | None, typer.Option(help="Ask this running server how its sources are doing.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Try each source in the config file once, changing nothing. With no config file, ask the server."""
    if url and (config or health):
        fail("--url asks a server about its own sources, so it takes no --config or --health")
    sources = None if url else _try_here(config, health or [])
    if sources is None:
        sources = ApiClient(url or os.environ.get("BREAKERBOARD_URL") or DEFAULT_URL).get("sources")
    if as_json:
        print(json.dumps(sources, indent=2))
    else:
        print("\n\n".join("\n".join(map(plain, _lines(source))) for source in sources) or "There are no sources.")
    if broken := [source for source in sources if source["state"] in ("failing", "stale")]:
        first = broken[0]
        why = f"{first['service']} / {first['name']}: {first['error'] or 'it is no longer polled'}"
        fail(f"{len(broken)} of {len(sources)} sources cannot be read. {why}")


def _try_here(config: Any, health: list[str]) -> Any:
    from model.errors import SettingsError
    from server import config_file

    if config is None and not health and not config_file.DEFAULT_FILE.exists():
        return None
    try:
        return msgspec.to_builtins(
            asyncio.run(_poll_once(config_file.with_health_urls(config_file.load(config), health)))
        )
    except SettingsError as error:
        fail(error)


async def _poll_once(settings: SourceSettings) -> object:
    from collectors.polling.poller import Poller
    from queries.sources import describe
    from server.pollers import build

    turns = asyncio.Semaphore(_AT_ONCE)

    async def poll(poller: Poller) -> None:
        async with turns:
            await poller.once()

    pollers = build(settings, None)
    await asyncio.gather(*map(poll, pollers))
    # As of the first to answer, or those with a short interval would be stale by the time that the last has.
    now = min((poller.last.seen_at for poller in pollers), default=utc_now())
    return describe([poller.last for poller in pollers], now)


def _lines(source: dict[str, Any]) -> list[str]:
    succeeded_at = source["succeeded_at"] and datetime.fromisoformat(source["succeeded_at"])
    rows = [("last success", formats.ago(succeeded_at, utc_now()) if succeeded_at else "never")]
    rows += [("error", source["error"])] if source["error"] else []
    rows += [("found", f"{source['system']}: {source['found']}")] if source["found"] else []
    for each in source["checks"][1 if source["error"] else 0 :]:
        if each["status"] in ("down", "degraded"):
            rows.append((each["status"], each["name"] + (f": {each['error']}" if each["error"] else "")))
    for each in source["breakers"]:
        if each["forced"] or each["state"] in ("open", "half_open"):
            state = f"forced {each['forced']}" if each["forced"] else each["state"].replace("_", "-")
            rows.append((state, f"{each['name']} on {each['instance']}"))
    rows += [("note", note) for note in source["notes"]]
    head = f"{source['state'].upper():<8} {source['service']} / {source['name']} ({source['kind']}, {source['url']})"
    return [head, *(f"  {label:<14}{text}" for label, text in rows)]
