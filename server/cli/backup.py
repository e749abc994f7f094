"""`breakerboard backup` and `breakerboard copy-store`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from server.cli.common import DEFAULT_DB, DbOption, opened


def register(app: typer.Typer) -> None:
    app.command()(backup)
    app.command()(copy_store)


def backup(file: Annotated[Path, typer.Argument(help="The new file.")], db: DbOption = DEFAULT_DB) -> None:
    """Copy the store to a SQLite file, also while the server runs. To restore, serve that file or copy-store it."""
    from store.engine import copying

    with opened(db, must_exist=True, as_is=True) as source, _progress() as progress:
        rows = copying.back_up(source, file, progress)
    print(f"Backed up {rows:,} rows to {file}.")


def copy_store(
    source: Annotated[str, typer.Argument(help="A SQLite file, or a SQLAlchemy URL. It is left as it is.")],
    target: Annotated[str, typer.Argument(help="An empty database, such as postgresql://user@host/name.")],
) -> None:
    """Copy a whole store into an empty one. Stop its servers first, or what they store meanwhile stays behind."""
    from store.engine import copying

    with (
        opened(source, must_exist=True, as_is=True) as old,
        opened(target, as_is=True) as new,
        _progress() as progress,
    ):
        rows = copying.copy(old, new, progress)
    print(f"Copied {rows:,} rows to {new.name}.")


@contextmanager
def _progress() -> Iterator[Callable[[int, int], None]]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("Copying", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
