"""Picks the root cause of a path giving no answer, and the advice for it. There is one small rule for each cause."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from breakerboard._protocol.records import FROM_CALL
from breakerboard._protocol.tunables import TUNABLES
from insights.diagnosis.error_kinds import ErrorKind, error_kind
from insights.diagnosis.findings import FindingKind
from insights.diagnosis.slow_stage import Slowdown, has_baseline, made, slowdown
from insights.fleet.chain import PathChain
from insights.traffic.outcomes import unintended_misses
from model import formats
from model.causes import FAULTS, error_label, is_per_key
from model.changes.change import Change
from model.changes.descriptions import describe, format_value
from model.rollups.tally import Cell, Metric, Tally

# The cause of requests that do not say why they fell back.
UNTOLD = "untold"
QUALITY_ADVICE = "Look at what changed then: a release, an index, a prompt or a model."
# By cause, the settings that bring it about when they are lowered.
_TIGHTENED = {
    "deadline": ("deadline_ms", "stage_deadline_ms", "stall_ms"),
    "budget": ("budget_ms",),
    "cancelled": ("hedge_after_ms",),
    "error": ("max_retries", "retry_budget"),
    "empty": ("cache_max_age_s",),
    "shed": ("high_at", "critical_at"),
    "breaker_open": ("failure_threshold", "failure_rate"),
}


@dataclass(frozen=True, slots=True)
class IncidentData:
    """The traffic of the trouble, with its detail, and the changes that were in force in it, the later ones first."""

    tally: Tally
    chain: PathChain
    changes: Sequence[Change] = ()
    # The traffic before it, which may be none.
    usual: Tally = field(default_factory=Tally)
    # By version, what each change that was made as the trouble began has replaced.
    replaced: Mapping[int, float | str | None] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class RootCause:
    kind: FindingKind
    cause: str
    advice: str
    stage: str | None = None
    error: str | None = None
    slowdown: Slowdown | None = None
    # The operator's change that brought it about.
    change: Change | None = None

    @property
    def error_kind(self) -> ErrorKind | None:
        return error_kind(self.error) if self.error else None


def find_root_cause(data: IncidentData, path: str, cause: str | None = None) -> RootCause:
    """By the path's commonest cause, unless one is given."""
    cause = cause or _commonest(unintended_misses(data.tally, path))
    if cause in (None, UNTOLD):
        return RootCause(
            "unexplained",
            f"The records do not say what became of {path}.",
            "Send earlier_attempts with each record to see the cause. "
            f"If the app is traced, check whether a breaker of its own keeps calls off {path}.",
        )
    if data.chain.is_run:
        return _in_run(data, path, cause)
    overtaken = data.tally.count(Metric.CANCELLED, path, "overtaken")
    if cause == "deadline" and overtaken > data.tally.count(Metric.MISS, path, cause):
        cause = "cancelled"
    if cause in _RULES:
        return _after_tightening(data, path, cause, _RULES[cause](data, path))
    return RootCause(
        "unexplained", f'{path} gives no answer, with the cause "{cause}".', "Look at the requests behind it."
    )


def retried(data: IncidentData, path: str) -> RootCause:
    """For errors that a second try gets past."""
    cells = data.tally.cells(Metric.RETRY, path)
    found = _failing(data, path, _commonest(_counts(cells, "detail")))
    calls = made(data.tally, path).count
    share = formats.percent(min(1, sum(cell.total for cell in cells) / calls) if calls else None)
    return replace(found, cause=f"{found.cause} {share} of the calls to {path} had to be tried again.")


def slower(path: str, slow: Slowdown | None) -> RootCause:
    """For a path that takes longer, and still answers."""
    stage = slow.stage if slow else None
    return RootCause("slow_answers", _slowness(path, slow), _more_capacity(path, stage), stage, slowdown=slow)


