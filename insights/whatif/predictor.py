"""What another deadline, or a breaker forced open, would do to the shares, the wait and the scores."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from insights.stats import means, proportions
from insights.stats.wander import Leeway
from insights.traffic.outcomes import Outcomes, classify
from insights.whatif import inputs
from insights.whatif.breaker_forecast import BreakerForecast, BreakerForecasts
from insights.whatif.drift import Drift, shifted
from insights.whatif.inputs import Evidence
from insights.whatif.queueing import QueueSign
from insights.whatif.simulation import PathModel, SimulationResult
from model.cached import cached_property
from model.changes.forecasts import Estimate, Forecast
from model.rollups.histogram import GROWTH
from model.rollups.tally import Metric, Stat

# With more of the traffic than this unaccounted for, there are bounds and no estimate.
_MOST_UNKNOWN = 0.005
_MOST_UNSCORED = 0.02
# The same for the share whose fate a queue decides.
_MOST_IN_QUEUE = 0.02
_NEARLY_ALL = 0.9
NOTHING_KNOWN = Forecast(Estimate(), Estimate(), Estimate(), {})


@dataclass(frozen=True, slots=True)
class Prediction:
    """The bounds are meant to hold 95 times in 100, over as many requests again, if the paths go on moving as they have."""

    forecast: Forecast
    # The shares below are of all requests, with every unknown taken at its worst.
    # Turned away by the path's own breaker, tripped by the deadline.
    breaker_open_share: float = 0
    # Cut off at an earlier deadline, with nothing to say whether they would meet this one.
    unknown_share: float = 0
    run: SimulationResult | None = None
    # That one, between the best and the worst case, and then those in which a queue follows the deadline.
    runs: tuple[SimulationResult, ...] = ()
    # Whether a queue leaves only bounds.
    is_queued: bool = False
    # Whether it matters that the breaker's window is not known.
    assumes_window: bool = False


class Predictor:
    """Built once from the evidence; each prediction then takes about a millisecond."""

    def __init__(self, evidence: Evidence, subject: str | None = None) -> None:
        """`subject` is the path whose deadline is in question."""
        self.evidence = evidence
        self.subject = subject
        self._drift = Drift(evidence.steps, evidence.steps_before)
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
        return self._predict({self.subject: deadline_ms}, self._forced_open, self.queue)

    def without(self, paths: Collection[str]) -> Prediction:
        """With these paths forced open, beside those that already are."""
        return self._predict({}, {*paths, *self._forced_open}, None) if self.simulation else Prediction(NOTHING_KNOWN)

    def outcomes(self, run: SimulationResult) -> Outcomes:
        return run.outcomes(self.evidence.chain.primary, self._seen)

    @cached_property
    def _seen(self) -> Outcomes:
        return classify(self.evidence.tally, self.evidence.chain.primary)

    @cached_property
    def present_ms(self) -> float | None:
        """The deadline that the subject's calls ran under. With none known, the latency of its slowest answer."""
        tally, path = self.evidence.tally, self.subject or ""
        slowest = tally.stat(Metric.ANSWERED, path).histogram.quantiles(1) or [None]
        config, cut_ms = self.evidence.of(path), tally.stat(Metric.MISS, path, "deadline").mean
        return config.deadline_ms or cut_ms or slowest[0]

    @cached_property
    def queue(self) -> QueueSign | None:
        """The sign of a queue, unless it is one that no deadline lengthens, since cut-off calls run on anyway."""
        sign, cut_off = self.evidence.queue, self._subject.cut_off
        runs_on = cut_off and self.evidence.tally.count(Metric.LATE, self.subject) >= _NEARLY_ALL * cut_off
        return None if sign and sign.moves_with == "load" and runs_on else sign

    def replayed(self, deadline_ms: float) -> Prediction:
        """As `at_deadline`, but as if no call waited for another. With a queue it is the best that can be hoped for."""
        return (
            self._predict({self.subject: deadline_ms}, self._forced_open, None)
            if self.subject and self.calls
            else Prediction(NOTHING_KNOWN)
        )

    def _predict(
        self, deadlines_ms: Mapping[str, float], blocked: Collection[str], queue: QueueSign | None
    ) -> Prediction:
        assert self.simulation is not None
        run = partial(self.simulation.run, deadlines_ms, blocked=blocked)
        subject = self.subject if deadlines_ms else None
        hoped, likely = run(hopeful=True), run(hopeful=False)
        runs, noise = [hoped, likely, likely], self._noise(likely, subject)
        moves, slack, unknown, in_queue, breaker = Leeway(), Leeway(), 0.0, 0.0, BreakerForecast()
        if subject is not None:
            called = max(likely.called[subject], 0.001)
            unknown = likely.called[subject] * (likely.missed[subject] - hoped.missed[subject])
            ways = [partial(run, hopeful=True), partial(run, hopeful=False)]
            if queue and self.present_ms:
                # The other extreme: the queue takes up all of the difference, and the same calls are cut off as now.
                ways.append(partial(run, hopeful=False, stretch=deadlines_ms[subject] / self.present_ms))
                runs.append(ways[-1]())
                in_queue = called * abs(runs[-1].missed[subject] - likely.missed[subject])
            moves = self._moves(subject, deadlines_ms[subject])
            missed = [each.missed[subject] for each in runs]
            slack = _in_shares(min(missed), max(missed), noise / called, moves)
            failing = (
                max(0, min(missed) - math.hypot(slack.down, noise / called)),
                min(1, max(missed) + math.hypot(slack.up, noise / called)),
            )
            breaker = self._breakers.forecast(likely.missed[subject], failing)
            slack = Leeway(slack.down * called, slack.up * called)
            if breaker.most >= 0.001:
                least, usual, most = ({subject: share} for share in (breaker.least, breaker.share, breaker.most))
                hoped, likely = ways[0](open_shares=usual), ways[1](open_shares=usual)
                runs = [ways[0](open_shares=least), likely, ways[1](open_shares=most)]
                runs += [way(open_shares=shares) for way in ways[2:] for shares in (least, most)]
        is_queued = in_queue > _MOST_IN_QUEUE
        is_known = unknown <= _MOST_UNKNOWN and not is_queued
        outcomes, failed_noise = [self.outcomes(each) for each in runs], self._failed_noise(likely)
        failed = [each.failed for each in outcomes]
        failing_more = _in_shares(min(failed), max(failed), failed_noise, self._drift.of_failures())
        fallback = self._share([each.fell_back for each in outcomes], noise, _joined(slack, failing_more), is_known)
        p95 = self._p95(hoped, runs, moves)
        shift = math.hypot(math.sqrt(2) * noise, max(slack.down, slack.up))
        forecast = Forecast(
            fallback_share=Estimate() if self.evidence.chain.primary is None else fallback,
            failed_share=self._share(
                failed, failed_noise, _joined(failing_more, self._passed_on(likely, subject, slack)), is_known
            ),
            total_ms_p95=replace(p95, estimate=None) if is_queued else p95,
            scores={name: self._blend(name, runs, shift, is_known) for name in self._scores},
        )
        return Prediction(forecast, breaker.share, unknown, likely, tuple(runs), is_queued, breaker.is_assumed)

    @cached_property
    def _breakers(self) -> BreakerForecasts:
        return BreakerForecasts(self.evidence, self.subject or "", self._drift)

    def _moves(self, subject: str, deadline_ms: float) -> Leeway:
        moves = self._drift.of_misses(subject, deadline_ms)
        is_longer = self.present_ms is not None and deadline_ms > self.present_ms
        return moves | self._drift.of_late_calls(subject) if is_longer else moves

    def _passed_on(self, run: SimulationResult, subject: str | None, slack: Leeway) -> Leeway:
        """What more or fewer of the subject's misses do to the share with no answer."""
        missed = run.called[subject] * run.missed[subject] if subject else 0
        lost = min(1, run.failed / missed) if missed >= 0.05 else 0
        return Leeway(slack.down * lost, slack.up * lost)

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
                return run.called[path] * proportions.margin(run.missed[path], model.calls)
        return 0

    def _share(self, values: list[float], noise: float, slack: Leeway, is_known: bool) -> Estimate:
        requests = self.evidence.tally.requests
        low, high = min(values), max(values)
        low -= math.hypot(noise, slack.down, proportions.margin(low, requests))
        high += math.hypot(noise, slack.up, proportions.margin(high, requests))
        return Estimate(round(values[1], 5) if is_known else None, round(max(0, low), 5), round(min(1, high), 5))

    def _p95(self, hoped: SimulationResult, runs: Sequence[SimulationResult], moves: Leeway) -> Estimate:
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
        slack = _in_shares(0.95, 0.95, 0, moves)
        low = min(run.wait_ms(0.95 - math.hypot(doubt, slack.down)) for run in runs) / GROWTH**0.5
        high = max(run.wait_ms(0.95 + math.hypot(doubt, slack.up)) for run in runs) * GROWTH**0.5
        estimate = likely.wait_ms(0.95)
        is_known = estimate <= 1.05 * hoped.wait_ms(0.95)
        return Estimate(_rounded(estimate) if is_known else None, _rounded(low), _rounded(high))

    @cached_property
    def _scores(self) -> dict[str, dict[str, Stat]]:
        """By name and path. Shadow calls, and then earlier traffic, stand in for a path with few scores."""
        evidence = self.evidence
        sources = [
            (tally, m) for tally in (evidence.tally, evidence.earlier) for m in (Metric.SCORE, Metric.SHADOW_SCORE)
        ]
        scores: dict[str, dict[str, Stat]] = {}
        for name in sorted({cell.name for tally, metric in sources[:2] for cell in tally.cells(metric)}):
            scores[name] = {}
            for path in evidence.paths:
                own, shadow, earlier, earlier_shadow = (tally.cells(metric, path, name) for tally, metric in sources)
                choices = [Stat.of(cells) for cells in (own, own + shadow, earlier + earlier_shadow)]
                enough = (stat for stat in choices if stat.count >= inputs.ENOUGH_CALLS)
                if (stat := next(enough, max(choices, key=lambda stat: stat.count))).count > 0:
                    scores[name][path] = stat
        return scores

    def _blend(self, name: str, runs: Sequence[SimulationResult], shift: float, is_known: bool) -> Estimate:
        """Like the summary's blend it leaves out paths with no score, so it is unknown if those gain traffic."""
        stats, tally = self._scores[name], self.evidence.tally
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
        return Estimate(_rounded(blends[1]) if is_known else None, _rounded(low), _rounded(high))


def _in_shares(low: float, high: float, noise: float, moves: Leeway) -> Leeway:
    """A leeway in probits, as what it takes from the lowest share and adds to the highest."""
    # A share that was seen to be none or all may only be near that, and then it can move.
    low, high = (min(max(share, noise / 2), 1 - noise / 2) for share in (low, high))
    return Leeway(max(0, low - shifted(low, -moves.down)), max(0, shifted(high, moves.up) - high))


def _joined(one: Leeway, other: Leeway) -> Leeway:
    return Leeway(math.hypot(one.down, other.down), math.hypot(one.up, other.up))


def _score_margin(stat: Stat, stats: Mapping[str, Stat]) -> float:
    if ends := means.interval(stat):
        return (ends[1] - ends[0]) / 2
    # A single score could lie anywhere among those of the other paths.
    seen = [end for each in stats.values() for end in (each.low, each.high) if end is not None]
    return max(seen, default=0) - min(seen, default=0)


def _rounded(value: float) -> float | None:
    return float(f"{value:.5g}") if math.isfinite(value) else None
