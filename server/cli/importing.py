"""`breakerboard import`. The file is read here, so the prompts and answers in it never reach the server."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, Annotated, Literal

import msgspec
import typer

from server.cli.common import DEFAULT_URL, ApiClient, UrlOption, fail, plain

if TYPE_CHECKING:
    from breakerboard._protocol.records import Record, Score
    from collectors.files.importer import ImportReceipt

_PATIENCE_S = 60


def register(app: typer.Typer) -> None:
    app.command("import")(import_)


def import_(
    file: Annotated[Path, typer.Argument(help="CSV, JSON or JSON Lines, gzipped if it ends in .gz; - reads a pipe.")],
    service: Annotated[str, typer.Option(help="The service that the rows belong to.")],
    path: Annotated[str | None, typer.Option(help="The path to use for rows that have none.")] = None,
    primary: Annotated[
        str | None, typer.Option(metavar="PATH", help="Which of the file's paths is the primary.")
    ] = None,
    rows: Annotated[
        list[str] | None, typer.Option(metavar="DOTTED.PATH", help="The list that holds the rows, in nested JSON.")
    ] = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=VALUE", help="Read only the rows that have this value.")
    ] = None,
    maps: Annotated[
        list[str] | None,
        typer.Option("--map", metavar="FIELD=COLUMN[:s]", help="The column that holds a field. Add :s for seconds."),
    ] = None,
    scores: Annotated[
        list[str] | None, typer.Option("--score", metavar="NAME=COLUMN", help="A column that holds a score.")
    ] = None,
    answered: Annotated[
        list[str] | None, typer.Option(metavar="WORD", help="A status that means that the request was answered.")
    ] = None,
    failed: Annotated[
        list[str] | None, typer.Option(metavar="WORD", help="A status that means that it got no answer.")
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(help="The time zone of times that have no offset.", show_default="UTC")
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, typer.Option(help="How to read 01/02/2026, if the file leaves it open.")
    ] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None, typer.Option(help="How to read 1,234, if the file leaves it open.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show how the file is read, and send nothing.")] = False,
    url: UrlOption = DEFAULT_URL,
) -> None:
    """Import a request log or a score file. Importing it again adds nothing."""
    from collectors.files.errors import BadFile
    from collectors.files.importer import import_file
    from collectors.files.options import ImportOptions, conditions, mapped_columns, score_columns, zone_named

    try:
        options = ImportOptions(
            service,
            path,
            mapped_columns(maps or ()),
            score_columns(scores or ()),
            decimal,
            date_order,
            zone_named(timezone),
            where=conditions(where or ()),
            rows=rows or (),
            primary=primary,
            answered=answered or (),
            failed=failed or (),
        )
        target = None if dry_run else _ServerTarget(url)
        with _seekable(file) as opened, _progress_bar() as on_progress:
            report = import_file(opened, file.name, options, target, on_progress)
    except BadFile as problem:
        fail(f"{file}: {problem}")
    except OSError as error:
        fail(f"cannot read {file}: {error.strerror or error}")
    headline = f"Read {report.counted(report.read)}, and sent nothing." if dry_run else report.headline
    for line in (headline, *(_aligned(report.first_rows) if dry_run else ()), *report.details):
        print(plain(line).encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding), flush=True)
    if report.problems:
        print(f"breakerboard: {plain(file)}: " + "\n  ".join(map(plain, report.problems)), file=sys.stderr)
        raise typer.Exit(1)


def _aligned(rows: Sequence[dict[str, str]]) -> list[str]:
    if not rows:
        return []
    table = [list(rows[0]), *(list(row.values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["", *("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table), ""]


class _ServerTarget:
    def __init__(self, url: str) -> None:
        self._server = ApiClient(url, timeout_s=60)
        # A wrong address or token should not take the reading of a long file to show.
        self.add_records([])

    def add_records(self, records: Sequence[Record]) -> ImportReceipt:
        return self._send("import/requests", records)

    def add_scores(self, scores: Sequence[Score]) -> ImportReceipt:
        return self._send("import/scores", scores)

    def _send(self, route: str, items: Sequence[object]) -> ImportReceipt:
        from collectors.files.importer import ImportReceipt

        body, headers = msgspec.json.encode(items), {"Content-Type": "application/json"}
        response = self._server.send("POST", route, patience_s=_PATIENCE_S, content=body, headers=headers)
        return msgspec.json.decode(response.content, type=ImportReceipt)


@contextmanager
def _seekable(file: Path) -> Iterator[IO[bytes]]:
    with sys.stdin.buffer if str(file) == "-" else file.open("rb") as opened:
        if opened.seekable():
            yield opened
            return
        with TemporaryFile() as copy:
            shutil.copyfileobj(opened, copy)
            yield copy


@contextmanager
def _progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Drawn on standard error, if that is a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        tasks = {phase: bar.add_task(phase, total=1) for phase in ("Reading", "Importing")}

        def show(phase: str, share: float) -> None:
            if phase == "Importing":
                bar.update(tasks["Reading"], completed=1)
            bar.update(tasks[phase], completed=share)

        yield show
