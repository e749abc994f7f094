"""The leader's jobs, in this process, while their settings are replaced."""

import asyncio
import threading
import tomllib
from contextlib import closing, contextmanager, suppress
from datetime import timedelta

import pytest

from collectors.polling.poller import Poller
from controlplane.changes.requests import SetBreaker
from controlplane.changes.submit import submit
from model.access import LOCAL
from model.alerts import Notification
from model.times import Range, utc_now
from queries.alerts import latest_notifications
from queries.sources import sources
from server import running_pollers, target_poller
from server.config_file import Settings
from server.jobs import notifications
from server.jobs import sources as sources_job
from server.runtime import Runtime
from store import catalog
from store.alerts import outbox
from tests.support.outside.sites import Page, Site
from tests.support.outside.spring import Spring
from tests.support.waiting import eventually


@pytest.fixture
def runtime(tmp_path):
    with closing(Runtime.open(str(tmp_path / "store.db"), Settings(), "http://127.0.0.1")) as opened:
        yield opened


@contextmanager
def leading(job, runtime):
    with asyncio.Runner() as runner:
        loop = runner.get_loop()
        task = loop.create_task(job.lead(runtime))
        thread = threading.Thread(target=loop.run_until_complete, args=(asyncio.wait([task]),))
        thread.start()
        try:
            yield
        finally:
            loop.call_soon_threadsafe(task.cancel)
            thread.join()
        with suppress(asyncio.CancelledError):
            task.result()


def reload(runtime, *tables):
    runtime.reconfigure(Settings.model_validate(tomllib.loads("\n".join(tables))))


def table(kind, name, url, more=""):
    """Polled just once, unless it is disturbed."""
    return f"[[{kind}]]\nservice = 'app'\nname = '{name}'\nurl = '{url}'\ninterval_s = 1800\ntimeout_s = 600\n{more}"


def are_working(runtime, *names):
    return eventually(
        lambda: {s.name: s.state for s in sources(runtime.plane, LOCAL)} == dict.fromkeys(names, "working")
    )


def force_open(runtime):
    submit(runtime.plane, LOCAL, "app", SetBreaker(breaker="llm", state="open", reason="test"))


class Gate:
    """A page that answers once it is opened."""

    def __init__(self, body=""):
        self.body, self.opened = body, threading.Event()

    def __call__(self, request):
        self.opened.wait(60)
        return Page(self.body)


def test_sources_are_added_edited_and_removed_and_the_others_are_not_disturbed(runtime, monkeypatch):
    monkeypatch.setattr(running_pollers, "GRACE_S", 0.1)
    with Site({f"/{name}": Page("OK") for name in "abcd"}) as site, leading(sources_job, runtime):
        site.pages["/hung"] = site.hang
        same, removed = table("health", "same", f"{site.url}/a"), table("health", "removed", f"{site.url}/b")
        reload(runtime, same, removed, table("health", "edited", f"{site.url}/hung"))
        eventually(lambda: len(site.hits) == 3)

        reload(runtime, table("health", "added", f"{site.url}/c"), table("health", "edited", f"{site.url}/d"), same)

        are_working(runtime, "same", "edited", "added")
        assert site.hits == dict.fromkeys(("/a", "/b", "/c", "/d", "/hung"), 1)
        reload(runtime)
        are_working(runtime)


def test_a_poll_under_way_is_counted_once_when_its_source_is_renamed(runtime, monkeypatch):
    monkeypatch.setattr(running_pollers, "GRACE_S", 60)

    def scrape(name):
        return table("scrape", name, f"{site.url}/metrics", "queries.answered = 'calls_total'").replace("1800", "0.05")

    def requests():
        with runtime.plane.view(LOCAL, "app") as view:
            return view.summary(Range.last(timedelta(hours=1), view.now + timedelta(minutes=1))).requests

    with Site({"/metrics": Page('calls_total{path="primary"} 100\n')}) as site, leading(sources_job, runtime):
        reload(runtime, scrape("old"))
        eventually(lambda: site.hits["/metrics"] > 1)
        gate, asked = Gate('calls_total{path="primary"} 130\n'), threading.Event()
        site.pages["/metrics"] = lambda request: asked.set() or gate(request)
        eventually(asked.is_set)

        stop = Poller.stop
        monkeypatch.setattr(Poller, "stop", lambda poller: stop(poller) or gate.opened.set())
        reload(runtime, scrape("new"))

        are_working(runtime, "new")
        hits = site.hits["/metrics"]
        eventually(lambda: site.hits["/metrics"] > hits + 2)
        assert requests() == 30


