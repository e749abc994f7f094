"""What autopilot aims at, good answers in time, and the deadline that should give the most of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from insights.impact.figures import ShareFigure
from insights.whatif import attempt_samples
from insights.whatif.attempt_samples import AttemptSample, Ending
from model.rollups.tally import Metric, Stat, Tally

# An answer from a later path is worth this much of one from the path that is tuned.
FALLBACK_WORTH = 0.5
# Calls that were cut off, where nothing shows how long they needed, are taken to need this part more on average.
GUESSED_EXTRA = 0.25
_GUESSES = 1 - GUESSED_EXTRA * np.log(np.linspace(0.025, 0.975, 20))


@dataclass(frozen=True, slots=True)
class Goal:
    path: str
    later_paths: Sequence[str]
    # What a caller may wait. It may be infinite.
    limit_ms: float

    @property
    def figure(self) -> ShareFigure:
        label = "Share of good answers in time"
        return ShareFigure(name="good_share", label=label, lower_is_better=False, part=0, counted=self.count)

    def count(self, tally: Tally) -> float:
        return sum(
            waits.histogram.count_up_to(self.limit_ms) * (FALLBACK_WORTH if path in self.later_paths else 1)
            for path, waits in tally.split(Metric.WAIT, "path").items()
        )

    def gains(self, tally: Tally, live_ms: float, deadlines_ms: Sequence[float]) -> tuple[list[float], bool]:
        """What each would add to the share, and whether that rests on a guess for those above `live_ms`."""
        seen = attempt_samples.observed(tally, self.path, deadlines_ms=[live_ms])
        known, _ = attempt_samples.impute_cut_offs(seen, attempt_samples.sampled_calls(tally, Metric.LATE, self.path))
        cut, ended = known.where(known.end == Ending.CUT), known.where(known.end <= Ending.FAULT)
        weights = np.repeat(cut.weight / len(_GUESSES), len(_GUESSES))
        calls = AttemptSample.joined(
            [ended, AttemptSample.of(np.outer(cut.ms, _GUESSES).ravel(), weights, Ending.ANSWER)]
        )
        own, waits = tally.stat(Metric.ANSWERED, self.path), tally.stat(Metric.WAIT, self.path)
        left_ms = self.limit_ms - ((waits.mean or 0) - (own.mean or 0))
        later = Stat.of(cell for path in self.later_paths for cell in tally.cells(Metric.ANSWERED, path))
        later_ms, counts = later.histogram.buckets()
        later_within = np.concatenate([[0], counts.cumsum() / max(1, counts.sum())])

        def share(deadline_ms: float) -> float:
            answers = (calls.end == Ending.ANSWER) & (calls.ms <= deadline_ms)
            rescued = later_within[later_ms.searchsorted(left_ms - np.minimum(calls.ms, deadline_ms), side="right")]
            return (
                float(calls.weight @ np.where(answers, calls.ms <= left_ms, FALLBACK_WORTH * rescued)) / tally.requests
            )

        now = share(live_ms)
        return [share(each) - now for each in deadlines_ms], bool((cut.ms <= 1.05 * live_ms).any())
