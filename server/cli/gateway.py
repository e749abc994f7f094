"""`breakerboard gateway`."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from server.cli.serve import PortOption


def register(app: typer.Typer) -> None:
    app.command()(gateway)


def gateway(
    config: Annotated[Path, typer.Option(help="The gateway's own config file.")] = Path("gateway.toml"),
    host: Annotated[
        str, typer.Option(help="The address to listen on. Any address other than loopback needs client keys.")
    ] = "127.0.0.1",
    port: PortOption = 8080,
    workers: Annotated[int, typer.Option(min=1, max=256, help="How many processes serve.")] = 1,
) -> None:
    """Run an OpenAI-compatible proxy that gives an app in any language deadlines, fallbacks and live control."""
    # A fresh interpreter sheds the command line's imports. -P keeps it from a gateway.py in the current folder.
    command = [sys.executable, "-P", "-m", "gateway", str(config), host, str(port), str(workers)]
    if sys.platform == "win32":  # There, exec starts a second process and ends this one.
        raise typer.Exit(subprocess.call(command))
    os.execv(sys.executable, command)
