"""The kinds of value that go on the wire, with their bounds. Decoding checks them; constructing does not."""

import re
from typing import Annotated, Literal

from msgspec import Meta

NAME_LENGTH = 200
# NUL cannot be kept by PostgreSQL, nor a lone surrogate by anything.
UNPRINTABLE = r"\x00-\x1f\x7f\ud800-\udfff"
_PRINTABLE = rf"^[^{UNPRINTABLE}]*$(?!\n)"
# For text that is checked or tidied without being decoded.
NAME_PATTERN = re.compile(rf"[^{UNPRINTABLE}]{{1,{NAME_LENGTH}}}")
UNPRINTABLE_RUN = re.compile(f"[{UNPRINTABLE}]+")

Name = Annotated[str, Meta(min_length=1, max_length=NAME_LENGTH, pattern=_PRINTABLE)]
# A name that stands as one segment of a URL.
SegmentName = Annotated[
    str, Meta(min_length=1, max_length=NAME_LENGTH, pattern=rf"^(?!\.\.?$)[^/{UNPRINTABLE}]*$(?!\n)")
]
Text = Annotated[str, Meta(max_length=1000, pattern=_PRINTABLE)]
Milliseconds = Annotated[float, Meta(ge=0, le=1e9)]
Seconds = Annotated[float, Meta(ge=0, le=1e9)]
Level = Literal["normal", "high", "critical"]
