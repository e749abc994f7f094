"""A request's attempts and stages as bars. What gave no answer is hatched, and says why."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from markupsafe import Markup

from breakerboard._protocol.records import Attempt, StageTiming
from dashboard.ui import colors, markup
from insights.traffic.waterfall import Waterfall
from model import formats
from model.causes import cause_label

_MOST_ROWS = 60
_BAR = Markup('<i class="{}" style="--color:{};left:{:.2f}%;width:{:.2f}%"></i>')


def strip(fall: Waterfall, paths: Sequence[str], longest_ms: float) -> Markup:
    """The attempts on one line, to a scale that the rows share."""
    bars = fall.attempts[-_MOST_ROWS:]
    return _track(*(_bar(t.attempt, t.start_ms, longest_ms, colors.path_color(paths, t.attempt.path)) for t in bars))


def waterfall(fall: Waterfall, paths: Sequence[str]) -> Markup:
    rows = list(islice(_rows(fall, paths), _MOST_ROWS))
    if (more := sum(1 + len(bar.stages) for bar in fall.attempts) - len(rows)) > 0:
        rows.append(_row("", markup.quiet(f"and {more:,} more"), "", "", ""))
    if fall.elsewhere_ms >= max(1, fall.length_ms / 100):
        rows.append(_row("", markup.quiet("Outside the attempts"), "", formats.latency(fall.elsewhere_ms), ""))
    axis = markup.tag(
        "div", "bb-axis bb-quiet", *(markup.quiet(formats.latency(fall.length_ms * n / 2)) for n in range(3))
    )
    return markup.tag("div", "bb-waterfall", *rows, _row("", "", axis, "", ""))


def _rows(fall: Waterfall, paths: Sequence[str]) -> Iterator[Markup]:
    for bar in fall.attempts:
        attempt, color = bar.attempt, colors.path_color(paths, bar.attempt.path)
        track = _track(_bar(attempt, bar.start_ms, fall.length_ms, color))
        yield _row(
            "bb-attempt", markup.name(attempt.path), track, formats.latency(attempt.latency_ms), _ending(attempt)
        )
        for stage, start_ms in bar.stages:
            track = _track(_bar(stage, start_ms, fall.length_ms, color))
            ending = _miss(stage) if stage.cause else markup.quiet("Reused" if stage.reused else "")
            yield _row("bb-stage", markup.name(stage.name), track, formats.latency(stage.latency_ms), ending)


def _ending(attempt: Attempt) -> Markup:
    notes = (
        attempt.model,
        attempt.first_chunk_ms is not None and f"first chunk at {formats.latency(attempt.first_chunk_ms)}",
        _usage(attempt),
        attempt.retries and f"retried after {formats.some(attempt.retries)}",
    )
    ending = _miss(attempt) if attempt.cause else markup.badge("good", "Answered")
    return markup.join([ending, markup.quiet(markup.name(", ".join(note for note in notes if note)))], " ")


def _usage(attempt: Attempt) -> str:
    counts = {"in": attempt.input_tokens, "of them cached": attempt.cached_tokens, "out": attempt.output_tokens}
    parts = ", ".join(f"{count:,.0f} {what}" for what, count in counts.items() if count)
    total = formats.counted(attempt.tokens, "token") if attempt.tokens else ""
    return f"{total} ({parts})" if total and parts else total or parts


def _miss(part: Attempt | StageTiming) -> Markup:
    cause = markup.name(cause_label(part.cause or ""))
    return markup.badge("warn", markup.join([cause, (part.error and markup.name(part.error)) or ""], ": "))


def _row(css_class: str, *cells: str) -> Markup:
    return markup.tag("div", css_class, *(markup.tag("div", "", cell) for cell in cells))


def _track(*bars: Markup) -> Markup:
    return markup.tag("div", "bb-track", *bars)


def _bar(part: Attempt | StageTiming, start_ms: float, length_ms: float, color: str) -> Markup:
    percent = 100 / (length_ms or 1)
    return _BAR.format("bb-missed" if part.cause else "", color, start_ms * percent, part.latency_ms * percent)
