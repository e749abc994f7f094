"""One change to several services. This works out what to ask of each, and `submit` then makes all of it or none."""

from __future__ import annotations

import hashlib
import json
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field

from controlplane.changes import submit
from controlplane.changes.effects import NoSuchTarget, effect_of
from controlplane.changes.requests import ChangeRequest, GroupRequest, Undo, UndoGroup
from controlplane.plane import ControlPlane
from insights.cost.bill import Bill
from model import formats
from model.access import Identity
from model.changes.change import Change
from model.changes.descriptions import describe
from model.changes.forecasts import Forecast
from model.changes.patterns import has_wildcard, matching
from model.errors import Refused, UnknownService
from queries.changes.groups import groups
from queries.overview import environment_of
from queries.service import ServiceView, usable_paths


@dataclass(frozen=True, slots=True)
class GroupResult:
    group: str
    changes: list[Change]
    # The services that were left as they are, each with why.
    skipped: dict[str, str]
    # About the group as a whole. Each change has its own too.
    warnings: list[str]


@dataclass(frozen=True, slots=True)
class ServicePreview:
    """Each text but that of `bill` is a sentence with no full stop."""

    service: str
    # The config version that this was worked out from.
    version: int
    description: str
    # For a breaker: the first path that requests could take before and after. None where there is none.
    first_path_now: str | None
    first_path_then: str | None
    predicted: Forecast | None
    bill: Bill | None
    warnings: list[str]
    # Why it takes `force`.
    no_path_left: str | None
    # Why it cannot be made at all.
    refusal: str | None


@dataclass(frozen=True, slots=True)
class GroupPreview:
    services: list[ServicePreview]
    skipped: dict[str, str]
    warnings: list[str]


@dataclass(slots=True)
class _Plan:
    requests: dict[str, ChangeRequest] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    # A change that was made under the request's idempotency key.
    repeats: Change | None = None


def submit_group(plane: ControlPlane, who: Identity, request: GroupRequest) -> GroupResult:
    """Raises `Refused` or `UnknownService`, and has then changed nothing."""
    who.require("change")
    plan, group = _plan(plane, who, request), secrets.token_hex(6)
    digest = _digest(who, request) if request.idempotency_key else None
    changes = [plan.repeats] if plan.repeats else submit.submit_together(plane, who, plan.requests, group, digest)
    if (made_as := changes[0].group) is None:
        raise Refused("invalid", f"This idempotency_key was used for a change to {changes[0].service} alone")
    if changes[0].request_digest != digest:
        raise Refused(
            "invalid",
            f"Nothing was changed. This idempotency_key was used on {changes[0].service} for another change, "
            "for other services or by someone else. Use a new key",
        )
    if made_as != group:
        changes = groups(plane, who)[made_as]
    changed = {change.service for change in changes}
    skipped = {service: why for service, why in plan.skipped.items() if service not in changed}
    skipped |= dict.fromkeys(sorted(plan.requests.keys() - changed), "It was no part of the change that this repeats")
    return GroupResult(made_as, changes, skipped, [*plan.warnings, *_reach(request, changed)])


def preview_group(plane: ControlPlane, who: Identity, request: GroupRequest) -> GroupPreview:
    """What `submit_group` would do now. A service that would refuse it is listed with its reason."""
    plan, previews = _plan(plane, who, request), []
    for service, each in plan.requests.items():
        with plane.view(who, service) as view:
            previews.append(_preview(plane, view, who, each, predicts=len(plan.requests) <= submit.MOST_PREDICTED))
    plan.warnings += _reach(request, plan.requests)
    if len(plan.requests) > submit.MOST_PREDICTED:
        plan.warnings.append(
            f"With more than {submit.MOST_PREDICTED} services nothing is predicted, "
            "and no fallback is checked for readiness"
        )
    return GroupPreview(previews, plan.skipped, plan.warnings)


def _plan(plane: ControlPlane, who: Identity, request: GroupRequest) -> _Plan:
    plan, asked = _Plan(), dict[str, ChangeRequest]()
    if isinstance(request, UndoGroup):
        asked = _undos(plane, who, request)
        if who.services is not None:
            plan.warnings.append(
                f"This undoes the group only in the services that {who.name} has access to. In any others it stands"
            )
    else:
        services, plan.warnings = _matches(plane, who, request.services)
        asked = dict.fromkeys(services, request)
    for service, each in asked.items():
        with plane.view(who, service) as view:
            plan.repeats = plan.repeats or view.state.made_under(request.idempotency_key)
            if why := _left_alone(view, each):
                plan.skipped[service] = why
            else:
                expected = (request.expected_versions or {}).get(service)
                plan.requests[service] = each.model_copy(update={"expected_version": expected})
    if plan.repeats is None:
        _check(plan, request)
    return plan


