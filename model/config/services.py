"""What the config file may say about a service, `[services.NAME]`, and about notifications, `[[notify]]`."""

from datetime import timedelta
from typing import Any, Literal

from pydantic import Field, field_validator

from model.alerts import AlertRule
from model.config.fields import Duration, LabelPair, Section, Share
from model.config.notify import HeartbeatSettings, NotifySettings
from model.config.prices import Price
from model.labels import FREE

# The section that holds for every service, as far as the service's own says nothing else.
EVERY_SERVICE = "*"
# For one service. Each costs about as much at every look as the service itself.
MOST_NARROWED = 20


class ScoreSettings(Section):
    lower_is_better: bool = False
    # The worst mean that is acceptable.
    floor: float | None = None
    # For the alert on a path that is known to do worse. The objective still goes by `floor`.
    path_floors: dict[str, float] = {}
    # The smallest fall from a path's baseline that is worth an alert. By default 3% of the score's size.
    min_drop: float | None = Field(default=None, gt=0)
    # How long after its request a score may still come.
    late_by: Duration = timedelta(minutes=15)

    def floor_of(self, path: str) -> float | None:
        return self.path_floors.get(path, self.floor)


class ObjectiveSettings(Section):
    """Each target is the share of requests that must be good, over `period`."""

    answered: Share = 0.99
    on_primary: Share = 0.9
    # Answered within `wait_ms`, which is the service's budget unless it is set here. With neither it does not apply.
    in_time: Share = 0.95
    wait_ms: float | None = Field(default=None, gt=0)
    # Answered by a path whose mean scores keep their floors. It applies once a score has a floor.
    above_floor: Share = 0.9
    period: Duration = timedelta(days=30)

    @field_validator("period")
    @classmethod
    def _within_reason(cls, period: timedelta) -> timedelta:
        if not timedelta(days=1) <= period <= timedelta(days=92):
            raise ValueError("must be from 1d to 92d")
        return period


class AlertSettings(Section):
    off: frozenset[AlertRule] = frozenset()
    # No share is judged on fewer requests than this, nor found too high on fewer bad ones than `min_bad`.
    min_requests: int = Field(default=20, ge=1)
    min_bad: int = Field(default=5, ge=1)
    # The share of requests that the primary may leave to the fallbacks, or unanswered.
    fallback_share: Share = 0.2
    # Whether a share must also be further from what is usual for the service than its own swings explain.
    allow_for_swings: bool = True
    silent_after: Duration = timedelta(minutes=5)
    override_left_after: Duration = timedelta(hours=4)
    # An hour's spending has risen once it is this many times the usual, and this many US dollars above it.
    spending_rise: float = Field(default=2, gt=1)
    spending_min_usd: float = Field(default=1, gt=0)

    @field_validator("silent_after")
    @classmethod
    def _within_reason(cls, silent_after: timedelta) -> timedelta:
        if not timedelta(seconds=30) <= silent_after <= timedelta(hours=12):
            raise ValueError("must be from 30s to 12h")
        return silent_after


class NarrowedSettings(Section):
    """Objectives and alerts for the requests with one value of a label. What it leaves out is as for the service."""

    where: LabelPair
    objectives: ObjectiveSettings = ObjectiveSettings()
    alerts: AlertSettings = AlertSettings()

    @field_validator("alerts")
    @classmethod
    def _about_traffic(cls, alerts: AlertSettings) -> AlertSettings:
        if unused := alerts.model_fields_set & {"silent_after", "override_left_after"}:
            raise ValueError(f"{min(unused)} holds for the whole service, and cannot be narrowed")
        return alerts


class ServiceSettings(Section):
    # Only for senders that declare no chain.
    primary_path: str | None = None
    traffic_from: Literal["records", "otlp", "prometheus"] | None = None
    trace_url: str | None = Field(default=None, pattern=r"^https?://.*\{trace_id\}")
    scores: dict[str, ScoreSettings] = {}
    # The labels that say what is asked. A mean score that moves only with the mix of their values has not dropped.
    question_labels: tuple[str, ...] = Field(default=("tenant", "route"), max_length=8)
    narrowed: list[NarrowedSettings] = Field(default=[], max_length=MOST_NARROWED)
    objectives: ObjectiveSettings = ObjectiveSettings()
    alerts: AlertSettings = AlertSettings()
    # By model. The server adds those of the file's own `[prices]`.
    prices: dict[str, Price] = {}

    @field_validator("narrowed")
    @classmethod
    def _each_once(cls, narrowed: list[NarrowedSettings]) -> list[NarrowedSettings]:
        if len({each.where for each in narrowed}) < len(narrowed):
            raise ValueError("two of these have the same where; join them into one")
        return narrowed

    @field_validator("question_labels")
    @classmethod
    def _about_questions(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        # Those that begin so are the SDK's own, such as the arm of a trial.
        if unfit := [name for name in names if name in FREE or name.startswith("bb_")]:
            raise ValueError(f"{min(unfit)} says how a request is served, not what it asks; leave it out")
        return names

    def narrowed_by(self, part: NarrowedSettings) -> "ServiceSettings":
        sections = {}
        for name in ("objectives", "alerts"):
            own = getattr(part, name)
            sections[name] = getattr(self, name).model_copy(
                update={key: getattr(own, key) for key in own.model_fields_set}
            )
        return self.model_copy(update={**sections, "narrowed": []})

    def score(self, name: str) -> ScoreSettings:
        return self.scores.get(name, _PLAIN_SCORE)


_PLAIN_SCORE = ScoreSettings()


class AlertingSettings(Section):
    """Its fields are top-level keys of the config file."""

    services: dict[str, ServiceSettings] = {}
    notify: list[NotifySettings] = []
    heartbeat: HeartbeatSettings | None = None

    @field_validator("services", mode="before")
    @classmethod
    def _inherit(cls, services: Any) -> Any:
        if not isinstance(services, dict) or EVERY_SERVICE not in services:
            return services
        return {name: _laid_over(services[EVERY_SERVICE], own) for name, own in services.items()}


def _laid_over(shared: Any, own: Any) -> Any:
    if isinstance(shared, dict) and isinstance(own, dict):
        return shared | {key: _laid_over(shared.get(key), value) for key, value in own.items()}
    if _is_narrowed(shared) and _is_narrowed(own):
        by_where, wheres = {each["where"]: each for each in shared}, {each["where"] for each in own}
        inherited = [each for each in shared if each["where"] not in wheres]
        return [*(_laid_over(by_where.get(each["where"]), each) for each in own), *inherited]
    return own


def _is_narrowed(tables: Any) -> bool:
    """An empty list is not, so that `narrowed = []` takes a service out of what holds for every one."""
    is_list = isinstance(tables, list) and bool(tables)
    return is_list and all(isinstance(each, dict) and isinstance(each.get("where"), str) for each in tables)