def queued(data: IncidentData, path: str) -> RootCause | None:
    """None unless most of a longer wait is spent outside the attempts."""
    (wait, own), (usual_wait, usual_own) = (
        [tally.stat(metric, path).mean or 0 for metric in (Metric.WAIT, Metric.ANSWERED)]
        for tally in (data.tally, data.usual)
    )
    if (wait - own) - (usual_wait - usual_own) < own - usual_own:
        return None
    cause = f"Callers wait {Slowdown('whole', None, wait, usual_wait).figures}, and the extra time is outside any path."
    return RootCause(
        "slow_answers",
        cause,
        "Look for a queue in the app, such as a full pool of workers. If there is one, add instances.",
    )


def later_first_chunk(data: IncidentData, path: str) -> RootCause:
    now, usual = (tally.stat(Metric.FIRST_CHUNK, path).mean or 0 for tally in (data.tally, data.usual))
    found = slower(path, slowdown(data.tally, data.usual, path))
    return replace(
        found, cause=f"The first chunk takes {Slowdown('whole', None, now, usual).figures}. {found.cause}".rstrip()
    )


def _after_tightening(data: IncidentData, path: str, cause: str, found: RootCause) -> RootCause:
    def is_lowered(change: Change) -> bool:
        old, new = data.replaced.get(change.version), change.value
        is_lower = isinstance(new, int | float) and (old is None or (isinstance(old, int | float) and new < old))
        is_near = change.version in data.replaced and change.target in ("", *data.chain.breakers_of(path))
        return change.name in _TIGHTENED.get(cause, ()) and is_near and is_lower

    change = next(filter(is_lowered, data.changes), None)
    if change is None or (found.slowdown and found.slowdown.now_ms > 1.5 * found.slowdown.usual_ms):
        return found
    told = f'It began when {change.actor} made version {change.version}, "{change.reason[:200]}": {describe(change)}.'
    stage = change.target if change.name == "stage_deadline_ms" else None if cause == "deadline" else found.stage
    cause = f"{path} is cut off sooner than it was." if found.kind == "deadline" else found.cause
    return replace(found, cause=f"{cause} {told}", advice=_undo(change), stage=stage, change=change)


def _deadline(data: IncidentData, path: str) -> RootCause:
    deadline, waited = _deadline_words(data, path), data.tally.cells(Metric.RETRY, path, "deadline")
    if (
        sum(cell.total for cell in waited)
        >= 0.5 * _beyond_usual(data, Metric.MISS, path, "name").get("deadline", 0)
        > 0
    ):
        found = _failing(data, path, _commonest(_counts(waited, "detail")))
        return replace(found, cause=f"{found.cause} Waiting to try again takes {path} past its {deadline}.")
    slow = slowdown(data.tally, data.usual, path) if has_baseline(data.usual, path) else None
    stage = slow.stage if slow else None if has_baseline(data.usual, path) else _longest_stage(data, path)
    cause = f"The {stage} stage takes {path} past its {deadline}" if stage else f"{path} runs past its {deadline}"
    finished = data.tally.stat(Metric.LATE, path, "")
    if finished.count >= 5 and (needs_ms := finished.histogram.quantiles(0.5)):
        cause += f"; calls left to finish take about {formats.millis(float(f'{needs_ms[0]:.2g}'))}"
    if slow and data.tally.count(Metric.STAGE, path):
        cause += f". {_slowness(path, slow, 'It').removesuffix('.')}"
    elif stage:
        cause += ". It is the longest stage, and there is no earlier traffic to show whether it has changed"
    elif data.tally.count(Metric.STAGE, path) and has_baseline(data.usual, path):
        cause += ". No stage is clearly slower than it was"
    return RootCause("deadline", f"{cause}.", _more_capacity(path, stage), stage, slowdown=slow)


def _deadline_words(data: IncidentData, path: str) -> str:
    cut_ms = data.tally.stat(Metric.MISS, path, "deadline").histogram.quantiles(0.5)
    set_ms = next((c.value for c in data.changes if c.is_for_all and (c.name, c.target) == ("deadline_ms", path)), None)
    if cut_ms and isinstance(set_ms, int | float) and not math.isclose(set_ms, cut_ms[0], rel_tol=0.1):
        return f"deadline, which is now {formats.millis(set_ms)}"
    # Two figures are how deadlines are chosen, and hide a timer's lateness and the histogram's rounding.
    return f"{formats.millis(float(f'{cut_ms[0]:.2g}'))} deadline" if cut_ms and cut_ms[0] else "deadline"


