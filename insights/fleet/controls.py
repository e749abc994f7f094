"""What can be changed in a service, given what runs it. An SDK instance takes anything; a target, what it offers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from model.reports import BreakerCapability, ReceivedReport

OverrideChoice = Literal["open", "closed", "auto"]

OVERRIDE_CHOICES: tuple[OverrideChoice, ...] = ("open", "closed", "auto")
NEEDS_SERVER = "{} cannot end an override by itself: it expires on time only while a Breakerboard server is running"


@dataclass(frozen=True, slots=True)
class BreakerControl:
    # The buttons to show. Empty if nothing that runs the service can force this breaker.
    positions: tuple[OverrideChoice, ...] = OVERRIDE_CHOICES
    # What forcing it open does to callers. If set, that takes `force`.
    danger: str | None = None
    # Sentences to show beside the buttons.
    notes: tuple[str, ...] = ()


class Controls:
    def __init__(self, reporters: Sequence[ReceivedReport]) -> None:
        self.targets = [each for each in reporters if each.kind == "target"]
        self._instances = [each for each in reporters if each.kind == "instance"]

    @property
    def takes_settings(self) -> bool:
        """Whether deadlines and other settings can be changed. Not if only Envoy or Resilience4j runs the service."""
        return bool(self._instances) or not self.targets

    @property
    def offered(self) -> list[str]:
        """The breakers that targets have."""
        return list(dict.fromkeys(offer.breaker for target in self.targets for offer in target.poll.offers))

    def breaker(self, name: str) -> BreakerControl:
        offers = self._offers(name)
        if not offers:
            return BreakerControl(OVERRIDE_CHOICES if self.takes_settings else ())
        can = {position for _, offer in offers for position in (*offer.can, "auto")}
        notes = [offer.note for _, offer in offers if offer.note]
        notes += [NEEDS_SERVER.format(target.poll.system) for target, offer in offers if offer.can]
        return BreakerControl(
            tuple(position for position in OVERRIDE_CHOICES if position in can or self._in_code(name)),
            next((offer.danger for _, offer in offers if offer.danger), None),
            tuple(dict.fromkeys(notes)),
        )

    def concerns(self, reporter: ReceivedReport, name: str, target: str) -> bool:
        """Whether a change to this setting has to reach this instance or target."""
        offers = self._offers(target) if name == "forced" else []
        if reporter.kind != "target":
            return not offers or self._in_code(target)
        # A replica that lacks its siblings' breaker counts, and so does one that has not yet said what it has.
        is_sibling = any(other.poll.source == reporter.poll.source for other, _ in offers)
        return is_sibling or (name == "forced" and reporter.poll.succeeded_at is None)

    def _offers(self, name: str) -> list[tuple[ReceivedReport, BreakerCapability]]:
        return [(target, offer) for target in self.targets for offer in target.poll.offers if offer.breaker == name]

    def _in_code(self, name: str) -> bool:
        return any(breaker.name == name for each in self._instances for breaker in each.report.breakers)
