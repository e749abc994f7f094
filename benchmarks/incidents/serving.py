"""Runs requests through a world, event by event, and writes each down as the SDK's chain does."""

import heapq
import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from itertools import count
from random import Random
from statistics import NormalDist
from zlib import crc32

from msgspec.structs import asdict, replace

from benchmarks.incidents.arrivals import Arrival, arrivals
from benchmarks.incidents.backends import Backend
from benchmarks.incidents.events import Effect, Intervention
from benchmarks.incidents.instances import SimulatedClock, SimulatedError, SimulatedInstance
from benchmarks.incidents.world import PathModel, Pod, StageModel, World, work_of
from breakerboard._policies.rate_limit import OverLimit
from breakerboard._protocol.records import Attempt, Record, StageTiming
from breakerboard._protocol.reports import Report

_normal = NormalDist().inv_cdf
_BACKGROUND_ERRORS = ("APIConnectionError", "InternalServerError 500", "APIStatusError 502")
_MASK = 2**64 - 1

# A cause and an error. A generator of them yields the times at which it goes on.
_Ending = tuple[str | None, str | None]


@dataclass(frozen=True, slots=True)
class Served:
    """A record, with what only the simulator knows of it."""

    record: Record
    ended: float
    labels: dict[str, str]
    # Whether or not it was scored. None without an answer.
    quality: float | None


@dataclass(slots=True)
class _Request:
    arrival: Arrival
    instance: SimulatedInstance
    labels: dict[str, str]
    effects: list[tuple[Effect, float]] = field(default_factory=list)
    prompt: float = 1
    answer: float = 1
    kept: set[str] = field(default_factory=set)

    def draw(self, purpose: str) -> float:
        """Uniform, and the same for this request and purpose whatever was drawn before. It is SplitMix64's mixer."""
        bits = (self.arrival.luck + crc32(purpose.encode()) * 0x9E3779B97F4A7C15) & _MASK
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & _MASK
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & _MASK
        return ((bits >> 12) + 0.5) / 2**52

    def acting_on(self, target: str, try_: str = "") -> list[tuple[Effect, float]]:
        """Each with its strength. An error that is ramping up hits a growing share, and each try anew."""
        return [
            (effect, strength)
            for number, (effect, strength) in enumerate(self.effects)
            if effect.target in (target, None)
            and self.draw(f"effect {number} {try_ if effect.error else ''}")
            < effect.share * (strength if effect.error or effect.empty or effect.skipped else 1)
        ]


@dataclass(slots=True)
class _Try:
    """An attempt under way."""

    path: PathModel
    started: float
    until: float
    cut_cause: str
    timings: list[StageTiming] = field(default_factory=list)
    retries: list[str] = field(default_factory=list)
    usage: dict[str, object] = field(default_factory=dict)


