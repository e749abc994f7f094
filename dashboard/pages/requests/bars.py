"""A request's attempts and stages as bars. What gave no answer is hatched, and says why."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Literal

from markupsafe import Markup

from breakerboard._protocol.records import MOST_RUN_CALLS, Attempt, RunCall, StageTiming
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
    return _with_axis(rows, fall.length_ms)


def run_strip(calls: Sequence[RunCall], paths: Sequence[str], longest_ms: float) -> Markup:
    return _track(*(_call_bar(call, paths, longest_ms) for call in calls))


def run_waterfall(
    calls: Sequence[RunCall], paths: Sequence[str], total_ms: float, named: Callable[[RunCall], Markup]
) -> Markup:
    """A run's calls. `named` gives each one's service, with the way to its own request."""
    length_ms = max(total_ms, *(call.start_ms + call.total_ms for call in calls))
    rows = [
        _row(
            "bb-attempt",
            named(call),
            _track(_call_bar(call, paths, length_ms)),
            formats.latency(call.total_ms),
            _call_ending(call),
        )
        for call in calls
    ]
    if len(calls) >= MOST_RUN_CALLS - 2:
        rows.append(_row("", markup.quiet("Any later calls are not listed"), "", "", ""))
    return _with_axis(rows, length_ms)


def _call_bar(call: RunCall, paths: Sequence[str], length_ms: float) -> Markup:
    """In the colour of the run's outcome that it makes for."""
    color = colors.path_color(paths, paths[-1 if call.cause else 0]) if paths else colors.NEUTRAL
    part = Attempt(call.path, call.total_ms, None if call.answered else call.cause)
    return _bar(part, call.start_ms, length_ms, color)


def _call_ending(call: RunCall) -> Markup:
    why = markup.name(": ".join(filter(None, (cause_label(call.cause or "").lower(), call.error))))
    by = markup.quiet(markup.name(f" by {call.path}"))
    if not call.answered:
        return markup.badge("bad", "No answer: ", why)
    if call.cause is None or call.cause == "skipped":
        return markup.join([markup.badge("quiet", "Routed") if call.cause else markup.badge("good", "Answered"), by])
    return markup.join([markup.badge("warn", "Fell back: ", why), markup.quiet(markup.name(f" to {call.path}"))])


def _with_axis(rows: Sequence[Markup], length_ms: float) -> Markup:
    axis = markup.tag("div", "bb-axis bb-quiet", *(markup.quiet(formats.latency(length_ms * n / 2)) for n in range(3)))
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
    tone: Literal["quiet", "warn"] = "quiet" if part.cause == "cancelled" else "warn"
    return markup.badge(tone, markup.join([cause, (part.error and markup.name(part.error)) or ""], ": "))


def _row(css_class: str, *cells: str) -> Markup:
    return markup.tag("div", css_class, *(markup.tag("div", "", cell) for cell in cells))


def _track(*bars: Markup) -> Markup:
    return markup.tag("div", "bb-track", *bars)


def _bar(part: Attempt | StageTiming, start_ms: float, length_ms: float, color: str) -> Markup:
    percent = 100 / (length_ms or 1)
    return _BAR.format("bb-missed" if part.cause else "", color, start_ms * percent, part.latency_ms * percent)
