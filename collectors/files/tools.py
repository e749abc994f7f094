"""The files of load testers and evaluation tools, where a column's name alone would mislead or say too little."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from collectors.files.options import Column


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    # Its files have all of these columns, written here as `key_of` gives them.
    signature: tuple[str, ...]
    # Where it keeps a record's fields.
    columns: Mapping[str, tuple[Column, ...]] = field(default_factory=dict)
    # Columns that look like the request's latency or outcome, and are about its evaluation.
    misleading: tuple[str, ...] = ()
    # Columns that look like errors, and are also filled for a status that the test expected.
    like_statuses: tuple[str, ...] = ()
    # The column that names the metric, if it writes a row for each.
    metric_column: str | None = None
    # A column and its value in rows that only declare a metric.
    declaration: tuple[str, str] | None = None
    # A column and its value in rows whose error is about an answer that was given, and judged bad.
    bad_answer: tuple[str, str] | None = None


_TOOLS = (
    # Its `Latency` is the time to the first byte.
    Tool("JMeter", ("timestamp", "elapsed", "label", "responsecode", "success"), {"latency_ms": (Column("elapsed"),)}),
    Tool(
        "k6",
        ("metricname", "metricvalue", "timestamp", "extratags"),
        {"latency_ms": (Column("metric_value"),)},
        like_statuses=("error_code",),
        metric_column="metric_name",
    ),
    Tool(
        "k6",
        ("metric", "type", "datatime", "datavalue"),
        {"latency_ms": (Column("data.value"),), "time": (Column("data.time"),)},
        like_statuses=("data.tags.error_code",),
        metric_column="metric",
        declaration=("type", "Metric"),
    ),
    Tool("promptfoo", ("latencyms", "success", "failurereason"), bad_answer=("failureReason", "1")),
    Tool(
        "DeepEval",
        ("metricsdata", "success"),
        {"latency_ms": (Column("completionTime", True),), "scores": (Column("metricsData"),)},
        misleading=("success", "runduration"),
    ),
    Tool(
        "GuideLLM",
        ("requestid", "requestlatency", "timetofirsttokenms", "intertokenlatencyms"),
        {
            "latency_ms": (Column("request_latency", True),),
            "time": (Column("request_start_time"), Column("start_time")),
            "first_chunk_ms": (Column("time_to_first_token_ms"),),
        },
    ),
)
NO_TOOL = Tool("", ())


def tool_with(keys: Collection[str]) -> Tool:
    return next((tool for tool in _TOOLS if all(key in keys for key in tool.signature)), NO_TOOL)
