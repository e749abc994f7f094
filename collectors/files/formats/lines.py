"""What the readers of each format share."""

from collections.abc import Iterator
from typing import TextIO

from collectors.files.errors import BadFile
from model import limits

LONGEST_ROW = limits.BODY_BYTES

# A row's line in the file, with its cells by column, or with why it has none.
Row = tuple[int, dict[str, object] | str]


def too_long(line: int) -> BadFile:
    return BadFile(f"line {line:,}: the row is longer than the limit of {LONGEST_ROW // 2**20} MiB")


def lines(text: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: text.readline(LONGEST_ROW + 1), ""), start=1):
        if len(line) > LONGEST_ROW:
            raise too_long(number)
        yield line
