"""Brings a store's tables up to date when it is opened."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import text
from sqlmodel import Session

from model.errors import StoreError
from store.engine import dialect


def migrate(session: Session, to_format: str = "head") -> None:
    """Runs in the caller's transaction, so a migration that fails or is killed leaves the store as it was."""
    # Another server may be migrating, which takes long on a large store.
    dialect.wait_for_locks(session, 600)
    dialect.lock(session, "migrate")
    format_of(session)
    command.upgrade(_config(session), to_format)
    # With nothing to migrate, a read-only store would otherwise be found out only by the first record.
    session.connection().execute(text("UPDATE alembic_version SET version_num = version_num"))


def format_of(session: Session) -> str | None:
    """The last migration applied, or None in an empty database. Raises `StoreError` if it is not one of ours."""
    known = {script.revision for script in ScriptDirectory.from_config(_config(session)).walk_revisions()}
    found = MigrationContext.configure(session.connection()).get_current_revision()
    if found is not None and found not in known:
        raise StoreError(
            f"a newer Breakerboard, or another program, wrote it (format {found}). Nothing was changed; "
            "upgrade Breakerboard or name another store"
        )
    return found


def _config(session: Session) -> Config:
    config = Config(attributes={"connection": session.connection()})
    config.set_main_option("script_location", str(Path(__file__).parents[1] / "migrations").replace("%", "%%"))
    return config