class Simulation:
    """One stretch of a world's time, which begins with closed breakers and normal queues."""

    def __init__(self, world: World, start: float, end: float, intervention: Intervention | None = None) -> None:
        self.world = world
        self.served: list[Served] = []
        self._start = start
        self._reports: list[tuple[float, str, Report]] = []
        self._clock = SimulatedClock(start)
        self._backends = {name: Backend(world, stage, start) for name, stage in world.stages.items()}
        self._instances: dict[str, SimulatedInstance] = {}
        self._edits = []
        self._done = Intervention()
        self._live: list[Pod] = []
        self._events: list[tuple[float, int, Iterator[float]]] = []
        self._order = count()

        self._schedule(start, self._follow_fleet(start))
        for edit in world.edits:
            self._schedule(max(edit.at, start), self._carry_out(Intervention(edit)))
        if intervention:
            self._schedule(world.now, self._carry_out(intervention))
        for arrival in arrivals(world, start, end):
            self._run_until(arrival.at)
            self._schedule(arrival.at, self._serve(arrival))
        self._run_until(end)

    def reporting(self) -> list[tuple[float, str, Report]]:
        """Each instance's first report and its last, in order, with their times and its name."""
        last = [(self._clock.at, pod.labels["instance"], self._instance(pod).report()) for pod in self._live]
        return sorted([*self._reports, *last], key=lambda each: each[0])

    def _schedule(self, at: float, process: Iterator[float]) -> None:
        heapq.heappush(self._events, (at, next(self._order), process))

    def _run_until(self, end: float) -> None:
        while self._events and self._events[0][0] <= end:
            self._clock.at, _, process = heapq.heappop(self._events)
            if (wakes := next(process, None)) is not None:
                self._schedule(wakes, process)
        self._clock.at = end

    def _instance(self, pod: Pod) -> SimulatedInstance:
        name = pod.labels["instance"]
        if name not in self._instances:
            self._instances[name] = instance = SimulatedInstance(self.world, pod, self._clock)
            instance.take(self._edits)
            self._reports.append((max(pod.start, self._start), name, instance.report()))
        return self._instances[name]

    def _follow_fleet(self, start: float) -> Iterator[float]:
        pods = self.world.pods
        moves = {when for pod in pods for when in (pod.start, pod.end) if start < when < math.inf}
        for at in (start, *sorted(moves)):
            if at > start:
                yield at
            for pod in self._live:
                if pod.end <= at:
                    leaving = replace(self._instance(pod).report(), leaving=True)
                    self._reports.append((at, pod.labels["instance"], leaving))
            self._live = [pod for pod in pods if pod.start <= at < pod.end]

    def _carry_out(self, intervention: Intervention) -> Iterator[float]:
        yield self._clock.at
        if intervention.edit:
            self._edits.append(intervention.edit)
            for instance in self._instances.values():
                instance.take(self._edits)
        else:
            self._done = intervention

    def _route(self, arrival: Arrival) -> _Request:
        pod = self._live[arrival.luck % len(self._live)]
        drained, rolled_back = self._done.drained, self._done.rolled_back
        if drained and drained.holds(pod.labels):
            pod = Random(arrival.luck).choice([each for each in self._live if not drained.holds(each.labels)] or [pod])
        request = _Request(arrival, self._instance(pod), pod.labels | arrival.labels)
        if rolled_back and rolled_back.holds(pod.labels):
            request.labels["release"] = self.world.release
        request.prompt, request.answer = arrival.prompt, arrival.answer
        for effect in self.world.effects:
            strength = effect.timing.strength(arrival.at)
            if strength and (effect.place is None or effect.place.holds(request.labels)):
                request.effects.append((effect, strength))
                if request.draw("length") < effect.share:
                    request.prompt *= effect.input_tokens**strength
                    request.answer *= effect.output_tokens**strength
        return request

    def _serve(self, arrival: Arrival) -> Iterator[float]:
        if not self._live:  # Nobody is there to write it down.
            return
        world, request = self.world, self._route(arrival)
        if any(each.never_sent and request.draw("sent") < each.share * strength for each, strength in request.effects):
            return
        instance, attempts = request.instance, []
        version, level = instance.settings.version, instance.shedder.level()
        instance.limiter.live_instances = len(self._live)
        tokens = request.prompt * world.input_tokens + request.answer * world.output_tokens
        reserved = instance.limiter.reserve(arrival.labels.get("tenant"), tokens)
        if isinstance(reserved, OverLimit):
            attempts.append(Attempt(world.primary.name, 0, "rate_limited", reserved.limit))
        elif level == "critical":
            attempts.append(Attempt(world.primary.name, 0, "shed"))
        else:
            budget_ends = arrival.at + (instance.budget_ms.value or math.inf) / 1000
            instance.shedder.in_flight.add(arrival.luck)
            for path in world.paths:
                is_shed = level == "high" and path is world.primary
                attempt = (
                    Attempt(path.name, 0, "shed") if is_shed else (yield from self._attempt(request, path, budget_ends))
                )
                attempts.append(attempt)
                if attempt.cause is None:
                    break
            instance.shedder.in_flight.discard(arrival.luck)
        self._write_down(request, attempts, {"config_version": version, "level": level} if world.has_sdk else {})

    def _write_down(self, request: _Request, attempts: list[Attempt], of_sdk: dict[str, object]) -> None:
        world, last, now, labels = self.world, attempts[-1], self._clock.at, dict(request.labels)
        quality, scores = None, {}
        if last.cause is None:
            quality = next(path.quality for path in world.paths if path.name == last.path) + request.arrival.quality
            quality += 0.008 * world.wander("quality", now, 1200)
            quality += sum(effect.quality * strength for effect, strength in request.acting_on(last.path))
            if world.score_rate and request.draw("scored") < request.instance.paths[last.path].score_rate.value:
                judged = quality + world.score_sigma * _normal(request.draw("score"))
                scores[world.score] = round(min(max(judged, 0), 1), 3)
        record = Record(
            **asdict(last),
            service=world.service,
            id=f"{round(world.time(now).timestamp() * 1000):011x}{request.arrival.luck:015x}",
            time=world.time(now),
            total_ms=_ms(now - request.arrival.at),
            earlier_attempts=tuple(attempts[:-1]),
            scores=scores,
            **{name: labels.pop(name) for name in ("instance", "host", "release")},
            labels=labels,
            **of_sdk,
        )
        self.served.append(Served(record, now, request.labels, quality))

    def _attempt(self, request: _Request, path: PathModel, budget_ends: float) -> Generator[float, None, Attempt]:
        instance, now = request.instance, self._clock.at
        live = instance.paths[path.name]
        if any(effect.skipped for effect, _ in request.acting_on(path.name)):
            return Attempt(path.name, 0, "skipped")
        if budget_ends <= now:
            return Attempt(path.name, 0, "budget")
        until = now + live.deadline_ms.value / 1000
        try_ = _Try(path, now, min(until, budget_ends), "budget" if budget_ends < until else "deadline")
        if not live.breaker.refusal(now) and (blocked := live.blocked_stage(now, request.kept)):
            return Attempt(path.name, 0, blocked[1], stages=(StageTiming(blocked[0], 0, cause=blocked[1]),))
        if isinstance(permit := live.breaker.admit(now, try_.until), str):
            return Attempt(path.name, 0, permit)
        if instance.running[path.name] >= self.world.max_threads:
            cause, error = "saturated", None
        else:
            instance.running[path.name] += 1
            cause, error = yield from self._with_retries(request, try_)
            instance.running[path.name] -= 1
        if self.world.has_sdk:
            live.breaker.record(permit, cause, self._clock.at)
        took_ms = _ms(self._clock.at - now)
        return Attempt(path.name, took_ms, cause, error, tuple(try_.timings), tuple(try_.retries), **try_.usage)

    def _with_retries(self, request: _Request, try_: _Try) -> Generator[float, None, _Ending]:
        instance, name, clock = request.instance, try_.path.name, self._clock
        live = instance.paths[name]

        def has_opened() -> bool:
            return (
                bool(live.blocked_stage(clock.at, request.kept))
                or (live.breaker.forced.value or live.breaker.state(clock.at)) == "open"
            )

        live.retries.budget.earn()
        while True:
            cause, error = yield from self._run_path(request, try_)
            if error is None:
                return cause, None
            retried = len(try_.retries)
            ceiling_s = instance.value("retry_base_s", name) * instance.value("retry_factor", name) ** retried
            asked_s = min(ceiling_s, instance.value("retry_cap_s", name)) * (1 + request.draw(f"wait {retried}")) / 2
            wait_s = live.retries.wait_s(SimulatedError(error, asked_s), retried, try_.until - clock.at)
            if wait_s is None or has_opened():
                return cause, error
            yield clock.at + wait_s
            if has_opened():
                return cause, error
            try_.retries.append(error)

    def _run_path(self, request: _Request, try_: _Try) -> Generator[float, None, _Ending]:
        path, clock = try_.path, self._clock
        acting = request.acting_on(path.name, f"{path.name} {len(try_.retries)}")
        own_ms = 2 + sum(effect.added_ms * strength for effect, strength in acting if effect.target)
        yield min(clock.at + own_ms / 1000, try_.until)
        if clock.at >= try_.until:
            return try_.cut_cause, None
        if error := next((effect.error for effect, _ in acting if effect.error and effect.target), None):
            return "error", error
        for stage in path.stages:
            cause, error = yield from self._call(request, try_, stage)
            if cause:
                return cause, error
        is_empty = request.draw(f"empty {path.name}") < path.empty_share or any(each.empty for each, _ in acting)
        return "empty" if is_empty else None, None

    def _call(self, request: _Request, try_: _Try, stage: StageModel) -> Generator[float, None, _Ending]:
        world, now, live = self.world, self._clock.at, request.instance.stages[stage.name]
        start_ms = _ms(now - try_.started)
        if stage.name in request.kept:
            try_.timings.append(StageTiming(stage.name, 0, start_ms, reused=True))
            return None, None
        if isinstance(permit := live.breaker.admit(now, try_.until), str):
            try_.timings.append(StageTiming(stage.name, 0, start_ms, permit))
            return permit, None
        key = f"{stage.name} {try_.path.name} {len(try_.retries)}"
        acting = request.acting_on(stage.name, key)
        took_ms, error = self._answer_of(request, stage, key, acting)
        own_until = now + (live.deadline_ms.value or math.inf) / 1000
        ends, cause, counts = now + took_ms / 1000, "error" if error else None, True
        if ends > min(own_until, try_.until):
            ends, error, counts = min(own_until, try_.until), None, own_until <= try_.until
            cause = "deadline" if counts else try_.cut_cause
        yield ends
        if world.has_sdk:
            live.breaker.record(permit, cause if counts else "skipped", ends)
        try_.timings.append(StageTiming(stage.name, _ms(ends - now), start_ms, cause, error))
        if cause:
            return cause, error
        if stage.model:
            try_.usage = {
                "model": stage.model,
                "input_tokens": round(request.prompt * world.input_tokens),
                "output_tokens": round(request.answer * world.output_tokens),
            }
        if any(effect.empty for effect, _ in acting):  # The path gives up. The SDK sees no fault in the stage.
            return "empty", None
        if not stage.model:  # Another path would send another prompt.
            request.kept.add(stage.name)
        return None, None

    def _answer_of(
        self, request: _Request, stage: StageModel, key: str, acting: list[tuple[Effect, float]]
    ) -> tuple[float, str | None]:
        """How long the call would take if it were left to, and its error."""
        backend, now = self._backends[stage.name], self._clock.at
        spread = math.exp(stage.sigma * _normal(request.draw(f"latency {key}")))
        refused_ms = min(stage.median_ms / 3, 60) * spread
        quota_left = math.prod(effect.quota**strength for effect, strength in acting)
        if not backend.admits(now, 0.8 * request.prompt + 0.2 * request.answer, quota_left):
            return refused_ms, "RateLimitError 429"
        if error := next((effect.error for effect, _ in acting if effect.error), None):
            return refused_ms, error
        if request.draw(f"error {key}") < stage.error_share:
            return refused_ms, _BACKGROUND_ERRORS[request.arrival.luck % 1009 % len(_BACKGROUND_ERRORS)]
        work = work_of(stage, request.prompt, request.answer)
        took_ms = stage.median_ms * work * spread * request.arrival.slowness * request.instance.pod.slowness
        took_ms *= backend.slowdown(now, work, math.prod(effect.capacity**strength for effect, strength in acting))
        for effect, strength in acting:
            took_ms = took_ms * (1 + (effect.slowdown - 1) * strength) + effect.added_ms * strength * spread
        return took_ms, None


def _ms(seconds: float) -> float:
    return round(seconds * 1000, 1)