def _longest_stage(data: IncidentData, path: str) -> str | None:
    """The stage that is running at the deadline may only have come after a slow one."""
    spent = {name: stat.mean or 0 for name, stat in data.tally.split(Metric.STAGE, "name", path).items()}
    return _commonest(spent) if _stage(data, path, "deadline") else None


def _slowness(path: str, slow: Slowdown | None, subject: str = "") -> str:
    if slow is None:
        return ""
    if slow.part == "stage":
        return f"{subject or f'The {slow.stage} stage'} takes {slow.figures}."
    if slow.part == "every_stage":
        return f"Every stage is slower: {path} takes {slow.figures}."
    if slow.part == "whole":
        return f"{path} takes {slow.figures}."
    return f"Outside any stage, {path} spends {slow.figures}."


def _more_capacity(path: str, stage: str | None) -> str:
    less = "rerank fewer documents" if stage and "rank" in stage.lower() else "give it less work per request"
    return f"Add capacity to {stage or path}, or {less}."


def _error(data: IncidentData, path: str) -> RootCause:
    return _failing(data, path, _commonest(_beyond_usual(data, Metric.MISS, path, "detail", "error")))


def _failing(data: IncidentData, path: str, error: str | None) -> RootCause:
    stage = _stage_with(data, path, error) or _stage(data, path, "error")
    subject, kind = f"The {stage} stage of {path}" if stage else path, error_kind(error or "")
    if kind == "quota":
        advice = "Have the provider's quota raised, or send it less. More capacity or a longer deadline will not help."
        cause = f"{subject} is over its provider's quota ({error})."
        return RootCause("provider_limit", cause, advice, stage, error)
    answering = [each for each in data.chain.paths if data.tally.count(Metric.STAGE, each) or data.chain.stages[each]]
    needing = [
        each for each in answering if stage in data.chain.stages[each] or data.tally.count(Metric.STAGE, each, stage)
    ]
    if kind == "access":
        advice = "Check the key, its permissions and its bill; no deadline or retry will help."
    elif stage and len(needing) > 1 and needing == answering:
        advice = f"Nothing here will help: fix {stage}. {formats.listed(needing)} need it, so forcing it open "
        advice += "would fail every request." if len(needing) == len(data.chain.paths) else "would close them all."
    elif kind == "request":
        advice = (
            f"Check what is sent to {stage or path}: the name of the model or index, the prompt's length, the options."
        )
    else:
        provider = ", and the status of its provider" * (kind == "provider")
        is_last = path == data.chain.paths[-1] and data.chain.declared
        advice = f"Check what {stage or path} depends on{provider}." + " No path comes after it." * is_last
    return RootCause("errors", f"{subject} fails with {error or 'errors'}.", advice, stage, error)


def _empty(data: IncidentData, path: str) -> RootCause:
    if "cache" in path.lower():
        advice = "Fix the cache: refill it, or check its oldest allowed answer and its similarity threshold."
    else:
        advice = "Check that its index is loaded, and that no filter leaves everything out."
    return RootCause("empty", f"{path} comes back empty.", advice)


def _breaker_open(data: IncidentData, path: str) -> RootCause:
    """An open breaker is an effect. The calls that still get through, on any path with that stage, show the cause."""
    stage = _stage(data, path, "breaker_open")
    sharing = [path, *(other for other, stages in data.chain.stages.items() if stage in stages)]
    is_open = f"The breaker of {stage or path} is open"
    for witness in sharing:
        counts = _beyond_usual(data, Metric.MISS, witness, "name")
        if stage:
            counts = _beyond_usual(data, Metric.STAGE_MISS, witness, "detail", stage)
        if fault := _commonest({cause: count for cause, count in counts.items() if cause in FAULTS}):
            # The path's commonest error may be another stage's.
            own = _commonest(_counts(data.tally.cells(Metric.STAGE_ERROR, witness, stage), "detail")) if stage else None
            found = _failing(data, witness, own) if own and fault == "error" else find_root_cause(data, witness, fault)
            return replace(found, cause=f"{found.cause} {is_open}.", stage=stage or found.stage)
    return RootCause(
        "breaker_open", f"{is_open}.", "It sends probes after its cooldown, and closes if they answer.", stage
    )


