"""A change in plain words, for the log, the charts and the command line."""

from datetime import timedelta

from breakerboard._protocol.tunables import TUNABLES
from model import formats
from model.changes.change import AUTOPILOT, Change, GuardBounds


def format_value(name: str, value: float | str | None) -> str:
    if value is None or isinstance(value, str):
        return value or "not set"
    unit = TUNABLES[name].unit if name in TUNABLES else ""
    return f"{value:,.10g} {unit}".strip()


def describe(change: Change) -> str:
    return _entry(change) + (f" (group {change.group})" if change.group else "")


def describe_tried(trial: Change) -> str:
    """What its share of requests runs with."""
    if trial.name == "forced":
        return f"breaker {trial.target} forced {trial.value}"
    value = "the code's value" if trial.value is None else format_value(trial.name, trial.value)
    subject = _subject(trial)
    return f"{subject[0].lower()}{subject[1:]} at {value}"


def describe_guard(guard: GuardBounds, *, is_trial: bool = False) -> str:
    bounds = (
        ("the share with no answer rises by {:.3g} points", guard.failed_rise),
        ("the fallback share rises by {:.3g} points", guard.fallback_rise),
        ("the p95 wait rises by {:.4g}%", guard.wait_rise),
        ("a score gets {:.4g}% worse", guard.score_drop),
    )
    harms = ", or ".join(words.format(100 * bound) for words, bound in bounds if bound is not None)
    if is_trial:
        return f"It is stopped automatically if, against its control group, {harms}."
    return f"It is undone automatically if, within {formats.duration(timedelta(seconds=guard.watch_s))}, {harms}."


def _entry(change: Change) -> str:
    if change.name == AUTOPILOT:
        return _autopilot(change)
    if change.share is not None:
        share = formats.exact_percent(change.share)
        if change.undoes is not None:
            return f"Trial of {describe_tried(change)} stopped, undoing version {change.undoes}"
        return (
            f"Trial of {describe_tried(change)} {'on' if change.extends is None else 'widened to'} {share} of requests"
        )
    if change.extends is not None:
        return f"Override of {change.target} extended: still forced {change.value}"
    if change.promotes is not None:
        return f"{_effect(change)}, promoting the trial of version {change.promotes}"
    return _effect(change) + ("" if change.undoes is None else f", undoing version {change.undoes}")


def _autopilot(change: Change) -> str:
    if (settings := change.autopilot) is None:
        return f"Autopilot suggests a deadline of {format_value('deadline_ms', change.value)} for {change.target}"
    if settings.mode == "off":
        return f"Autopilot of {change.target} switched off"
    low, high = (format_value("deadline_ms", each) for each in (settings.min_ms, settings.max_ms))
    return f"Autopilot of {change.target} set to {settings.mode} deadlines from {low} to {high}"


def _subject(change: Change) -> str:
    label = TUNABLES[change.name].label if change.name in TUNABLES else change.name
    return f"{label} of {change.target}" if change.target else label


def _effect(change: Change) -> str:
    again, how = ("", "set") if change.undoes is None else (" again", "set back")
    if change.name == "forced":
        return f"Breaker {change.target} " + (f"forced {change.value}{again}" if change.value else "returned to Auto")
    subject = _subject(change)
    if change.value is None:
        return f"{subject} returned to the code's value"
    return f"{subject} {how} to {format_value(change.name, change.value)}"
