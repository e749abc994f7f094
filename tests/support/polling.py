import asyncio
import tomllib
from datetime import timedelta

import msgspec

from controlplane.changes.requests import SetBreaker
from controlplane.changes.submit import submit
from controlplane.plane import ControlPlane
from controlplane.targets import change_checks
from model.access import LOCAL
from model.reports import PolledReport
from model.times import Range, utc_now
from queries.changes.rollout import rollout
from queries.sources import sources
from server import pollers
from server.config_file import Settings
from store.fleet import latest_reports


class Polling:
    """A server's pollers on a store, polled by hand. A second one on the same store is a restart, or a takeover."""

    def __init__(self, store, config, service="app"):
        settings = Settings.model_validate(tomllib.loads(config))
        self.service = service
        self.ahead = timedelta()
        self.plane = ControlPlane(store, settings.services, lambda: utc_now() + self.ahead, [change_checks.check])
        self.pollers = pollers.build(settings, self.plane)

    def poll(self):
        """Polls each once, and gives what the Sources page would show."""

        async def once():
            return await asyncio.gather(*(poller.once() for poller in self.pollers))

        reporters = asyncio.run(once())
        for reporter in reporters:
            msgspec.json.decode(msgspec.json.encode(reporter.report), type=PolledReport)
        with self.plane.store.write() as session:
            latest_reports.save(session, reporters, utc_now())
        return sources(self.plane, LOCAL)

    def view(self):
        return self.plane.view(LOCAL, self.service)

    def summary(self, hours=1):
        with self.view() as view:
            return view.summary(Range.last(timedelta(hours=hours), view.now))

    def answered(self, hours=1):
        return {path: each.answered for path, each in self.summary(hours).paths.items() if each.answered}

    def breakers(self):
        with self.view() as view:
            return {each.name: f"forced {each.forced}" if each.forced else each.state for each in view.breakers}

    def force(self, breaker, state, **more):
        return submit(self.plane, LOCAL, self.service, SetBreaker(breaker=breaker, state=state, reason="test", **more))

    def rollout(self, change):
        with self.view() as view:
            return rollout(view, change)
