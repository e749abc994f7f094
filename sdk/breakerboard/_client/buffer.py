"""The bounded buffer between requests and the sender."""

from __future__ import annotations

import os
import socket
import threading
from collections import deque
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from breakerboard._client import own_records
from breakerboard._concurrency.clock import SYSTEM
from breakerboard._concurrency.fork import ForkAware
from breakerboard._log import Warnings
from breakerboard._protocol.labels import LabelValue, label_text, tidy_labels
from breakerboard._protocol.records import Attempt, Record, Score

CAPACITY = 20_000
BATCH = 1000

Buffered = tuple[float | None, bytes]
"""When it happened on the monotonic clock, unless it needs no time or has its own, and its JSON."""

_encode = msgspec.json.Encoder().encode


class SendBuffer(ForkAware):
    """Holds each item already encoded, so that a bad one is found alone and the app's objects are let go."""

    def __init__(self, service: str, release: str | None, labels: object, warnings: Warnings) -> None:
        super().__init__()
        self.service = service
        self.release = release
        self._warnings = warnings
        self._labels = self.checked_labels(labels)
        self.open = False
        """Whether anyone is sending. A service that runs alone, or was closed, keeps nothing."""

    def renew(self) -> None:
        """A child is a new instance, and leaves what was buffered to its parent."""
        super().renew()
        self.host = label_text(socket.gethostname()[:150]) or "unknown"
        self.instance = f"{self.host}-{os.getpid()}-{os.urandom(2).hex()}"
        self.queues: dict[str, deque[Buffered]] = {"requests": deque(), "scores": deque()}
        self.batch_ready = threading.Event()
        self.dropped = self.failed_judgements = 0

    def checked_labels(self, given: Any) -> dict[str, str]:
        """Never raises. It is a copy, so the app may change its own while the request runs."""
        try:
            labels = tidy_labels(given or {})
        except Exception:
            self._warnings.once("labels", 'labels must be a dict such as {"tenant": "acme"}; these were left out')
            return {}
        if given and len(labels) < len(given):
            for name, value in given.items():
                if not (isinstance(value, LabelValue) or label_text(value)):
                    why = f"the label {name!r:.60} was left out: give text or a number, not a {type(value).__name__}"
                    self._warnings.once(why, why)
        return labels

    def add(self, last: Attempt, labels: dict[str, str] | None, **fields: Any) -> None:
        """A record that has just ended, from its last attempt, its call's checked labels and its other fields."""
        if self.open:
            self.add_record(replace(self.record_of(last, labels), **fields))

    def record_of(self, last: Attempt, labels: dict[str, str] | None) -> Record:
        """To fill in and give to `add_record`, which is quicker than the keywords of `add`."""
        return Record(
            *astuple(last),
            service=self.service,
            instance=self.instance,
            release=self.release,
            host=self.host,
            labels=self._labels | labels if labels else self._labels,
        )

    def add_record(self, record: Record) -> None:
        self._add("requests", record, SYSTEM.now())

    def add_own(self, fields: dict[str, Any]) -> Record | None:
        """Never raises. A bad score costs only itself, and any other bad value only its record."""
        for name in fields.keys() - Record.__struct_fields__:
            self._warnings.once(f"field {name}", f"record() ignores {name!r}, which is not a field of a record")
            del fields[name]
        try:
            scores = fields.pop("scores", None) or {}
            ours = {"service": self.service, "instance": self.instance, "release": self.release, "host": self.host}
            labels = self._labels | self.checked_labels(fields.pop("labels", None))
            record = own_records.own_record(ours | fields)
            record.labels = labels
            record.scores = {each.name: each.value for each in self._checked(fields["id"], scores)}
        except Exception as error:
            self.drop(1, f"record() dropped a record: {error}")
            return None
        if self.open:
            self._add("requests", record, None if record.time else SYSTEM.now())
        return record

    def add_scores(self, request_id: str, scores: Mapping[str, Any]) -> bool:
        """Whether every one was a score."""
        checked = self._checked(request_id, scores)
        for score in checked if self.open else ():
            self._add("scores", score, None)
        return len(checked) == len(scores)

    @property
    def has_batch(self) -> bool:
        return any(len(queue) >= BATCH for queue in self.queues.values())

    def take(self, route: str) -> list[Buffered]:
        with self._lock:
            queue = self.queues[route]
            return [queue.popleft() for _ in range(min(len(queue), BATCH))]

    def drop(self, count: int, why: str | None) -> None:
        with self._lock:
            self.dropped += count
        if why:
            self._warnings.once(why, why)

    def count_failed_judgement(self) -> None:
        with self._lock:
            self.failed_judgements += 1

    def _checked(self, request_id: str, scores: Mapping[str, Any]) -> list[Score]:
        checked = []
        for name, value in scores.items():
            try:
                if value is not None and value == value:  # None and NaN are how judges say "unscored".
                    checked.append(own_records.score(self.service, request_id, name, value))
            except Exception as error:
                self.drop(1, f"the score {name!r:.60} was dropped: {error}")
        return checked

    def _add(self, route: str, item: object, at: float | None) -> None:
        try:
            encoded = _encode(item)
        except (TypeError, ValueError, OverflowError) as error:
            self.drop(1, f"a record could not be encoded: {type(error).__name__}")
            return
        with self._lock:
            queue = self.queues[route]
            queue.append((at, encoded))
            if len(queue) == BATCH:
                self.batch_ready.set()
            elif len(queue) > CAPACITY:
                queue.popleft()
                self.dropped += 1