def test_an_override_stays_on_an_edited_target_reaches_a_new_one_and_is_lifted_from_one_that_leaves(runtime):
    with Spring("llm", "db") as first, Spring("llm") as second, leading(sources_job, runtime):
        first.breakers["db"] = "FORCED_OPEN"
        reload(runtime, table("resilience4j", "first", first.url))
        are_working(runtime, "first")
        force_open(runtime)
        eventually(lambda: first.updates)

        reload(runtime, table("resilience4j", "renamed", first.url), table("resilience4j", "second", second.url))
        are_working(runtime, "renamed", "second")
        assert first.updates == second.updates == [("llm", "FORCE_OPEN")]

        reload(runtime, table("resilience4j", "second", second.url))
        are_working(runtime, "second")
        eventually(lambda: first.breakers == {"llm": "CLOSED", "db": "FORCED_OPEN"})
        assert second.updates == [("llm", "FORCE_OPEN")]


def test_a_target_that_is_down_as_it_leaves_is_tried_again_unless_it_is_put_back(runtime, monkeypatch, caplog):
    monkeypatch.setattr(running_pollers, "GRACE_S", 0.1)
    monkeypatch.setattr(target_poller, "_RELEASE_EVERY_S", 0.05)
    with Spring("llm") as gone, Spring("llm") as back, leading(sources_job, runtime):
        reload(runtime, table("resilience4j", "gone", gone.url), table("resilience4j", "back", back.url))
        are_working(runtime, "gone", "back")
        force_open(runtime)
        eventually(lambda: gone.updates and back.updates)
        gone.is_down = back.is_down = True

        reload(runtime)
        eventually(lambda: sum("may still be forced" in message for message in caplog.messages) == 2)
        are_working(runtime)
        reload(runtime, table("resilience4j", "back", back.url))
        eventually(lambda: sources(runtime.plane, LOCAL))
        back.is_down = gone.is_down = False

        eventually(lambda: gone.breakers == {"llm": "CLOSED"})
        assert back.updates == [("llm", "FORCE_OPEN")]


def test_a_notification_under_way_is_sent_once_and_the_next_follows_the_edit(runtime, monkeypatch):
    monkeypatch.setattr(notifications, "INTERVAL_S", 0.02)

    def receiver(name, path):
        return f"[[notify]]\nname = '{name}'\nurl = 'json://127.0.0.1:{site.port}/{path}'"

    def queue(incident, *names):
        now = utc_now()
        with runtime.store.write() as session:
            catalog.admit_service(session, "app", now)
            for name in names:
                texts = {"title": f"{name} {incident}", "body": "body", "link": "link"}
                about = {"service": "app", "incident": incident, "receiver": name, "severity": "warning"}
                outbox.save(session, Notification(kind="firing", time=now, due_at=now, **about, **texts))

    def settled():
        latest = latest_notifications(runtime.plane, LOCAL, None)
        return {each.title: each.error for each in latest if each.due_at is None}

    gate = Gate()
    with Site({"/old": gate, "/removed": gate, "/new": Page()}) as site, leading(notifications, runtime):
        reload(runtime, receiver("edited", "old"), receiver("removed", "removed"))
        queue(1, "edited", "removed")
        eventually(lambda: len(site.hits) == 2)

        reload(runtime, receiver("edited", "new"), receiver("added", "new"))
        queue(2, "edited", "removed", "added")
        eventually(lambda: "added 2" in settled())
        gate.opened.set()

        sent = dict.fromkeys(("edited 1", "removed 1", "edited 2", "added 2"))
        eventually(lambda: settled() == sent | {"removed 2": "the config file has no such receiver"})
        assert site.hits == {"/old": 1, "/removed": 1, "/new": 2}
