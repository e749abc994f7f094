"""`breakerboard demo`."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from model.errors import StoreError
from server.cli.common import fail
from server.cli.serve import PortOption
from server.demo.incidents import STORIES


def register(app: typer.Typer) -> None:
    app.command()(demo)


def demo(
    port: PortOption = 8501,
    incident: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help=f"Open ten minutes into an incident: {', '.join(STORIES)}. Repeatable."),
    ] = None,
    config: Annotated[Path | None, typer.Option(help="A config file, such as one with a webhook to notify.")] = None,
) -> None:
    """Run everything on a throw-away store, with a simulated RAG service to watch and control."""
    opening = incident or []
    for key in opening:
        if key not in STORIES:
            fail(f"no incident is named {key!r}; choose from {', '.join(STORIES)}")

    from model.errors import SettingsError
    from server import serve as server
    from server.config_file import ConfigFile, Settings
    from server.demo.processes import DemoProcesses

    def without_sign_in(settings: Settings) -> Settings:
        if settings.oidc:
            raise SettingsError(f"{config}: the demo has no sign-in; leave out [oidc], or use breakerboard serve")
        return settings

    # A breakerboard.toml that happens to lie here is not read: simulated incidents must page nobody by accident.
    file = ConfigFile(config, amend=without_sign_in)
    try:
        with TemporaryDirectory(prefix="breakerboard-demo-", ignore_cleanup_errors=True) as folder:
            demo_processes = DemoProcesses(Path(folder), opening)
            server.serve(
                "127.0.0.1", port, str(Path(folder, "demo.db")), file, demo=demo_processes, tasks=[demo_processes.run]
            )
    except (SettingsError, StoreError) as error:
        fail(error)