def _reach(request: GroupRequest, services: Iterable[str]) -> list[str]:
    environments = sorted({environment_of(service) or "(none)" for service in services})
    if len(environments) < 2 or isinstance(request, UndoGroup):
        return []
    return [f"This reaches {len(environments)} environments: {formats.some(environments, 8)}"]


def _digest(who: Identity, request: GroupRequest) -> str:
    """It leaves out what a second try may put differently and still mean the same change."""
    asked = request.model_dump(exclude={"reason", "actor", "force", "expected_versions"})
    asked["services"] = sorted(set(asked.get("services", ())))
    # A breaker's lifetime is an hour if it is left out, and has no end if it is null.
    parts = [who.name, asked, "ttl_s" in request.model_fields_set]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def _check(plan: _Plan, request: GroupRequest) -> None:
    if not plan.requests:
        reasons = submit.by_service(plan.skipped)
        if isinstance(request, UndoGroup):
            raise Refused("superseded", f"Nothing in group {request.group} can be undone. {reasons}")
        raise Refused("not_found", f"No service that matches has that target. {reasons}")
    if request.expected_versions is not None and (new := sorted(plan.requests.keys() - request.expected_versions)):
        raise Refused("version_conflict", f"This would also change {formats.some(new)}. Preview it again")


def _matches(plane: ControlPlane, who: Identity, patterns: list[str]) -> tuple[list[str], list[str]]:
    """The services, and warnings. No answer depends on a service that the caller has no access to."""
    names = set(plane.service_names(who))
    found = {pattern: matching(pattern, names) for pattern in patterns}
    unmatched = [pattern for pattern, services in found.items() if not services]
    for name in unmatched:
        if not has_wildcard(name):
            who.require("read", name)
            raise UnknownService(name)
    among = "" if who.services is None else f" that {who.name} has access to"
    warnings = [f"No service{among} matches {formats.some([repr(each) for each in unmatched])}"] if unmatched else []
    if len(unmatched) == len(found):
        raise Refused("not_found", warnings[0])
    if among and not names.issuperset(patterns):
        warnings.append(f"A pattern matches only the services{among}")
    return sorted({service for services in found.values() for service in services}), warnings


def _undos(plane: ControlPlane, who: Identity, request: UndoGroup) -> dict[str, ChangeRequest]:
    if not (members := groups(plane, who).get(request.group)):
        raise Refused("not_found", f"There is no group {request.group!r}")
    common = request.model_dump(exclude={"group", "expected_versions"})
    return {change.service: Undo(version=change.version, **common) for change in members}


def _left_alone(view: ServiceView, request: ChangeRequest) -> str | None:
    try:
        effect_of(view, request)
    except NoSuchTarget as refusal:
        return refusal.message
    except Refused as refusal:
        if not isinstance(request, Undo):
            raise
        if view.state.status_of(view.change(request.version), view.now) == "covered":
            return (
                f"Version {request.version} is covered by a later change, and is in force again when that expires. "
                "Undo the later one, and then this group again"
            )
        return refusal.message
    return None


def _preview(
    plane: ControlPlane, view: ServiceView, who: Identity, request: ChangeRequest, *, predicts: bool
) -> ServicePreview:
    change, seen = submit.drafted(view, who, request, predicts=predicts)
    warnings, no_path_left, refusal = list(change.warnings), None, None
    try:
        try:
            warnings = list(submit.checked(plane, view, change, force=False).warnings)
        except Refused as unforced:
            warnings = list(submit.checked(plane, view, change, force=True).warnings)
            no_path_left = unforced.message.removesuffix(submit.USE_FORCE)
    except Refused as forced:
        refusal = forced.message
    forcing = ({}, {change.target: change.value}) if change.name == "forced" and change.is_for_all else ()
    now, then = [next(iter(usable_paths(view, each)), None) for each in forcing] or [None, None]
    warnings = [warning for warning in warnings if warning != no_path_left]
    return ServicePreview(
        view.name,
        view.state.version,
        describe(change),
        now,
        then,
        change.predicted,
        seen.bill,
        warnings,
        no_path_left,
        refusal,
    )
