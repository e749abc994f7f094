"""Simulated requests as the server would read them: in rollups, by arm and by step of time."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from benchmarks.support.worlds import Requests, Served
from breakerboard._protocol.trials import KEY_BUCKETS
from insights.impact.before_after import ComparedPeriod
from insights.impact.control_group import Arm, Arms
from model.rollups import tiers
from model.rollups.histogram import Histogram
from model.rollups.tally import Cell, Metric, Tally
from model.times import Range, from_ms
from queries.changes import samples, trials

SCORE = "quality"
# The share of answers that are scored.
SCORE_RATE = 0.2


@dataclass(frozen=True)
class Traffic:
    """One item for each request, in the order of `at_s`."""

    at_s: np.ndarray
    by_primary: np.ndarray
    failed: np.ndarray
    waits_ms: np.ndarray
    # The part of the wait that went on the primary.
    primary_ms: np.ndarray
    # Not a number where there is none.
    scores: np.ndarray
    is_tried: np.ndarray
    # Of the request's key, or -1.
    bucket: np.ndarray
    found_open: np.ndarray

    @classmethod
    def of(cls, requests: Requests, served: Served, rng: np.random.Generator, **others: np.ndarray) -> Traffic:
        no = np.zeros(len(requests), bool)
        primary_ms = served.waits_ms - np.where(served.by_primary, 0, requests.fallback_ms)
        scores = np.where(~served.failed & (rng.random(len(requests)) < SCORE_RATE), served.scores, np.nan)
        others = {"is_tried": no, "bucket": no - 1, "found_open": no, **others}
        return cls(requests.at_s, served.by_primary, served.failed, served.waits_ms, primary_ms, scores, **others)

    @classmethod
    def joined(cls, parts: list[Traffic]) -> Traffic:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __getitem__(self, chosen: slice | np.ndarray) -> Traffic:
        return Traffic(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def between(self, start_s: float, end_s: float) -> Traffic:
        return self[slice(*self.at_s.searchsorted((start_s, end_s)))]

    def tally(self, *, latencies: bool = False) -> Tally:
        fell_back = ~self.by_primary & ~self.failed
        cells = [
            _timed(Metric.FAILED, "fallback", "error", self.waits_ms[self.failed]),
            Cell(Metric.MISS, "primary", "breaker_open", "", int(self.found_open.sum())),
        ]
        if latencies:
            cells.append(_timed(Metric.MISS, "primary", "deadline", self.primary_ms[fell_back]))
            cells.append(_timed(Metric.MISS, "primary", "error", self.primary_ms[self.failed]))
        for path, own in ("primary", self.by_primary), ("fallback", fell_back):
            waits_ms, scores = self.waits_ms[own], self.scores[own]
            scores = scores[~np.isnan(scores)]
            own_ms = waits_ms - self.primary_ms[own] * (path == "fallback")
            cells += (
                _timed(Metric.ANSWERED, path, "", own_ms)
                if latencies
                else Cell(Metric.ANSWERED, path, "", "", len(own_ms)),
                _timed(Metric.WAIT, path, "", waits_ms),
                Cell(Metric.SCORE, path, SCORE, "", len(scores), float(scores.sum()), float(scores @ scores)),
            )
        return Tally(cell for cell in cells if cell.count)

    def arms(self, start_s: float, end_s: float, *, blocks: bool = True) -> Arms:
        """Without `blocks`, all requests pass for independent."""
        step_s = _step_s(start_s, end_s, trials.STEPS)

        def arm(own: Traffic) -> Arm:
            if not blocks:
                return Arm(own.tally())
            steps = [own.between(at, at + step_s).tally() for at in np.arange(start_s, end_s, step_s)]
            return Arm(
                own.tally(), steps, [own[own.bucket == each].tally() for each in set(own.bucket.tolist()) - {-1}]
            )

        during = self.between(start_s, end_s)
        return Arms(arm(during[~during.is_tried]), arm(during[during.is_tried]))

    def periods(self, *spans_s: tuple[float, float], latencies: bool = False) -> list[ComparedPeriod]:
        step_s = max(_step_s(*span, samples.STEPS) for span in spans_s)
        return [
            ComparedPeriod(
                self.between(start, end).tally(latencies=latencies),
                [self.between(at, at + step_s).tally() for at in np.arange(start, end - step_s + 0.001, step_s)],
            )
            for start, end in spans_s
        ]


def assigned(requests: Requests, share: float, rng: np.random.Generator, *, by_key: bool) -> dict[str, np.ndarray]:
    """Each request's arm and bucket, drawn as the SDK draws them."""
    if not by_key:
        return {"is_tried": rng.random(len(requests)) < share}
    keys = requests.key.max(initial=0) + 1
    return {
        "is_tried": (rng.random(keys) < share)[requests.key],
        "bucket": rng.integers(KEY_BUCKETS, size=keys)[requests.key],
    }


def _timed(metric: Metric, path: str, name: str, values_ms: np.ndarray) -> Cell:
    histogram = Histogram.of(values_ms)
    blob = (histogram.compacted() if len(values_ms) > 200 else histogram).blob
    return Cell(metric, path, name, "", len(values_ms), float(values_ms.sum()), histogram=blob)


def _step_s(start_s: float, end_s: float, points: int) -> int:
    range_ = Range(from_ms(round(1000 * start_s)), from_ms(round(1000 * end_s) + 1))
    return tiers.round_step(range_, dict.fromkeys(tiers.TIERS, -(10**12)), points)
