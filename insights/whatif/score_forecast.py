"""What a prediction comes to in blended scores."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from insights.stats import means
from insights.whatif.drift import Drift
from insights.whatif.inputs import ENOUGH_CALLS, Evidence
from insights.whatif.simulation import SimulationResult
from model.cached import cached_property
from model.changes.forecasts import Estimate
from model.rollups.tally import Metric, Stat

_MOST_UNSCORED = 0.02


class ScoreForecast:
    def __init__(self, evidence: Evidence, drift: Drift) -> None:
        self._evidence = evidence
        self._drift = drift

    def of(self, runs: Sequence[SimulationResult], shift: float, is_known: bool) -> dict[str, Estimate]:
        """The second run is the likely one. `shift` is the share of requests that may yet go to another path."""
        return {name: self._blend(name, runs, shift, is_known) for name in self._stats}

    @cached_property
    def _stats(self) -> dict[str, dict[str, Stat]]:
        """By name and path. Shadow calls, and then earlier traffic, stand in for a path with few scores."""
        evidence = self._evidence
        sources = [
            (tally, m) for tally in (evidence.tally, evidence.earlier) for m in (Metric.SCORE, Metric.SHADOW_SCORE)
        ]
        scores: dict[str, dict[str, Stat]] = {}
        for name in sorted({cell.name for tally, metric in sources[:2] for cell in tally.cells(metric)}):
            scores[name] = {}
            for path in evidence.paths:
                own, shadow, earlier, earlier_shadow = (tally.cells(metric, path, name) for tally, metric in sources)
                choices = [Stat.of(cells) for cells in (own, own + shadow, earlier + earlier_shadow)]
                enough = (stat for stat in choices if stat.count >= ENOUGH_CALLS)
                if (stat := next(enough, max(choices, key=lambda stat: stat.count))).count > 0:
                    scores[name][path] = stat
        return scores

    def _blend(self, name: str, runs: Sequence[SimulationResult], shift: float, is_known: bool) -> Estimate:
        """Like the summary's blend it leaves out paths with no score, so it is unknown if those gain traffic."""
        stats, tally = self._stats[name], self._evidence.tally
        unscored_now = 1 - sum(tally.count(Metric.ANSWERED, path) for path in stats) / max(
            1, tally.count(Metric.ANSWERED)
        )
        means = {path: stat.total / stat.count for path, stat in stats.items()}
        blends, margins = [], []
        for run in runs:
            scored = sum(run.answered[path] for path in stats)
            if not scored or 1 - scored / (1 - run.failed) > unscored_now + _MOST_UNSCORED:
                return Estimate()
            weights = {path: run.answered[path] / scored for path in stats if run.answered[path]}
            blends.append(sum(weight * means[path] for path, weight in weights.items()))
            # The scores to come are as uncertain as those seen.
            margins.append(math.sqrt(2) * math.hypot(*(w * _score_margin(stats[p], stats) for p, w in weights.items())))
        margin = math.hypot(max(margins), shift * (max(means.values()) - min(means.values())))
        moves = self._drift.of_score(name)
        low, high = min(blends) - math.hypot(margin, moves.down), max(blends) + math.hypot(margin, moves.up)
        return Estimate.rounded(blends[1] if is_known else None, low, high)


def _score_margin(stat: Stat, stats: Mapping[str, Stat]) -> float:
    if ends := means.interval(stat):
        return (ends[1] - ends[0]) / 2
    # A single score could lie anywhere among those of the other paths.
    seen = [end for each in stats.values() for end in (each.low, each.high) if end is not None]
    return max(seen, default=0) - min(seen, default=0)
