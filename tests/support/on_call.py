"""An operator at a control plane whose clock the test moves, with one instance of a two-path service connected."""

from datetime import timedelta

from controlplane.changes.requests import SetBreaker, SetDeadline, SetSetting, Undo
from controlplane.changes.submit import submit
from controlplane.plane import ControlPlane
from model.access import LOCAL
from tests.support.stored import NOW, SERVICE, report

DECLARED = {
    "paths": [{"name": "primary", "stages": ["rerank", "llm"]}, {"name": "fallback", "stages": ["llm"]}],
    "settings": [
        {"name": "deadline_ms", "target": "primary", "value": 800},
        {"name": "deadline_ms", "target": "fallback", "value": 600},
        {"name": "budget_ms", "value": 2000},
        *({"name": "forced", "target": name} for name in ("primary", "fallback", "rerank", "llm")),
    ],
}


class OnCall:
    def __init__(self, store):
        self.now = NOW
        self.plane = ControlPlane(store, clock=lambda: self.now)
        self.report("pod")

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)

    def report(self, instance, **fields):
        report(self.plane.store, instance, self.now, **DECLARED, **fields)

    def view(self):
        return self.plane.view(LOCAL, SERVICE)

    def value(self, name, target="primary"):
        with self.view() as view:
            return view.config[name, target].live_value

    def submit(self, ask, who=LOCAL):
        return submit(self.plane, who, SERVICE, ask)

    def deadline(self, ms, path="primary", **options):
        return self.submit(SetDeadline(path=path, deadline_ms=ms, reason="test", **options))

    def breaker(self, state, name="primary", **options):
        return self.submit(SetBreaker(breaker=name, state=state, reason="test", **options))

    def set(self, name, value, **options):
        return self.submit(SetSetting(name=name, value=value, reason="test", **options))

    def undo(self, version, **options):
        return self.submit(Undo(version=version, reason="test", **options))
