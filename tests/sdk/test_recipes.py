"""The recipes of docs/sdk.md, as they are printed there, with real Django and Celery and a frozen process."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.support.servers import clean_environment
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")]

PAGE = (Path(__file__).parents[2] / "docs/sdk.md").read_text()
# So that only the recipe can have sent a record.
NEVER_SENDS_UNASKED = "from breakerboard._client import sender\nsender.EVERY_S = 3600\n"


def recipe(heading):
    return re.search(rf"^#+ {heading}.*?^```python\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)[1]


@contextmanager
def running(source, folder, url=""):
    (folder / "app.py").write_text(source)
    environment = clean_environment(BREAKERBOARD_URL=url, BREAKERBOARD_STATE_DIR=str(folder))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "app.py"], cwd=folder, env=environment, start_new_session=True, **pipes
    ) as app:
        try:
            yield app
        finally:
            with suppress(ProcessLookupError):
                os.killpg(app.pid, signal.SIGKILL)


DJANGO = """
import json, sqlite3, threading
from concurrent.futures import ThreadPoolExecutor
import django
from django.conf import settings
from django.core.management import call_command
from django.db.backends.signals import connection_created

database = {"ENGINE": "django.db.backends.sqlite3", "NAME": "app.db"}
settings.configure(DATABASES={"default": database}, INSTALLED_APPS=["django.contrib.contenttypes"])
django.setup()
call_command("migrate", verbosity=0)
from django.contrib.contenttypes.models import ContentType

opened, together = [], threading.Barrier(8)
connection_created.connect(lambda connection, **_: opened.append(connection.connection), weak=False)

def is_open(raw):
    try:
        return bool(raw.execute("select 1"))
    except sqlite3.ProgrammingError:
        return False

def query(request):
    together.wait(30)
    return ContentType.objects.count()

def trial():
    rag = bb.Service("rag", [bb.Path("orm", query, deadline_ms=60_000), bb.Path("other", str, deadline_ms=60_000)])
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(rag.call, range(8)))
        left_open = sum(map(is_open, opened))
        while opened:
            opened.pop().close()  # As a database does with idle connections.
        return left_open, sorted({answer.path for answer in pool.map(rag.call, range(8))})

with_recipe = trial()
bb.around_thread_work(None)
print(json.dumps([with_recipe, trial()]))
"""


def test_djangos_connections_neither_pile_up_nor_go_stale(tmp_path):
    with running(recipe("Django") + DJANGO, tmp_path) as app:
        with_recipe, without = json.loads(app.stdout.readline())
    assert with_recipe == [0, ["orm"]]
    assert without == [8, ["other"]]


CELERY = """
import os, signal
from celery import Celery

app = Celery(broker="memory://")
app.conf.broker_transport_options = {"polling_interval": 0.01}

@app.task(name="ask")
def ask(number):
    if number == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    rag.call("question", request_id=number)

for number in TASKS:
    ask.delay(number)
app.Worker(pool="prefork", concurrency=1, max_tasks_per_child=2, prefetch_multiplier=10, quiet=True).start()
"""


def test_a_celery_child_that_is_recycled_sends_its_records_and_signs_off(tmp_path, mock):
    only_closing = recipe("Celery") + "signals.task_postrun.disconnect(send_records)\nTASKS = '1234'\n"
    with running(NEVER_SENDS_UNASKED + only_closing + CELERY, tmp_path, mock.url):
        eventually(lambda: len(mock.records) == 4, timeout_s=90)
        children = {record["instance"] for record in mock.records}
        eventually(lambda: children <= {report["instance"] for report in mock.reports if report["leaving"]})
    assert ([record["id"] for record in mock.records], len(children)) == (["1", "2", "3", "4"], 2)


def test_a_celery_child_that_is_killed_has_sent_its_earlier_records(tmp_path, mock):
    with running(NEVER_SENDS_UNASKED + recipe("Celery") + "TASKS = ['1', 'killed']\n" + CELERY, tmp_path, mock.url):
        eventually(lambda: mock.records, timeout_s=90)
    assert [record["id"] for record in mock.records] == ["1"]


LAMBDA = """
import os, signal, sys
for line in sys.stdin:
    print(handler({"question": line.strip()}, None), flush=True)
    os.kill(os.getpid(), signal.SIGSTOP)
"""


def test_a_function_that_is_frozen_after_each_call_loses_no_record(tmp_path, mock):
    patient = recipe("AWS Lambda").replace("timeout_s=1", "timeout_s=30")
    with running(NEVER_SENDS_UNASKED + patient + LAMBDA, tmp_path, mock.url) as app:
        for calls in (1, 2, 3):
            print("hello", file=app.stdin, flush=True)
            assert app.stdout.readline() == "HELLO\n"
            assert os.WIFSTOPPED(os.waitpid(app.pid, os.WUNTRACED)[1])
            assert len(mock.records) == calls
            # Its connections do not outlive a freeze.
            mock.stop()
            mock.start()
            app.send_signal(signal.SIGCONT)
