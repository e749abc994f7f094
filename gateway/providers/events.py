"""Cuts a provider's stream into whole server-sent events, and reads only those that the gateway must know about.

The bytes go on as they came. All the events of one read from the network travel together, which under load saves a
trip through the chain and a write for each.
"""

import re
from typing import NamedTuple

from gateway.providers.errors import UnreadableReply
from gateway.providers.redaction import Redactor
from gateway.providers.replies import ReplyOutline, outline

_EVENT = re.compile(rb".*?\n\r?\n", re.DOTALL)
_DATA = re.compile(rb"^data: ?([^\r\n]*)", re.MULTILINE)
# A model's own text cannot match the first of these, since its quotes are escaped.
_WORTH_READING = re.compile(rb'"(?:usage|error|finish_reason)"(?!: ?null)|\[DONE\]|event: ?error')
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
        end = max(pending.rfind(b"\n\n", seen) + 2, pending.rfind(b"\n\r\n", seen) + 3)
        if end < 3 or pending.find(b"data:", 0, end) < 0:
            return None
        events = self._redactor.answer(bytes(pending[:end]))
        del pending[:end]
        if not self._has_content or _WORTH_READING.search(events):
            events = b"".join([event for event in _EVENT.findall(events) if self._passes(event)])
        return EventBatch(events, self._has_content, self.is_done) if events else None

    def end(self) -> EventBatch | None:
        """At a clean end of the reply. Some providers leave out the last blank line, and some the `[DONE]`."""
        rest = _data_of(bytes(self._pending))
        last = self.feed(b"\n\n") if rest == b"[DONE]" or _chunk(rest) else None
        self.is_done |= self._has_finish_reason and self.error is None
        return last

    def _passes(self, event: bytes) -> bool:
        if self.is_done or self.error is not None:
            return False
        if self._has_content and not _WORTH_READING.search(event):
            return True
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


def _data_of(event: bytes) -> bytes:
    return b"\n".join(_DATA.findall(event)).strip()


def _chunk(data: bytes) -> ReplyOutline | None:
    try:
        return outline(data)
    except UnreadableReply:
        return None
