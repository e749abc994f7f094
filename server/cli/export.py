"""`breakerboard export`."""

from pathlib import Path
from typing import Annotated

import typer

from server.cli.common import DEFAULT_URL, ApiClient, UrlOption, fail, of_service, plain


def register(app: typer.Typer) -> None:
    app.command()(export)


def export(
    service: str,
    file: Annotated[Path, typer.Argument(help="A new .html file for the report, or .csv for its figures.")],
    window: Annotated[str | None, typer.Option(help="How far back to look.", show_default="1h")] = None,
    start: Annotated[str | None, typer.Option(help="ISO 8601 with an offset, in place of --window.")] = None,
    end: Annotated[str | None, typer.Option(help="ISO 8601 with an offset.", show_default="now")] = None,
    zone: Annotated[str, typer.Option(help="The time zone to write times in, such as Europe/Paris.")] = "UTC",
    url: UrlOption = DEFAULT_URL,
) -> None:
    """Write an incident report: one self-contained file with charts, timeline and changes."""
    format_ = {".html": "html", ".htm": "html", ".csv": "csv"}.get(file.suffix.lower())
    if format_ is None:
        fail(f"the file's name must end in .html or .csv, not {file.name!r}")
    asked = {"window": window or (None if start else "1h"), "start": start, "end": end, "zone": zone, "format": format_}
    params = {name: value for name, value in asked.items() if value is not None}
    response = ApiClient(url, timeout_s=120).send("GET", of_service(service, "export"), params=params)
    try:
        with file.open("xb") as written:
            written.write(response.content)
    except OSError as error:
        fail(f"cannot write {file}: {error.strerror}")
    print(f"Wrote {plain(file)}.")
