from sqlmodel import Field, SQLModel

from store.tables.columns import big, serial


class SpanRow(SQLModel, table=True):
    """A span that an evaluation could name: a request, or a step of an LLM app. Ids and times only."""

    __tablename__ = "spans"

    trace_id: str = Field(primary_key=True)
    span_id: str = Field(primary_key=True)
    parent_id: str | None
    response_id: str | None = Field(index=True)
    start_ms: int = big()
    end_ms: int = big()
    service: str
    request_id: str | None
    arrived_ms: int = big(index=True)


class EvaluationRow(SQLModel, table=True):
    """An evaluation whose request has not arrived."""

    __tablename__ = "waiting_evaluations"

    seq: int = serial()
    trace_id: str | None = Field(index=True)
    span_id: str | None
    response_id: str | None = Field(index=True)
    name: str
    value: float
    service: str = Field(index=True)
    confined: bool
    arrived_ms: int = big(index=True)


class HeldSpanRow(SQLModel, table=True):
    """A span of a service under a preset, for the minutes in which the rest of its trace may come."""

    __tablename__ = "held_spans"

    trace_id: str = Field(primary_key=True)
    service: str = Field(primary_key=True)
    span_id: str = Field(primary_key=True)
    arrived_ms: int = big(index=True)
    # When its trace is next looked at for its sake.
    due_ms: int | None = big(index=True)
    body: bytes


class SpanShapeRow(SQLModel, table=True):
    """The spans of one name that a service has sent lately, and whether a rule matched them. No attribute's value."""

    __tablename__ = "span_shapes"

    service: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    matched: bool = Field(primary_key=True)
    is_model_call: bool
    # One to a line.
    attribute_keys: str
    # A digest of the rules that it was tried against.
    rules: str
    seen_ms: int = big()
