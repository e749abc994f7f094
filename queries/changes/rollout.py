"""Whether a change has landed: "applied on n of m", and who has not."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from model.changes.change import Change
from model.reports import ReceivedReport
from queries.service import ServiceView

RolloutStatus = Literal["applied", "pending", "refused", "unreachable"]


@dataclass(frozen=True, slots=True)
class InstanceRollout:
    instance: str
    host: str | None
    status: RolloutStatus
    why: str | None = None


@dataclass(frozen=True, slots=True)
class Rollout:
    applied: int
    total: int
    instances: list[InstanceRollout]


def rollout(view: ServiceView, change: Change) -> Rollout:
    concerned = [each for each in view.instances if view.controls.concerns(each, change.name, change.target)]
    instances = [_on(view, change, instance) for instance in concerned]
    return Rollout(sum(each.status == "applied" for each in instances), len(instances), instances)


def runs_version(view: ServiceView, instance: ReceivedReport, version: int) -> bool:
    """Whether it runs this version or a later one, and of this store, not of one that was replaced."""
    ours = view.state.fingerprint_at(instance.report.config_version)
    is_ours = ours is not None and instance.report.fingerprint in (None, "", ours)
    return is_ours and instance.report.config_version >= version


def _on(view: ServiceView, change: Change, instance: ReceivedReport) -> InstanceRollout:
    who = instance.name, instance.report.host
    if not instance.is_live(view.now):
        return InstanceRollout(*who, "unreachable")
    if not runs_version(view, instance, change.version):
        return InstanceRollout(*who, "pending")
    for refusal in instance.report.refused:
        if (refusal.name, refusal.target) == (change.name, change.target):
            return InstanceRollout(*who, "refused", refusal.why)
    return InstanceRollout(*who, "applied")
