"""One colour for each path, the same on every page and in both themes."""

from __future__ import annotations

import zlib
from collections.abc import Sequence

# After Okabe and Ito's palette for colour-blind readers, with shades that stand out on white and on near black.
PALETTE = ("#2a7fc9", "#e69f00", "#00976e", "#dc8fba", "#7fcbf5", "#7a4fb0", "#dcd04a", "#8a6238")
FAILED = "#d1342f"
NEUTRAL = "#8b95a3"

_CAUSES = {
    "deadline": PALETTE[1],
    "error": FAILED,
    "empty": PALETTE[3],
    "breaker_open": PALETTE[5],
    "forced_open": PALETTE[4],
    "budget": PALETTE[6],
    "rate_limited": PALETTE[2],
    "shed": PALETTE[7],
    "saturated": PALETTE[0],
    "cancelled": NEUTRAL,
}


def path_color(paths: Sequence[str], path: str) -> str:
    """By its place in `paths`, which is `view.chain.paths`. A path that has left the chain gets a spare colour."""
    if path in paths:
        return nth(paths.index(path))
    spare = PALETTE[len(paths) :] or (NEUTRAL,)
    return spare[zlib.crc32(path.encode()) % len(spare)]


def cause_color(cause: str) -> str:
    return _CAUSES.get(cause, NEUTRAL)


def nth(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def line_color(index: int) -> str:
    """For many thin lines in one chart. The palest colours come last."""
    return nth((0, 1, 2, 5, 7, 3, 4, 6)[index % len(PALETTE)])


def other(index: int) -> str:
    """For what is not a path, such as a stage. It starts with the colours that paths use least."""
    return nth((5, 4, 7, 6, 3, 2, 1, 0)[index % len(PALETTE)])
