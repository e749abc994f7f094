"""What `[[prometheus]]` and `[[scrape]]` share in the config file: which metrics to read, and what they mean."""

from __future__ import annotations

from dataclasses import replace
from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from collectors.polling.endpoints import ConfigName, Endpoint, OneUrl, Replicas
from collectors.prometheus.metric_mapping import (
    ANSWERED,
    CallResult,
    CountRule,
    LatencyRule,
    MetricRules,
    ScoreRule,
    StateRule,
)
from collectors.prometheus.presets import PRESETS
from collectors.prometheus.promql import NAME, Labels, Query, matchers
from model.config.fields import Duration, Section
from model.reports import BreakerPosition
from model.rollups.tally import Metric

_UNITS_MS = {"s": 1000, "ms": 1}
_SUFFIXES = {"_seconds_bucket": "s", "_milliseconds_bucket": "ms", "_ms_bucket": "ms"}
_STATES: dict[str, BreakerPosition] = {
    "closed": ("closed", None),
    "open": ("open", None),
    "half_open": ("half_open", None),
    "forced_open": ("unknown", "open"),
    "forced_closed": ("unknown", "closed"),
}
StateWord = Literal["closed", "open", "half_open", "forced_open", "forced_closed"]


def _query(text: str) -> str:
    Query.of(text)
    return text


def _countable(text: str) -> str:
    Query.of(text).check_countable()
    return text


def _metric(text: str) -> str:
    if Query.of(text).expression:
        raise ValueError("must be the name of a summary or histogram, optionally with label matchers")
    return text


_Countable = Annotated[str, AfterValidator(_countable)]
_LabelValues = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class ScoreQuery(Section):
    metric: Annotated[str, AfterValidator(_metric)]
    low: float = 0
    high: float = 1

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if not -1e15 <= self.low < self.high <= 1e15:
            raise ValueError("low must be below high")
        return self


class Queries(Section):
    answered: _Countable | None = None
    failed: _Countable | None = None
    missed: _Countable | None = None
    cause_label: str = "cause"
    latency: _Countable | None = None
    latency_unit: Literal["s", "ms"] | None = None
    breaker_state: Annotated[str, AfterValidator(_query)] | None = None
    # What the gauge's values mean, unless it has a `state` label.
    states: dict[StateWord, float] = {"closed": 0, "open": 1, "half_open": 2}
    scores: dict[
        ConfigName,
        Annotated[ScoreQuery, BeforeValidator(lambda each: {"metric": each} if isinstance(each, str) else each)],
    ] = {}

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.failed or self.missed or self.latency) and not self.answered:
            raise ValueError("failed, missed and latency can only be used with answered, the counter of answers")
        if self.latency and not self._unit():
            raise ValueError('the name of the latency histogram does not say its unit; set latency_unit to "s" or "ms"')
        return self

    def _unit(self) -> str | None:
        text = str(Query.of(self.latency or "none").with_suffix("_bucket"))
        return self.latency_unit or next((unit for suffix, unit in _SUFFIXES.items() if suffix in text), None)

    def laid_over(self, rules: MetricRules) -> MetricRules:
        """The user's counters replace a preset's, and so does their breaker state. Scores are added."""
        if self.answered:
            counts = [CountRule(Query.of(self.answered), lambda _: ANSWERED)]
            if self.failed:
                counts.append(CountRule(Query.of(self.failed), lambda labels: self._outcome(Metric.FAILED, labels)))
            if self.missed:
                counts.append(CountRule(Query.of(self.missed), lambda labels: self._outcome(Metric.MISS, labels)))
            rules = replace(rules, counts=tuple(counts), counts_requests=True, latency=())
        if self.latency:
            latency = LatencyRule(Query.of(self.latency).with_suffix("_bucket"), _UNITS_MS[self._unit() or "s"])
            rules = replace(rules, latency=(latency,))
        if self.breaker_state:
            states = (StateRule(Query.of(self.breaker_state), self._position),)
            rules = replace(rules, states=states, counts=tuple(replace(each, trip=None) for each in rules.counts))
        scores = (ScoreRule(name, Query.of(score.metric), score.low, score.high) for name, score in self.scores.items())
        return replace(rules, scores=tuple(scores))

    def _outcome(self, metric: Metric, labels: Labels) -> CallResult:
        return CallResult(metric, labels.get(self.cause_label) or "error")

    def _position(self, labels: Labels, value: float) -> BreakerPosition | None:
        if position := _STATES.get(labels.get("state", "").lower().replace("-", "_")):
            return position if value == 1 else None
        return next((_STATES[word] for word, code in self.states.items() if code == value), ("unknown", None))


class MetricsSource(Endpoint):
    interval_s: float = Field(default=15, gt=0, le=1800)
    preset: str | None = None
    selector: str = ""
    queries: Queries = Queries()
    path_label: str | None = None
    # For each path, the values of the path label that stand for it. Other values are paths of their own name.
    paths: dict[ConfigName, _LabelValues] = {}
    counts: Literal["requests", "attempts"] | None = None

    @field_validator("preset")
    @classmethod
    def _is_known(cls, preset: str) -> str:
        if preset.lower() not in PRESETS:
            raise ValueError(f"must be one of {', '.join(PRESETS)}")
        return preset.lower()

    @field_validator("selector")
    @classmethod
    def _is_a_selector(cls, selector: str) -> str:
        if any(each.label == NAME and each.operator == "=" for each in matchers(selector)):
            raise ValueError("""takes only labels, like '{job="gateway"}'. A metric's name belongs in queries""")
        return selector

    @model_validator(mode="after")
    def _reads_something(self) -> Self:
        rules = self.rules
        if not (rules.counts or rules.states or rules.scores):
            raise ValueError(f"give a preset ({', '.join(PRESETS)}) or queries of your own")
        values = [value for each in self.paths.values() for value in each]
        if len(set(values)) < len(values):
            raise ValueError("paths maps the same label value to two paths")
        return self

    @property
    def rules(self) -> MetricRules:
        rules = self.queries.laid_over(
            PRESETS[self.preset] if self.preset else MetricRules("Own metrics", "path", True)
        )
        if self.path_label:
            latency = tuple(replace(each, path_label=None) for each in rules.latency)
            rules = replace(rules, path_label=self.path_label, latency=latency)
        if self.counts == "requests" and not rules.counts_requests:
            rules = replace(rules, counts_requests=True, misses_fail=True)
        return replace(rules, counts_requests=False) if self.counts == "attempts" else rules

    @property
    def default_name(self) -> str:
        return f"{self.preset or 'own'} metrics"


class PrometheusSource(MetricsSource, OneUrl):
    kind = "prometheus"

    timeout_s: float = Field(default=30, gt=0, le=600)
    # How far back to read on the first connection, and after an outage.
    backfill: Duration = timedelta(hours=24)

    @field_validator("backfill")
    @classmethod
    def _within_reach(cls, backfill: timedelta) -> timedelta:
        if backfill > timedelta(days=90):
            raise ValueError("can be 90d at most")
        return backfill


class ScrapeSource(MetricsSource, Replicas):
    kind = "scrape"

    timeout_s: float = Field(default=10, gt=0, le=600)

    @model_validator(mode="after")
    def _needs_no_prometheus(self) -> Self:
        own = self.queries
        texts = own.answered, own.failed, own.missed, own.latency, own.breaker_state
        if any(text and Query.of(text).expression for text in texts):
            raise ValueError("PromQL needs a Prometheus; here, give metric names, optionally with label matchers")
        return self
