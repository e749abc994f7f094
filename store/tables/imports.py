from sqlalchemy import Index
from sqlmodel import Field, SQLModel

from store.tables.columns import big


class ImportRow(SQLModel, table=True):
    """`body` is the import as JSON. The row outlives an undo, so that no id is given twice."""

    __tablename__ = "imports"
    __table_args__ = (Index("imports_by_state", "state", "service"),)

    id: int = Field(default=None, primary_key=True)
    service: str
    state: str
    time_ms: int = big()
    body: bytes


class SharedRowsRow(SQLModel, table=True):
    """A run of requests that one import added, and that a later one found already there.

    Runs, since a growing log that is imported every hour would otherwise cost a row for each of its lines each time.
    """

    __tablename__ = "shared_rows"

    import_id: int = Field(primary_key=True)
    first_seq: int = big(primary_key=True)
    last_seq: int = big(primary_key=True)
    service_id: int = Field(index=True)


class ImportedScoreRow(SQLModel, table=True):
    """The values that a score has had since an import first set it. The last is the one in force."""

    __tablename__ = "imported_scores"

    service_id: int = Field(primary_key=True)
    request_id: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    position: int = Field(primary_key=True)
    # 0 for the value that it had before.
    import_id: int = Field(index=True)
    value: float
