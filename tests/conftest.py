import uuid
from contextlib import ExitStack, closing

import pytest

from store.engine.database import Store
from tests.support import fake_instances
from tests.support.alerting import Webhook
from tests.support.on_call import OnCall
from tests.support.outside.postgres import Postgres, find_programs
from tests.support.programs import missing
from tests.support.servers import Server

pytest_plugins = ["tests.support.environment", "tests.support.browser"]

_SLOW_FIXTURES = {"server", "start_server", "browser", "postgres"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that starts a program without one of these fixtures marks itself."""
    for item in items:
        if _SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker("slow")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server for the tests that neither stop nor configure it. Give each its own `service`."""
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture
def service():
    return f"svc-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def live_instance(server, service):
    """`pod-1` of the service reports until the test ends. It follows no config."""
    with fake_instances.reporting(server, service):
        yield


@pytest.fixture
def start_server(tmp_path):
    """Starts servers of the test's own. Takes the options of `Server`."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Server(tmp_path / f"server-{uuid.uuid4().hex[:6]}", **options))


@pytest.fixture(scope="session")
def postgres():
    if not find_programs():
        missing("PostgreSQL's server is not installed")
    with Postgres() as running:
        yield running


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def db(request, tmp_path):
    """Where an empty store can be made, on each engine in turn."""
    if request.param == "sqlite":
        return str(tmp_path / "store.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def store(db):
    with closing(Store(db)) as opened:
        yield opened


@pytest.fixture
def on_call(store):
    return OnCall(store)


@pytest.fixture
def webhook():
    with Webhook() as listening:
        yield listening
