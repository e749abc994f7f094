"""Spans that wait for the rest of their trace, and the names of spans that matched no rule."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "held_spans",
        sa.Column("trace_id", sa.String, primary_key=True),
        sa.Column("service", sa.String, primary_key=True),
        sa.Column("span_id", sa.String, primary_key=True),
        sa.Column("arrived_ms", sa.BigInteger, nullable=False, index=True),
        sa.Column("due_ms", sa.BigInteger, index=True),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "span_shapes",
        sa.Column("service", sa.String, primary_key=True),
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("matched", sa.Boolean, primary_key=True),
        sa.Column("is_model_call", sa.Boolean, nullable=False),
        sa.Column("attribute_keys", sa.String, nullable=False),
        sa.Column("rules", sa.String, nullable=False),
        sa.Column("seen_ms", sa.BigInteger, nullable=False),
    )