def _forced_open(data: IncidentData, path: str) -> RootCause:
    stage = _stage(data, path, "forced_open")
    forced = (each for each in data.changes if (each.name, each.value) == ("forced", "open"))
    held = (each for each in forced if each.target in data.chain.breakers_of(path))
    if override := next(held, None):
        cause = f'{override.actor} forced {override.target} open: "{override.reason[:200]}".'
        stage = None if override.target == path else override.target
        if override.is_trial:
            cause = f'{override.actor} began a trial, "{override.reason[:200]}": {describe(override)}.'
            return RootCause("forced_open", cause, _undo(override), stage, change=override)
    else:
        cause = f"{stage or path} was forced open."
    return RootCause(
        "forced_open", cause, "Return it to Auto once that reason no longer applies.", stage, change=override
    )


def _rate_limited(data: IncidentData, path: str) -> RootCause:
    counts = _counts(data.tally.cells(Metric.MISS, path, "rate_limited"), "detail")
    name = _commonest({limit: count for limit, count in counts.items() if not is_per_key(limit)} or counts)
    limit = f"limit on {TUNABLES[name].label.lower()}" if name in TUNABLES else f"limit {name}" if name else "limit"
    if change := _set_by_hand(data, name):
        cause = f"{change.actor} set the {limit} to {format_value(change.name, change.value)}"
        return RootCause(
            "rate_limit", f'{cause}: "{change.reason[:200]}".', _undo(change, "raise the limit"), change=change
        )
    return RootCause(
        "rate_limit",
        f"The service's own {limit} refuses them.",
        "Find the caller that is using it up, or raise the limit if the provider's quota has room.",
    )


def _shed(data: IncidentData, path: str) -> RootCause:
    if (change := _set_by_hand(data, "level")) and change.value != "normal":
        cause = f'{change.actor} pinned the load level at {change.value}: "{change.reason[:200]}".'
        return RootCause("high_load", cause, _undo(change, "pin a lower level"), change=change)
    levels = _counts(data.tally.cells(Metric.LEVEL), "name")
    reached = [level for level in ("high", "critical") if levels.get(level)]
    cause = f"Load is {' and at times '.join(reached) or 'high'}, so requests skip {path}"
    if queued := _counts(data.tally.cells(Metric.MISS, path, "shed"), "detail").get("queued"):
        cause += f"; {formats.counted(queued, 'request')} went to the app's queue"
    advice = "Add capacity, or lower the request limit."
    if "critical" in reached:
        advice += " Pin the load level at high to answer every request, if the fallback can take the load."
    return RootCause("high_load", f"{cause}.", advice)


def _saturated(data: IncidentData, path: str) -> RootCause:
    stage = _stage(data, path, "saturated")
    return RootCause(
        "saturated",
        f"Every thread of {stage or path} is busy, most likely with calls that hang.",
        "Give its client a timeout, so that calls which are cut off end, or add instances.",
        stage,
    )


def _budget(data: IncidentData, path: str) -> RootCause:
    return RootCause(
        "budget",
        f"{path} is cut short by the budget of the request or its run, or by the caller's own deadline.",
        "Raise the budget, or shorten the deadlines of the paths before it.",
    )


def _overtaken(data: IncidentData, path: str) -> RootCause:
    found = slower(path, slowdown(data.tally, data.usual, path) if has_baseline(data.usual, path) else None)
    cause = f"{path} races the next path, and loses. {found.cause if found.slowdown else ''}".rstrip()
    return replace(found, cause=cause, advice=f'{found.advice} To wait for {path}, set its hedge to "prefer".')


