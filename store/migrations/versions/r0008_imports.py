"""Imports, and which rows, names and scores each one added."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "imports",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("service", sa.String, nullable=False),
        sa.Column("state", sa.String, nullable=False),
        sa.Column("time_ms", sa.BigInteger, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.create_index("imports_by_state", "imports", ["state", "service"])
    op.create_table(
        "shared_rows",
        sa.Column("import_id", sa.Integer, primary_key=True),
        sa.Column("first_seq", sa.BigInteger, primary_key=True),
        sa.Column("last_seq", sa.BigInteger, primary_key=True),
        sa.Column("service_id", sa.Integer, nullable=False, index=True),
    )
    op.create_table(
        "imported_scores",
        sa.Column("service_id", sa.Integer, primary_key=True),
        sa.Column("request_id", sa.String, primary_key=True),
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("import_id", sa.Integer, nullable=False, index=True),
        sa.Column("value", sa.Float, nullable=False),
    )
    op.add_column("requests", sa.Column("import_id", sa.Integer))
    is_imported = sa.text("import_id IS NOT NULL")
    op.create_index(
        "requests_by_import", "requests", ["import_id"], sqlite_where=is_imported, postgresql_where=is_imported
    )

    names = [dict(row) for row in op.get_bind().execute(sa.text("SELECT * FROM names")).mappings()]
    op.drop_table("names")
    table = op.create_table(
        "names",
        sa.Column("service_id", sa.Integer, primary_key=True),
        sa.Column("kind", sa.String, primary_key=True),
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("import_id", sa.Integer, primary_key=True),
        sa.Column("first_seen_ms", sa.BigInteger, nullable=False),
        sa.Column("last_seen_ms", sa.BigInteger, nullable=False),
    )
    op.bulk_insert(table, [row | {"import_id": 0} for row in names])
