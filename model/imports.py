"""An import: one file, read one way, into one service."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from breakerboard._protocol.fields import Name, SegmentName
from breakerboard._protocol.records import Record
from model import formats

# "path_scores" are scores that name a path and no request.
ImportContent = Literal["requests", "scores", "path_scores"]
# An "incomplete" one is still being sent, or was cut short.
ImportState = Literal["incomplete", "complete", "undoing", "undone"]

# Two files that begin with this many equal lines are taken for the same log.
LINES_COMPARED = 200
_Option = tuple[Name, Annotated[str, Meta(max_length=2000)]]


class NewImport(Struct, frozen=True, kw_only=True):
    """What is said about a file before its rows are sent."""

    service: SegmentName
    file: Name
    content: ImportContent = "requests"
    size: Annotated[int, Meta(ge=0, le=2**62)] = 0
    # Of the file's first line, of its first two, and so on. By these it is known again, also after it has grown.
    digests: Annotated[tuple[Name, ...], Meta(max_length=LINES_COMPARED)] = ()
    # How it was read, as the command's options.
    options: Annotated[tuple[_Option, ...], Meta(max_length=500)] = ()
    primary: Name | None = None
    # The time of its newest row.
    until: Annotated[datetime, Meta(tz=True)] | None = None
    # Shown as the actor on a server with no sign-in.
    actor: Name | None = None


class Import(Struct, kw_only=True):
    id: int
    service: str
    file: str
    time: datetime
    actor: str
    state: ImportState = "incomplete"
    content: ImportContent = "requests"
    options: tuple[tuple[str, str], ...] = ()
    size: int = 0
    digest: str = ""
    # The requests that it added, those of them with no answer, and the scores that it added.
    requests: int = 0
    failed: int = 0
    scores: int = 0
    # Once it is undone: its requests, or the scores of a score file, that stay, since another import has them too.
    kept: int = 0

    def count(self, added: Sequence[Record]) -> None:
        self.scores += sum(len(record.scores) for record in added)
        if self.content == "requests":
            requests = [record for record in added if record.kind == "request"]
            self.requests += len(requests)
            self.failed += sum(record.cause is not None for record in requests)

    @property
    def arguments(self) -> str:
        return shlex.join(part for option in self.options for part in option) or "no options"

    @property
    def counts(self) -> str:
        scores = formats.counted(self.scores, "score")
        if self.content != "requests":
            return scores
        requests = f"{formats.counted(self.requests, 'request')}, {self.failed:,} with no answer"
        return f"{requests}, {scores}" if self.scores else requests

    @property
    def undone(self) -> str:
        """What to say once it is."""
        stay = f" {self.kept:,} of them stay, since another import has them too." if self.kept else ""
        return f"Undid import {self.id} of {self.file} into {self.service}: {self.counts}.{stay}"
