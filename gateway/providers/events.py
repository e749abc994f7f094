"""Cuts a provider's stream into whole server-sent events, and reads only those that the gateway must know about.

The bytes go on as they came. All the events of one read from the network travel together, which under load saves a
trip through the chain and a write for each.
"""

import re
from typing import NamedTuple

from gateway.providers.errors import UnreadableReply
from gateway.providers.redaction import Redactor
from gateway.providers.replies import ReplyOutline, outline

_BLANK_LINE = re.compile(rb"\n\r?\n")
_DATA = re.compile(rb"^data: ?([^\r\n]*)", re.MULTILINE)
# A model's own text cannot match this, since its quotes are escaped.
_TELLING_FIELD = re.compile(rb'"(?:usage|error|finish_reason)"(?!: ?null)')
_NAMED_ERROR = re.compile(rb"^event: ?error\r?$", re.MULTILINE)


class EventBatch(NamedTuple):
    data: bytes
    commits: bool
    is_last: bool = False


class EventReader:
    """One stream. With `hides_usage`, the chunk that holds only the usage is counted and left out."""

    def __init__(self, redactor: Redactor, *, hides_usage: bool) -> None:
        self._redactor = redactor
        self._hides_usage = hides_usage
        self._pending = bytearray()
        self._has_content = False
        self._has_finish_reason = False
        self.is_done = False
        self.error: bytes | None = None
        """The data of an event that told of an error. Nothing from that event on is given."""

    def feed(self, data: bytes) -> EventBatch | None:
        """The events that `data` completes. Comments wait for the next chunk, so that they cannot hide a stall."""
        pending = self._pending
        seen = max(len(pending) - 2, 0)
        pending += data
        end = _end_of_last_event(pending, seen, len(pending))
        if not end or pending.find(b"data:", 0, end) < 0:
            return None
        events = self._sifted(self._redactor.answer(bytes(pending[:end])))
        del pending[:end]
        return EventBatch(events, self._has_content, self.is_done) if events else None

    def end(self) -> EventBatch | None:
        """At a clean end of the reply. Some providers leave out the last blank line, and some the `[DONE]`."""
        rest = _data_of(bytes(self._pending))
        last = self.feed(b"\n\n") if rest == b"[DONE]" or _chunk(rest) else None
        self.is_done |= self._has_finish_reason and self.error is None
        return last

    def _sifted(self, events: bytes) -> bytes:
        """Each event is read until the first word. After that, runs of ordinary chunks pass unread."""
        kept, start = [], 0
        while start < len(events) and not self.is_done and self.error is None:
            if self._has_content:
                plain_until = _end_of_last_event(events, start, _next_worth_reading(events, start)) or start
                kept.append(events[start:plain_until])
                start = plain_until
            blank_line = _BLANK_LINE.search(events, start)
            event = events[start : blank_line.end() if blank_line else None]
            if event and self._passes(event):
                kept.append(event)
            start += len(event)
        return b"".join(kept)

    def _passes(self, event: bytes) -> bool:
        if not (data := _data_of(event)):
            return True
        if data == b"[DONE]":
            self.is_done = True
            return True
        chunk = _chunk(data)
        if _NAMED_ERROR.search(event) or (chunk and chunk.is_error):
            self.error = data
            return False
        if chunk is None:
            return True
        self._has_content = self._has_content or chunk.says_something
        self._has_finish_reason |= chunk.has_finish_reason
        chunk.report_usage(is_chunk=True)
        return not (self._hides_usage and chunk.usage and not chunk.choices)


def _end_of_last_event(data: bytes | bytearray, start: int, stop: int) -> int:
    """0 if none ends in that range."""
    bare, with_return = data.rfind(b"\n\n", start, stop), data.rfind(b"\n\r\n", start, stop)
    return with_return + 3 if with_return > bare else bare + 2 if bare >= 0 else 0


def _next_worth_reading(events: bytes, start: int) -> int:
    """Searches that each begin with a fixed text are much faster than one pattern with alternatives."""
    position = found.start() if (found := _TELLING_FIELD.search(events, start)) else len(events)
    for marker in (b"[DONE]", b"event:"):
        if (earlier := events.find(marker, start, position)) >= 0:
            position = earlier
    return position


def _data_of(event: bytes) -> bytes:
    return b"\n".join(_DATA.findall(event)).strip()


def _chunk(data: bytes) -> ReplyOutline | None:
    try:
        return outline(data)
    except UnreadableReply:
        return None
