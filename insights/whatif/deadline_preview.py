"""What one path's deadline would do at each value, as the slider and the API show it."""

from __future__ import annotations

from dataclasses import dataclass, field

from breakerboard._protocol.tunables import TUNABLES
from insights.cost.bill import Bill
from insights.whatif import deadline_advice
from insights.whatif.cost_forecast import CostForecast
from insights.whatif.deadline_advice import Recommendation
from insights.whatif.inputs import UNNAMED
from insights.whatif.predictor import Prediction, Predictor
from insights.whatif.simulation import Hedge
from model.cached import cached_property
from model.changes.forecasts import Estimate, Forecast
from model.config.services import ObjectiveSettings
from model.errors import Refused
from model.rollups.tally import Metric
from model.times import Range


@dataclass(frozen=True, slots=True)
class WhatIf(Forecast):
    """The prediction for one deadline. Shares are of all requests, and each score is the blend that users get."""

    deadline_ms: float
    # The share that each path would answer. Empty where there are only bounds.
    paths: dict[str, float]
    # Whole sentences in plain text: no time left for the fallback, the breaker would trip, why there is no estimate.
    warnings: list[str]
    bill: Bill
    # Whether there are only bounds because the path's calls queue.
    is_queued: bool = False
    # The path's hedge that this is for, if any, and the calls for each request that only hedging makes.
    hedge: Hedge | None = None
    extra_calls: Estimate = field(default_factory=Estimate)


class DeadlinePreview:
    """The evidence on one path. It holds no session, so it may outlive its view and serve every move of a slider."""

    def __init__(self, path: str, range_: Range, predictor: Predictor, objectives: ObjectiveSettings) -> None:
        tally = predictor.evidence.tally
        self.path = path
        self.live_ms = predictor.evidence.of(path).deadline_ms
        # What it rests on: the range, its requests, the calls that were cut off, and those of them left to finish.
        self.range = range_
        self.requests = round(tally.requests)
        self.cut_off = round(tally.count(Metric.MISS, path, "deadline"))
        self.finished = round(tally.count(Metric.LATE, path))
        # What shows that the path's calls queue, and the deadlines that a guard has lately undone, newest first.
        self.queue = predictor.queue
        self.undone = predictor.evidence.of(path).undone
        self._predictor = predictor
        self._objectives = objectives
        self._costs = CostForecast(predictor.evidence)

    def at(self, deadline_ms: float) -> WhatIf:
        """Raises `Refused` for a deadline that could not be set."""
        if problem := TUNABLES["deadline_ms"].problem(deadline_ms):
            raise Refused("invalid", problem)
        return self._shown(deadline_ms, self._predictor.at_deadline(deadline_ms))

    def hedged(self, **settings: float | str | None) -> DeadlinePreview:
        """The same evidence with another `hedge_after_ms` or `hedge`. Raises `Refused` for a bad value."""
        evidence = self._predictor.evidence
        for name, value in settings.items():
            if value is not None and (problem := TUNABLES[name].problem(value)):
                raise Refused("invalid", problem)
            evidence = evidence.hedged(self.path, name, value)
        return DeadlinePreview(self.path, self.range, Predictor(evidence, self.path), self._objectives)

    @cached_property
    def curve(self) -> list[WhatIf]:
        """About forty deadlines in rising order, the live one among them. Empty with no evidence."""
        return [self._shown(deadline_ms, prediction) for deadline_ms, prediction in self._curve.items()]

    @cached_property
    def recommended(self) -> Recommendation | None:
        """The deadline that suits the service's objectives best, which may be the live one. None with few calls."""
        return deadline_advice.recommend(self._predictor, self._curve, self._objectives)

    def from_here_up(self) -> tuple[Recommendation | None, bool] | None:
        """As `recommended`, among the present deadline and longer ones, and whether even the longest has an estimate.

        It is None with no evidence. It makes few predictions, where the curve makes forty.
        """
        if not (deadlines := deadline_advice.deadlines_to_weigh(self._predictor)):
            return None
        cut_ms = self._predictor.evidence.tally.stat(Metric.MISS, self.path, "deadline").mean
        shortest_ms = 0.95 * min(filter(None, (self.live_ms, cut_ms)), default=0)
        curve = {deadlines[-1]: (longest := self._predictor.at_deadline(deadlines[-1]))}
        least = longest.forecast.fallback_share.estimate
        for ms in (ms for ms in deadlines[:-1] if ms >= shortest_ms):
            curve[ms] = self._predictor.at_deadline(ms)
            share = curve[ms].forecast.fallback_share.estimate
            is_last = curve[ms].lacks_calls if share is None else least is not None and share <= least
            if is_last and ms >= (self.live_ms or 0):
                break
        return deadline_advice.recommend(self._predictor, curve, self._objectives), least is not None

    @cached_property
    def _curve(self) -> dict[float, Prediction]:
        return {ms: self._predictor.at_deadline(ms) for ms in deadline_advice.deadlines_to_weigh(self._predictor)}

    def _shown(self, deadline_ms: float, prediction: Prediction) -> WhatIf:
        forecast = prediction.forecast
        shares = prediction.run.answered if prediction.run and forecast.failed_share.estimate is not None else {}
        return WhatIf(
            deadline_ms=deadline_ms,
            fallback_share=forecast.fallback_share,
            failed_share=forecast.failed_share,
            total_ms_p95=forecast.total_ms_p95,
            scores=forecast.scores,
            paths={path: share for path, share in shares.items() if path != UNNAMED},
            warnings=deadline_advice.warnings(self._predictor, deadline_ms, prediction),
            bill=self._costs.of(prediction),
            is_queued=prediction.is_queued,
            hedge=self._predictor.evidence.of(self.path).hedge,
            extra_calls=prediction.extra_calls if prediction.run else Estimate(),
        )
