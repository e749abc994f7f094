"""The parts of one running server, which routes and jobs are handed."""

from __future__ import annotations

from dataclasses import dataclass

from collectors.intake import Intake
from controlplane.auth import Authenticator
from controlplane.changes.long_poll import LongPolls
from controlplane.plane import ControlPlane
from server.config_file import Settings
from store.engine.database import Store


@dataclass
class Runtime:
    settings: Settings
    # Where people reach the dashboard, with no slash at the end.
    url: str
    # Where this machine reaches the server, whatever `public_url` says.
    local_url: str
    store: Store
    plane: ControlPlane
    authenticator: Authenticator
    intake: Intake
    long_polls: LongPolls
    is_leader: bool = False

    @classmethod
    def open(cls, db: str, settings: Settings, local_url: str) -> Runtime:
        store = Store(db, settings.retention.resolved())
        plane = ControlPlane(store, settings.services)
        authenticator = Authenticator(store, has_oidc=settings.oidc is not None)
        authenticator.refresh()
        url = (settings.public_url or local_url).rstrip("/")
        return cls(settings, url, local_url, store, plane, authenticator, Intake(store), LongPolls(plane))

    def close(self) -> None:
        self.intake.close()
        self.store.close()
