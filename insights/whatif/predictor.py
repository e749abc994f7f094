"""What another deadline, or a breaker forced open, would do to the shares, the wait and the scores."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from insights.stats import proportions
from insights.stats.wander import Leeway
from insights.traffic.outcomes import Outcomes, classify
from insights.whatif import inputs
from insights.whatif.breaker_forecast import BreakerForecast, BreakerForecasts
from insights.whatif.drift import Drift, in_shares
from insights.whatif.inputs import Evidence
from insights.whatif.queueing import QueueSign
from insights.whatif.score_forecast import ScoreForecast
from insights.whatif.simulation import PathModel, SimulationResult
from model.cached import cached_property
from model.changes.forecasts import Estimate, Forecast
from model.rollups.histogram import GROWTH
from model.rollups.tally import Metric

# With more of the traffic than this unaccounted for, there are bounds and no estimate.
_MOST_UNKNOWN = 0.005
# The same for the share whose fate a queue decides.
_MOST_IN_QUEUE = 0.02
# And for the calls that may or may not be extra.
_MOST_UNKNOWN_EXTRA = 0.02
# A queue turns a little more load into far more misses, so its past moves understate its next. Found by simulation.
_QUEUE_SWINGS = 1.6
_NEARLY_ALL = 0.9
_ENDLESS = 1e9
_NONE = Estimate(0, 0, 0)
NOTHING_KNOWN = Forecast(Estimate(), Estimate(), Estimate(), {})


@dataclass(frozen=True, slots=True)
class Prediction:
    """The bounds are meant to hold 95 times in 100, over as many requests again, if traffic moves as it has."""

    forecast: Forecast
    # The shares below are of all requests, with every unknown taken at its worst.
    # Turned away by the path's own breaker, tripped by the deadline.
    breaker_open_share: float = 0
    # Cut off at an earlier deadline, with nothing to say whether they would meet this one.
    unknown_share: float = 0
    # The replay, in which each call takes as long as it did.
    run: SimulationResult | None = None
    # That one, between the best and the worst case, and then those in which a queue follows the deadline.
    runs: tuple[SimulationResult, ...] = ()
    # Whether a queue leaves only bounds.
    is_queued: bool = False
    # Whether the bounds are wider because the breaker's window is not known.
    assumes_window: bool = False
    # For each request, the calls that only hedging makes.
    extra_calls: Estimate = _NONE

    @property
    def lacks_calls(self) -> bool:
        """Whether there are only bounds for want of calls that were left to finish."""
        return self.unknown_share > _MOST_UNKNOWN


class Predictor:
    """Built once from the evidence; each prediction then takes about a millisecond."""

    def __init__(self, evidence: Evidence, subject: str | None = None) -> None:
        """`subject` is the path whose deadline is in question."""
        self.evidence = evidence
        self.subject = subject
        self._drift = Drift(evidence.steps, evidence.steps_before)
        self._scores = ScoreForecast(evidence, self._drift)
        has_latencies = any(cell.histogram for m in (Metric.WAIT, Metric.FAILED) for cell in evidence.tally.cells(m))
        self.simulation = inputs.build_simulation(evidence, subject) if has_latencies and evidence.paths else None
        self._forced_open = {path for path, config in evidence.config.items() if config.forced_open} - {subject}

    @property
    def calls(self) -> float:
        """The subject's calls that the evidence holds."""
        return self._subject.calls

    @property
    def _subject(self) -> PathModel:
        paths = self.simulation.paths if self.simulation else {}
        return paths[self.subject] if self.subject in paths else PathModel("", None)

    def at_deadline(self, deadline_ms: float) -> Prediction:
        """An override on the subject's own breaker is left out, since with it no deadline matters."""
        if not self.calls or self.subject is None:
            return Prediction(NOTHING_KNOWN)
        return self._predict({self.subject: deadline_ms}, self._forced_open)

    def without(self, paths: Collection[str]) -> Prediction:
        """With these paths forced open, beside those that already are."""
        return self._predict({}, {*paths, *self._forced_open}) if self.simulation else Prediction(NOTHING_KNOWN)

    def outcomes(self, run: SimulationResult) -> Outcomes:
        return run.outcomes(self.evidence.chain.primary, self._seen)

    @cached_property
    def _seen(self) -> Outcomes:
        return classify(self.evidence.tally, self.evidence.chain.primary)

    @cached_property
    def queue(self) -> QueueSign | None:
        """What shows that the subject's calls queue. None too if cut-off calls run on, so that no deadline matters."""
        sign, cut_off = self.evidence.queue, self._subject.cut_off
        runs_on = cut_off and self.evidence.tally.count(Metric.LATE, self.subject) >= _NEARLY_ALL * cut_off
        return None if sign and sign.moves_with == "load" and runs_on else sign

    @cached_property
    def _ran_under_ms(self) -> set[float]:
        """The shortest and the longest deadline of the subject's calls. With none, its slowest answer's latency."""
        tally, path = self.evidence.tally, self.subject or ""
        config, cut_ms = self.evidence.of(path), tally.stat(Metric.MISS, path, "deadline").mean
        known = config.deadlines_ms or [ms for ms in (cut_ms or config.deadline_ms,) if ms]
        known = known or tally.stat(Metric.ANSWERED, path).histogram.quantiles(1) or ()
        return {min(known), max(known)} - {0} if known else set()

    def _stretches(self, deadline_ms: float) -> list[float]:
        """The other extreme from a replay: a queue takes up the whole change, and as many calls are cut off as now."""
        # A longer deadline adds to a queue only the calls that it no longer cuts off.
        is_cutting = self._subject.cut_off > _MOST_UNKNOWN * self.calls
        return [deadline_ms / ms for ms in self._ran_under_ms if self.queue and (is_cutting or deadline_ms < ms)]

    def _predict(self, deadlines_ms: Mapping[str, float], blocked: Collection[str]) -> Prediction:
        assert self.simulation is not None
        # What comes to a conditional path today says nothing of what would, once an ordinary one is out.
        conditional = self.evidence.chain.conditional
        blocked = {*blocked, *(path for path in conditional if blocked or not self.simulation.paths[path].calls)}
        run = partial(self.simulation.run, deadlines_ms, blocked=blocked)
        subject = self.subject if deadlines_ms else None
        hoped, likely = run(hopeful=True), run(hopeful=False)
        runs, noise = [hoped, likely, likely], self._noise(likely, subject)
        moves, slack, unknown, in_queue, breaker = Leeway(), Leeway(), 0.0, 0.0, BreakerForecast()
        if subject is not None:
            called, stretches = max(likely.called[subject], 0.001), self._stretches(deadlines_ms[subject])
            runs += [run(hopeful=False, stretch=stretch) for stretch in stretches]
            missed = [each.missed[subject] for each in runs]
            unknown = likely.called[subject] * (missed[1] - missed[0])
            if self.evidence.tally.count(Metric.CANCELLED):
                unknown = max(unknown, likely.failed - hoped.failed)
            in_queue = called * (max(missed) - min(missed)) if stretches else 0
            moves = self._moves(subject, deadlines_ms[subject])
            slack = in_shares(moves, min(missed), max(missed), noise / called)
            faults = [_without(each.missed[subject], each.overtaken[subject]) for each in runs]
            breaker = self._breakers.forecast(faults[1], _widened(min(faults), max(faults), noise / called, slack))
            slack = slack * called
            if breaker.most >= 0.001:
                least, usual, most = ({subject: share} for share in (breaker.least, breaker.share, breaker.most))
                hoped, likely = run(hopeful=True, open_shares=usual), run(hopeful=False, open_shares=usual)
                runs = [run(hopeful=True, open_shares=least), likely, run(hopeful=False, open_shares=most)]
                runs += [run(hopeful=False, stretch=s, open_shares=each) for s in stretches for each in (least, most)]
        is_queued = in_queue > _MOST_IN_QUEUE
        is_known = unknown <= _MOST_UNKNOWN and not is_queued
        fallback, failed = self._shares(runs, subject, noise, slack, is_known)
        p95 = self._p95(hoped, runs, moves, self._drifted_p95_ms(likely, deadlines_ms, slack.up))
        forecast = Forecast(
            fallback_share=Estimate() if self.evidence.chain.primary is None else fallback,
            failed_share=failed,
            total_ms_p95=replace(p95, estimate=None) if is_queued else p95,
            scores=self._scores.of(runs, math.hypot(math.sqrt(2) * noise, max(slack.down, slack.up)), is_known),
        )
        extra = self._extra_calls(runs, subject)
        return Prediction(forecast, breaker.share, unknown, likely, tuple(runs), is_queued, breaker.is_assumed, extra)

    def _extra_calls(self, runs: Sequence[SimulationResult], subject: str | None) -> Estimate:
        values = [run.extra_calls for run in runs]
        if not any(config.hedge for config in self.evidence.config.values()):
            return _NONE
        hedge = self._subject.hedge
        moves = self._drift.of_misses(subject, hedge.after_ms) if subject and hedge else Leeway()
        noise = math.sqrt(2) * proportions.margin(min(values[1], 1), self.calls or self.evidence.tally.requests)
        slack = in_shares(moves, min(*values, 1), min(max(values), 1), noise)
        low, high = min(values) - math.hypot(noise, slack.down), max(values) + math.hypot(noise, slack.up)
        is_known = abs(values[1] - values[0]) <= _MOST_UNKNOWN_EXTRA
        return Estimate.rounded(values[1] if is_known else None, max(0, low), min(high, len(self.evidence.paths) - 1))

    @cached_property
    def _breakers(self) -> BreakerForecasts:
        return BreakerForecasts(self.evidence, self.subject or "", self._drift)

    def _moves(self, subject: str, deadline_ms: float) -> Leeway:
        moves = self._drift.of_misses(subject, deadline_ms)
        if (hedge := self._subject.hedge) and hedge.mode == "race" and hedge.after_ms < deadline_ms:
            moves |= self._drift.of_misses(subject, hedge.after_ms)
        is_longer = deadline_ms > min(self._ran_under_ms, default=math.inf)
        moves |= self._drift.of_late_calls(subject) if is_longer else Leeway()
        return moves * _QUEUE_SWINGS if self.queue else moves

    def _shares(
        self, runs: Sequence[SimulationResult], subject: str | None, noise: float, slack: Leeway, is_known: bool
    ) -> tuple[Estimate, Estimate]:
        """Those that fall back and that get no answer. `slack` is how far the subject's misses may move."""
        likely, outcomes = runs[1], [self.outcomes(run) for run in runs]
        failed, failed_noise = [each.failed for each in outcomes], self._failed_noise(likely)
        if subject is not None and self._faulted_with_request is not None:
            failed.append(max(0, failed[1] - likely.faulted + self._faulted_with_request))
        failing = in_shares(self._drift.of_failures(), min(failed), max(failed), failed_noise)
        missed = likely.called[subject] * likely.missed[subject] if subject else 0
        passed_on = slack * (min(1, likely.failed / missed) if missed >= 0.05 else 0)
        return (
            self._share([each.fell_back for each in outcomes], noise, slack + failing, is_known),
            self._share(failed, failed_noise, failing + passed_on, is_known),
        )

    @cached_property
    def _faulted_with_request(self) -> float | None:
        """Where paths share errors, those that end requests may all come with the request, whatever the deadline."""
        assert self.simulation is not None
        tally = self.evidence.tally
        faulted = sum(tally.count(Metric.FAILED, name=cause) for cause in ("error", "empty"))
        return faulted / tally.requests if any(each.inherits for each in self.simulation.paths.values()) else None

    def _noise(self, run: SimulationResult, subject: str | None) -> float:
        """How far the evidence may be off, as a share of all requests."""
        assert self.simulation is not None
        if subject is None:
            return self._failed_noise(run)
        calls, cut_off, witnesses = self.calls, self._subject.cut_off, self._subject.witnesses
        missed, noise = run.missed[subject], proportions.margin(run.missed[subject], calls)
        if witnesses and missed < cut_off / calls:
            noise = math.hypot(noise, cut_off / calls * proportions.margin(missed * calls / cut_off, witnesses))
        return math.hypot(noise * run.called[subject], self._failed_noise(run))

    def _failed_noise(self, run: SimulationResult) -> float:
        """The last path that takes any traffic decides how many requests fail."""
        assert self.simulation is not None
        for path, model in reversed(self.simulation.paths.items()):
            if run.called[path] and model.calls:
                own = run.called[path] * proportions.margin(run.missed[path], model.calls)
                return max(own, proportions.margin(run.faulted, self.evidence.tally.requests) if model.inherits else 0)
        return 0

    def _share(self, values: list[float], noise: float, slack: Leeway, is_known: bool) -> Estimate:
        requests = self.evidence.tally.requests
        low, high = min(values), max(values)
        low -= math.hypot(noise, slack.down, proportions.margin(low, requests))
        high += math.hypot(noise, slack.up, proportions.margin(high, requests))
        return Estimate(round(values[1], 5) if is_known else None, round(max(0, low), 5), round(min(1, high), 5))

    def _drifted_p95_ms(self, likely: SimulationResult, deadlines_ms: Mapping[str, float], more_cut: float) -> float:
        """Drift may bring slower calls than any that were seen, and enough of them that the p95 is a cut-off's wait."""
        assert self.simulation is not None
        if not more_cut or (cut := more_cut + 1 - likely.ended_within(min(deadlines_ms.values()))) <= 0.05:
            return 0
        all_cut = self.simulation.run(deadlines_ms, hopeful=False, blocked=self._forced_open, stretch=_ENDLESS)
        return all_cut.wait_ms(1 - 0.05 / cut)

    def _p95(
        self, hoped: SimulationResult, runs: Sequence[SimulationResult], moves: Leeway, least_high_ms: float
    ) -> Estimate:
        """Doubt about how many requests are slow is doubt about which quantile will be the 95th."""
        assert self.simulation is not None
        likely, requests = runs[1], self.evidence.tally.requests
        doubts = [proportions.margin(0.05, requests)]
        samples = [(likely.called[path], each.calls) for path, each in self.simulation.paths.items() if each.calls]
        if self._subject.witnesses and self.subject:
            samples.append((likely.called[self.subject] * self._subject.cut_off / self.calls, self._subject.witnesses))
        doubts += [share * proportions.margin(min(0.5, 0.05 / share), count) for share, count in samples if share]
        doubt = math.hypot(*doubts)
        for path in (path for path, share in likely.answered.items() if share >= 0.05):
            moves |= self._drift.of_pace(path)
        slack = in_shares(moves, 0.95, 0.95)
        low = min(run.wait_ms(0.95 - math.hypot(doubt, slack.down)) for run in runs) / GROWTH**0.5
        high = max(run.wait_ms(0.95 + math.hypot(doubt, slack.up)) for run in runs) * GROWTH**0.5
        estimate = likely.wait_ms(0.95)
        is_known = estimate <= 1.05 * hoped.wait_ms(0.95)
        return Estimate.rounded(estimate if is_known else None, low, max(high, least_high_ms))


def _without(missed: float, overtaken: float) -> float:
    """The share that a breaker sees miss. It does not count a call that lost a race."""
    return (missed - overtaken) / (1 - overtaken) if overtaken < 1 else 0


def _widened(low: float, high: float, noise: float, slack: Leeway) -> tuple[float, float]:
    return max(0, low - math.hypot(noise, slack.down)), min(1, high + math.hypot(noise, slack.up))
