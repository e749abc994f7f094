"""Which of a source's queries match series, and what it means when one does not."""

from __future__ import annotations

import sys
from functools import cache

from collectors.prometheus.config import MetricsSource
from collectors.prometheus.increases import STEP_S, MetricSeries
from collectors.prometheus.interpreter import Counted, Interpreter, Scrapes
from collectors.prometheus.metric_mapping import Fetch
from collectors.prometheus.promql import Query
from store.rollups.counters import Cursor

# In a cursor's `matched`, the queries that are not the user's own stand under this key.
_PRESET = ""
_AT_FIRST_EVENT = ("failed", "missed")


class Matching:
    """The user's own queries go by their keys in the config file, such as `answered` or `scores.faithfulness`."""

    def __init__(self, source: MetricsSource, interpreter: Interpreter) -> None:
        self._interpreter = interpreter
        given = source.queries
        texts = {
            "answered": given.answered,
            "failed": given.failed,
            "missed": given.missed,
            "breaker_state": given.breaker_state,
        }
        own = {key: Query.of(text) for key, text in texts.items() if text}
        own |= {"latency": Query.of(given.latency).with_suffix("_bucket")} if given.latency else {}
        own |= {f"scores.{name}": Query.of(each.metric).with_suffix("_count") for name, each in given.scores.items()}
        self._as_written = own
        asked = {*interpreter.counter_queries, *interpreter.state_queries}
        self.own = {key: query for key, each in own.items() if (query := each.narrowed(interpreter.selector)) in asked}
        self._keys = {query: [key for key in self.own if self.own[key] == query] or [_PRESET] for query in asked}
        # The queries that gave no series when they were last asked.
        self._empty: set[Query] = set()

    def watched(self, fetch: Fetch, cursor: Cursor) -> Fetch:
        """Notes what each query matches."""

        def fetch_and_note(query: Query) -> list[MetricSeries]:
            found = fetch(query)
            if not found:
                self._empty.add(query)
                return found
            self._empty.discard(query)
            first_ms = min(series.samples[0][0] for series in found)
            for key in self._keys.get(query, ()):
                matched = cursor.matched.setdefault(key, {})
                matched[str(query)] = min(first_ms, matched.get(str(query), first_ms))
            return found

        return cache(fetch_and_note)

    def count(self, fetch: Fetch, scrapes: Scrapes, cursor: Cursor) -> Counted:
        """Counts nothing from before `answered` first matched: failures alone would pass for a total outage.

        Once it has matched, they are one. An app that restarts into an outage has no series of answers.
        """
        fetch, since_ms = self.watched(fetch, cursor), cursor.since_ms
        if answered := self.own.get("answered"):
            fetch(answered)
            # Replicas are not scraped at the same instant.
            cursor.since_ms = max(since_ms, self._first_ms("answered", cursor) - STEP_S * 1000)
        counted = self._interpreter.count(fetch, scrapes, cursor)
        cursor.since_ms = since_ms
        # A preset may find a query's series under other names, as those of Envoy's clusters with dots.
        for text in counted.matched - set(map(str, self.own.values())):
            cursor.matched.setdefault(_PRESET, {}).setdefault(text, cursor.until_ms)
        return counted

    def whole_since(self, cursor: Cursor) -> int:
        """From when no series means no events, so that the queries can stand in for those that came before them.

        A query that was changed may be mistyped, and a metric that was renamed has no series before that day.
        """
        since_ms = self._first_ms("answered", cursor) if "answered" in self.own else 0
        in_use = set(map(_name, self.own.values()))
        for key in self.own.keys() - {"breaker_state"}:
            earlier, written = [Query.of(text) for text in cursor.matched.get(key, ())], self._as_written[key]
            is_renamed = any(_name(old) not in in_use for old in earlier)
            is_changed = not any(_starts_with(old, written) for old in earlier)
            if is_renamed or (earlier and is_changed):
                since_ms = max(since_ms, self._first_ms(key, cursor))
        return since_ms

    def has_found_traffic(self, cursor: Cursor) -> bool:
        if "answered" in self.own:
            return self._has_matched("answered", cursor)
        return any(str(query) in cursor.matched.get(_PRESET, ()) for query in self._interpreter.counter_queries)

    def fault(self, cursor: Cursor) -> str | None:
        if "answered" not in self.own or self._has_matched("answered", cursor):
            return None
        return (
            f"no series matches {self.own['answered']}, the query for answered, so nothing is counted; "
            "check its name and the selector"
        )

    def notes(self, cursor: Cursor, *, is_current: bool) -> list[str]:
        """One for each query that matches nothing, but for the one that `fault` names."""
        notes = []
        wanted = {matcher.label for matcher in self._interpreter.selector}
        for key, query in self.own.items():
            if query.expression and (lacking := sorted(label for label in wanted if label not in query.expression)):
                notes.append(f"The selector is not added to PromQL, so {key} is not narrowed by {lacking[0]}")
        for key, query in self.own.items():
            note = f"No series matches {query}, the query for {key}"
            if self._has_matched(key, cursor):
                if is_current and query in self._empty:
                    notes.append(f"{note}. It has matched before")
            elif not is_current:
                notes.append(f"{note}, in what has been read so far")
            elif key in _AT_FIRST_EVENT:
                notes.append(f"{note}. That is usual until the first such event")
            elif key != "answered":
                notes.append(f"{note}; check its name and the selector")
        return notes

    def counted_scores(self) -> list[str]:
        """Those whose `_count` has series."""
        found = (key for key, query in self.own.items() if query not in self._empty)
        return [key.removeprefix("scores.") for key in found if key.startswith("scores.")]

    def _has_matched(self, key: str, cursor: Cursor) -> bool:
        return str(self.own[key]) in cursor.matched.get(key, ())

    def _first_ms(self, key: str, cursor: Cursor) -> int:
        return cursor.matched.get(key, {}).get(str(self.own[key]), sys.maxsize)


def _starts_with(narrowed: Query, written: Query) -> bool:
    """Whether the two differ in no more than the source's selector."""
    return _name(narrowed) == _name(written) and narrowed.matchers[: len(written.matchers)] == written.matchers


def _name(query: Query) -> str:
    return query.metric or query.expression