def _too_long(data: IncidentData, path: str) -> RootCause:
    return RootCause(
        "errors",
        f"The requests do not fit the context window of {path}.",
        "Look at what made the prompts longer, or give this path a model with a larger window.",
    )


def _in_run(data: IncidentData, path: str, cause: str) -> RootCause:
    """A run has no deadline or breaker of its own, so the trouble is that of a service which it calls."""
    error = _commonest(_beyond_usual(data, Metric.MISS, path, "detail", cause)) or ""
    if cause not in FROM_CALL:
        told = f"Runs end with {error_label(cause, error) or 'an error'}."
        return RootCause("errors", told, "Open one on the Requests page to see the calls that it made.")
    if cause == "budget":
        told = f"Runs use up their budget, most often in a call to {error}."
        return RootCause("budget", told, "Raise the run's budget, or look at the Requests page for the slow call.")
    told = f"Most often it is the call to {error} that {'fails' if cause == 'call_failed' else 'falls back'}."
    return RootCause("unexplained", told, f"Open {error} to see why.")


_RULES: dict[str, Callable[[IncidentData, str], RootCause]] = {
    "deadline": _deadline,
    "error": _error,
    "empty": _empty,
    "breaker_open": _breaker_open,
    "forced_open": _forced_open,
    "rate_limited": _rate_limited,
    "shed": _shed,
    "saturated": _saturated,
    "budget": _budget,
    "cancelled": _overtaken,
    "too_long": _too_long,
}


def _set_by_hand(data: IncidentData, name: str | None) -> Change | None:
    return next((each for each in data.changes if each.name == name and each.value is not None), None)


def _undo(change: Change, otherwise: str = "") -> str:
    return f"Once that reason no longer applies, undo version {change.version}{otherwise and f' or {otherwise}'}."


def _stage(data: IncidentData, path: str, cause: str) -> str | None:
    """The stage that accounts for most of the path's attempts with this cause."""
    stage = _commonest(_beyond_usual(data, Metric.STAGE_MISS, path, "name", detail=cause))
    own = sum(cell.count for cell in data.tally.cells(Metric.STAGE_MISS, path, stage) if cell.detail == cause)
    return stage if own >= data.tally.count(Metric.MISS, path, cause) / 2 else None


def _stage_with(data: IncidentData, path: str, error: str | None) -> str | None:
    """The stage that raises most of the path's errors of this type."""
    stage = _commonest(_beyond_usual(data, Metric.STAGE_ERROR, path, "name", detail=error))
    own = sum(cell.count for cell in data.tally.cells(Metric.STAGE_ERROR, path, stage) if cell.detail == error)
    ended = sum(cell.count for cell in data.tally.cells(Metric.MISS, path, "error") if cell.detail == error)
    return stage if error and own >= ended / 2 else None


def _beyond_usual(
    data: IncidentData, metric: Metric, path: str, by: str, name: str | None = None, detail: str | None = None
) -> dict[str, float]:
    """The counts without what the baseline would have had in as many calls. If nothing is left, all of them."""
    now, usual = (
        _counts([cell for cell in tally.cells(metric, path, name) if detail in (None, cell.detail)], by)
        for tally in (data.tally, data.usual)
    )
    calls, usual_calls = (made(tally, path).count for tally in (data.tally, data.usual))
    beyond = {each: count - usual.get(each, 0) * calls / max(1, usual_calls) for each, count in now.items()}
    return beyond if max(beyond.values(), default=0) > 0.3 * max(now.values(), default=0) else now


def _counts(cells: Sequence[Cell], by: str) -> dict[str, float]:
    counts: dict[str, float] = {}
    for cell in cells:
        counts[getattr(cell, by)] = counts.get(getattr(cell, by), 0) + cell.count
    return counts


def _commonest(counts: Mapping[str, float]) -> str | None:
    return max((name for name in counts if counts[name] > 0), key=lambda name: counts[name], default=None)
