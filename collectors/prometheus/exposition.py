"""Asks a `/metrics` page for what a source reads, and answers its queries from the page as a Prometheus would."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from collectors.prometheus.config import MetricsSource
from collectors.prometheus.increases import MetricSeries
from collectors.prometheus.interpreter import Interpreter
from collectors.prometheus.promql import NAME, Query, needs_quotes, quoted

_ANY_TEXT = "text/plain;version=0.0.4, */*;q=0.1"
_UTF8_TEXT = (
    "text/plain;version=1.0.0;escaping=allow-utf-8, text/plain;version=0.0.4;escaping=allow-utf-8;q=0.5, */*;q=0.1"
)


def accept(source: MetricsSource, interpreter: Interpreter) -> str:
    """An exporter writes `my.label` as `my_label` unless asked not to. So ask only if the source names such a one."""
    queries = *interpreter.counter_queries, *interpreter.state_queries
    labels = interpreter.rules.path_label, source.queries.cause_label
    is_quoting = any(map(needs_quotes, labels)) or any(query.has_quoted_names for query in queries)
    return _UTF8_TEXT if is_quoting else _ANY_TEXT


def wanted_lines(interpreter: Interpreter) -> re.Pattern[bytes]:
    """The parser is slow, and most of a page is of no interest. Without TYPE lines it also renames nothing."""
    metrics = {query.metric for query in (*interpreter.counter_queries, *interpreter.state_queries)}
    plain = "|".join(filter(None, (*map(re.escape, metrics), interpreter.rules.also_reads))) or "(?!)"
    in_quotes = "|".join(re.escape(quoted(metric)) for metric in metrics) or "(?!)"
    return re.compile(rf"^(?:(?:{plain})[{{ \t]|\{{[ \t]*(?:{in_quotes})).*".encode(), re.MULTILINE)


def select(scrapes: Sequence[Mapping[str, list[MetricSeries]]], query: Query) -> list[MetricSeries]:
    """Each scrape has its series by their metric's name."""

    def named(scrape: Mapping[str, list[MetricSeries]]) -> Iterator[MetricSeries]:
        if query.metric:
            yield from scrape.get(query.metric, ())
            return
        for name, found in scrape.items():
            if all(matcher.fits({NAME: name}) for matcher in query.matchers if matcher.label == NAME):
                yield from (MetricSeries({**labels, NAME: name}, samples) for labels, samples in found)

    candidates = (series for scrape in scrapes for series in named(scrape))
    return [series for series in candidates if all(matcher.fits(series.labels) for matcher in query.matchers)]
