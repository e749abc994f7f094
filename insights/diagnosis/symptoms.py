"""The figures that a diagnosis compares: each way of giving no answer, retries, each stage's latency, and scores."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from insights.diagnosis.cell_table import CellTable
from insights.diagnosis.error_kinds import error_kind
from insights.fleet.chain import PathChain
from insights.stats.means import ENOUGH_SCORES
from insights.stats.sensitivity import Sensitivity, Sums
from insights.traffic.outcomes import unintended_misses
from model.causes import FAULTS, is_per_key
from model.config.services import ServiceSettings
from model.cost.cells import CostSource
from model.rollups.tally import Cell, Metric, Stat, Tally

SymptomKind = Literal["misses", "retries", "latency", "first_chunk", "wait", "score", "tokens"]

_MISSES = Sensitivity("share", least_ratio=2, least_gap=0.04)
# A fallback gets the requests that were too hard for the path before it, so its misses vary far more.
_LATER_MISSES = Sensitivity("share", least_ratio=2, least_gap=0.25)
_RETRIES = Sensitivity("share", least_ratio=2, least_gap=0.08)
_SLOWER = 1.6
# A stage must add this part of its path's usual time, and never less than the other.
_FELT_PART, _FELT_MS = 0.25, 50
_MOST_STAGES = 12
_OUTPUT = {f"{use}:{source}:output" for use in ("answer", "miss") for source in get_args(CostSource)}
_ERRORS = (Metric.MISS, Metric.STAGE_ERROR, Metric.RETRY)


@dataclass(frozen=True, slots=True)
class Symptom:
    figure: SymptomKind
    sensitivity: Sensitivity
    path: str = ""
    # The cause of misses, which is "" for requests that do not say why they fell back. Or a stage, or a score.
    name: str = ""
    # Where it is only some of the errors, or of the limits.
    details: frozenset[str] | None = None

    def sums(self, table: CellTable) -> Sums:
        path, names = self.path, [self.name]
        if self.figure == "misses":
            return self._misses(table)
        if self.figure == "retries":
            return Sums(table.sums(Metric.RETRY, path, None, self.details).totals, _made(table, path).counts)
        if self.figure == "latency":
            return self._latency(table)
        if self.figure in ("first_chunk", "wait"):
            return table.sums(Metric.WAIT if self.figure == "wait" else Metric.FIRST_CHUNK, path)
        if self.figure == "score":
            return table.sums(Metric.SCORE, path, names)
        calls = table.sums(Metric.TOKENS, path or None)
        return Sums(table.sums(Metric.USAGE, path or None, None, _OUTPUT).totals, calls.counts) if self.name else calls

    def apart(self, tally: Tally) -> Tally:
        """Without the errors that belong to other symptoms."""

        def is_foreign(cell: Cell) -> bool:
            is_error = cell.metric in _ERRORS and (cell.metric != Metric.MISS or cell.name == "error")
            return is_error and cell.detail not in (self.details or ())

        return Tally(cell for cell in tally if not is_foreign(cell)) if self.is_about_errors else tally

    @property
    def is_about_errors(self) -> bool:
        return self.figure == "retries" or (self.figure, self.name) == ("misses", "error")

    def _latency(self, table: CellTable) -> Sums:
        """Without the calls that ended in an error. An outage that fails quickly must not pass for the usual."""
        path, names = self.path, [self.name]
        calls = table.sums(Metric.STAGE, path, names) if self.name else _made(table, path)
        failed = (
            table.sums(Metric.STAGE_MISS, path, names, ["error"])
            if self.name
            else table.sums(Metric.MISS, path, ["error"])
        )
        counts = np.maximum(calls.counts - failed.counts, 0)
        return Sums(np.maximum(calls.totals - failed.totals, 0) * (counts > 0), counts)

    def _misses(self, table: CellTable) -> Sums:
        reached = table.sums(Metric.ANSWERED, self.path).counts + table.sums(Metric.MISS, self.path).counts
        if not self.name:
            chosen = table.sums(Metric.CHOSEN).counts - table.sums(Metric.CHOSEN, None, None, [self.path]).counts
            return Sums(np.maximum(table.requests - reached - chosen, 0), table.requests)
        missed = table.sums(Metric.MISS, self.path, [self.name], self.details).counts
        if self.name == "deadline":
            # A race only changes how a slow call ends, so the two are one symptom.
            overtaken = table.sums(Metric.CANCELLED, self.path, ["overtaken"]).counts
            return Sums(missed + overtaken, _made(table, self.path).counts + overtaken)
        # Behind an open breaker few calls are made, and it is of those that a fault has its share.
        return Sums(missed, _made(table, self.path).counts if self.name in FAULTS else reached)


def symptoms(lately: Tally, earlier: Tally, chain: PathChain) -> list[Symptom]:
    """Those that `lately` could show. `earlier` says how long things usually take."""
    found = [Symptom("misses", _MISSES, chain.primary)] if chain.primary else []
    for path in chain.paths:
        leads = chain.primary in (None, path)
        found += _missing(lately, path, _MISSES if leads else _LATER_MISSES)
        found += [Symptom("retries", _RETRIES, path, "", each) for each in _alike(lately, Metric.RETRY, path) if leads]
        if leads:
            found += _timings(earlier if earlier.count(Metric.ANSWERED, path) >= 30 else lately, lately, path)
    return found


def scores(tally: Tally, settings: ServiceSettings) -> list[Symptom]:
    found = []
    for path, name in sorted({(cell.path, cell.name) for cell in tally.cells(Metric.SCORE)}):
        stat, score = tally.stat(Metric.SCORE, path, name), settings.score(name)
        if stat.count < ENOUGH_SCORES:  # to tell how far scores differ by chance
            continue
        # Among many values of a label, one must be further off than the whole would have to be.
        least_gap = 2 * (score.min_drop or 0.03 * abs(stat.mean or 0))
        variance = max(stat.variance or 0, (least_gap / 4) ** 2, 1e-12)
        sensitivity = Sensitivity(
            "score", least_gap=least_gap, variance=variance, sign=1 if score.lower_is_better else -1
        )
        found.append(Symptom("score", sensitivity, path, name))
    return found


TOKENS = Symptom("tokens", Sensitivity("amount", least_ratio=1.3, variance=0.5))
# Answers are a small part of the tokens, and a large part of the time.
OUTPUT_TOKENS = Symptom("tokens", Sensitivity("amount", least_ratio=1.5, variance=0.5), name="output")


def _made(table: CellTable, path: str) -> Sums:
    answered, missed = table.sums(Metric.ANSWERED, path), table.sums(Metric.MISS, path, FAULTS)
    return Sums(answered.totals + missed.totals, answered.counts + missed.counts)


def _missing(tally: Tally, path: str, sensitivity: Sensitivity) -> Iterator[Symptom]:
    for cause in dict.fromkeys("deadline" if each == "cancelled" else each for each in unintended_misses(tally, path)):
        if cause == "error":
            yield from (Symptom("misses", sensitivity, path, cause, each) for each in _alike(tally, Metric.MISS, path))
        elif cause == "rate_limited":
            limits = frozenset(c.detail for c in tally.cells(Metric.MISS, path, cause) if not is_per_key(c.detail))
            yield Symptom("misses", sensitivity, path, cause, limits)
        else:
            yield Symptom("misses", sensitivity, path, cause)


def _alike(tally: Tally, metric: Metric, path: str) -> list[frozenset[str]]:
    """One outage gives 502s, 503s and timeouts. Errors of another kind, or in another stage, are another fault."""
    in_stage: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for cell in tally.cells(Metric.STAGE_ERROR, path):
        in_stage[cell.detail][cell.name] += cell.count
    groups: dict[tuple[str, str], set[str]] = defaultdict(set)
    for cell in tally.cells(metric, path, "error" if metric is Metric.MISS else None):
        stages = in_stage[cell.detail]
        groups[max(stages, key=stages.__getitem__, default=""), error_kind(cell.detail)].add(cell.detail)
    return [frozenset(errors) for errors in groups.values()]


def _timings(usual: Tally, lately: Tally, path: str) -> Iterator[Symptom]:
    whole = usual.stat(Metric.ANSWERED, path)
    if not whole.total:
        return

    def slower(stat: Stat, of: Stat = whole) -> Sensitivity:
        return Sensitivity("amount", _SLOWER, max(_FELT_MS, _FELT_PART * (of.mean or 0)), relative_variance(stat))

    known, stages = usual.split(Metric.STAGE, "name", path), lately.split(Metric.STAGE, "name", path)
    for name in sorted(stages, key=lambda each: -stages[each].total)[:_MOST_STAGES]:
        yield Symptom("latency", slower(known.get(name, stages[name])), path, name)
    yield Symptom("latency", slower(whole), path)
    yield Symptom("wait", slower(usual.stat(Metric.WAIT, path)), path)
    if (first := usual.stat(Metric.FIRST_CHUNK, path)).count:
        yield Symptom("first_chunk", slower(first, first), path)


def relative_variance(latency: Stat) -> float:
    """The variance over the squared mean. With no histogram it is that of a typical model call."""
    centres, counts = latency.histogram.buckets()
    if counts.sum() < 10 or not (mean := float(centres @ counts / counts.sum())):
        return 0.5
    return max(0.1, float((centres / mean - 1) ** 2 @ counts / counts.sum()))
