"""A service's config, as the fold of its changes."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from breakerboard._protocol.tunables import SettingKey
from model.changes.change import AUTOPILOT, Change

# A "covered" change is in force again once a later, timed one expires. An "extended" one lasts on in a later one.
# An entry that is "done" holds nothing in force: it stopped a trial, or is a suggestion.
ChangeStatus = Literal["active", "covered", "extended", "expired", "undone", "replaced", "promoted", "done"]


class ConfigState:
    """Each setting has a stack of changes, newest first. Its value is that of the first that has not expired.

    Apart from the stacks, a service has at most one trial, and each path its autopilot.
    """

    def __init__(self, log: Sequence[Change]) -> None:
        """`log` is the service's whole log, oldest first."""
        self.log = list(log)
        self._stacks: dict[SettingKey, tuple[Change, ...]] = {}
        self._before: dict[int, tuple[Change, ...]] = {}
        # The undo that last set each stack, until a change replaces the stack as a whole.
        self._undos: dict[SettingKey, int] = {}
        self._undone: set[int] = set()
        self._trial: Change | None = None
        # By the version that began each trial, the entry that ended it before its time.
        self._trial_ends: dict[int, Change] = {}
        # By path, the newest entry that set it.
        self.autopilots: dict[str, Change] = {}
        for change in self.log:
            if change.autopilot:
                self.autopilots[change.target] = change
            if change.is_for_all:
                self._apply(change)
            if self._trial or change.share:
                self._apply_to_trial(change)

    def _apply_to_trial(self, change: Change) -> None:
        if running := self.trial(change.time):
            is_same = (change.name, change.target) == (running.name, running.target)
            is_wider = change.is_trial and change.extends is not None
            # Autopilot yields to whatever a person does.
            yields = running.by_autopilot and not change.by_autopilot
            if (is_same or yields) and not is_wider:
                self._trial_ends[self.origin(running).version], self._trial = change, None
        if change.is_trial:
            self._trial = change
            self._before[change.version] = self._stacks.get((change.name, change.target), ())

    def _apply(self, change: Change) -> None:
        key = change.name, change.target
        stack = self._before[change.version] = self._stacks.get(key, ())
        if change.undoes is not None:
            self._undos[key] = change.version
            self._stacks[key] = self._before[change.undoes]
            self._undone.add(change.undoes)
            self._undone -= {restored.version for restored in self._stacks[key]}
        elif change.name == "forced" or change.expires_at is None:
            self._stacks[key] = (change,)
            self._undos.pop(key, None)
        else:
            self._stacks[key] = (change, *(older for older in stack if not older.has_expired(change.time)))

    @property
    def version(self) -> int:
        return self.log[-1].version if self.log else 0

    @property
    def fingerprint(self) -> str:
        return self.fingerprint_at(self.version) or ""

    def fingerprint_at(self, version: int) -> str | None:
        change = self.change(version)
        return change.fingerprint if change else "0" if version == 0 else None

    def change(self, version: int) -> Change | None:
        return self.log[version - 1] if 1 <= version <= len(self.log) else None

    def made_under(self, idempotency_key: str | None) -> Change | None:
        made = (change for change in self.log if change.idempotency_key == idempotency_key)
        return None if idempotency_key is None else next(made, None)

    def stacks(self, now: datetime) -> dict[SettingKey, list[Change]]:
        """For each changed setting, the change in force and those that follow as it expires."""
        unexpired = {key: [c for c in stack if not c.has_expired(now)] for key, stack in self._stacks.items()}
        return {key: stack for key, stack in unexpired.items() if any(change.value is not None for change in stack)}

    def in_force(self, name: str, target: str, now: datetime) -> Change | None:
        return next((change for change in self._stacks.get((name, target), ()) if not change.has_expired(now)), None)

    def value(self, name: str, target: str, now: datetime) -> float | str | None:
        """None where the app's code decides."""
        change = self.in_force(name, target, now)
        return change.value if change else None

    def overrides(self, now: datetime) -> list[Change]:
        return [stack[0] for (name, _), stack in self.stacks(now).items() if name == "forced"]

    def trial(self, now: datetime) -> Change | None:
        """The newest step of the one that is running."""
        return None if self._trial is None or self._trial.has_expired(now) else self._trial

    def steps_of(self, trial: Change) -> list[Change]:
        """All steps of the trial that this is one of, oldest first."""
        first = self.origin(trial)
        return [first, *(each for each in self.log[first.version :] if each.extends == first.version)]

    def end_of(self, trial: Change) -> datetime:
        """When this step of a trial ended, or will."""
        assert trial.expires_at is not None
        wider = [each for each in self.steps_of(trial) if each.version > trial.version]
        ender = wider[0] if wider else self._trial_ends.get(self.origin(trial).version)
        return ender.time if ender else trial.expires_at

    def _status_of_trial(self, trial: Change, now: datetime) -> ChangeStatus:
        first = self.origin(trial)
        if ender := self._trial_ends.get(first.version):
            is_stop = ender.share is not None and ender.undoes is not None
            return "promoted" if ender.promotes else "undone" if is_stop else "replaced"
        running = self.trial(now)
        if running is None or self.origin(running).version != first.version:
            return "expired"
        return "active" if running.version == trial.version else "extended"

    def status_of(self, change: Change, now: datetime) -> ChangeStatus:
        """Only an active or extended change can be undone."""
        if change.is_trial:
            return self._status_of_trial(change, now)
        if change.name == AUTOPILOT and change.autopilot:
            return "active" if self.autopilots[change.target].version == change.version else "replaced"
        if not change.is_for_all:
            return "done"
        key = change.name, change.target
        if change.version in self._undone:
            return "undone"
        in_force = self.in_force(*key, now)
        if in_force and in_force.extends is not None and in_force.version > change.version >= in_force.extends:
            return "extended" if in_force.extends in (change.version, change.extends) else "replaced"
        is_stacked = change in self._stacks[key] if change.undoes is None else self._undos.get(key) == change.version
        if change.has_expired(now) and (is_stacked or change.undoes is None):
            return "expired"
        if not is_stacked:
            return "replaced"
        return "covered" if in_force and in_force.version > change.version else "active"

    def covered_until(self, change: Change, now: datetime) -> datetime | None:
        """When the later changes that cover this one will all have expired."""
        later = (each for each in self._stacks[change.name, change.target] if each.version > change.version)
        return max((each.expires_at for each in later if each.expires_at and each.expires_at > now), default=None)

    def origin(self, change: Change) -> Change:
        """The change itself or, for an extension, the override or trial that it extends."""
        return change if change.extends is None else self.log[change.extends - 1]

    def restored_by_undo(self, version: int, now: datetime) -> Change | None:
        """The change that would be in force again."""
        return next((change for change in self._before.get(version, ()) if not change.has_expired(now)), None)

    def at(self, instant: datetime) -> ConfigState:
        """The state that had been reached by then."""
        return ConfigState([change for change in self.log if change.time <= instant])
