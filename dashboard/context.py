"""What the server hands the dashboard."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from collectors.config import SourceSettings
from controlplane.auth import Authenticator
from controlplane.plane import ControlPlane


@dataclass(frozen=True, slots=True)
class DemoIncident:
    key: str
    title: str
    description: str
    active: bool


class DemoControls(Protocol):
    """Starts and stops the demo's simulated incidents. Safe to call from any thread."""

    @property
    def service(self) -> str: ...

    def incidents(self) -> Sequence[DemoIncident]: ...

    def set_incident(self, key: str, active: bool) -> None: ...


@dataclass(frozen=True, slots=True)
class Context:
    plane: ControlPlane
    authenticator: Authenticator
    settings_in_force: Callable[[], SourceSettings]
    # Where people and apps reach this server, with no slash at the end.
    url: str
    demo: DemoControls | None = None

    @property
    def sources(self) -> SourceSettings:
        return self.settings_in_force()
