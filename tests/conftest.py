import uuid
from contextlib import ExitStack, closing

import pytest

from store.engine.database import Store
from tests.support.outside.postgres import Postgres, find_programs
from tests.support.programs import missing
from tests.support.servers import Server

pytest_plugins = ["tests.support.browser"]


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    """Keeps the tests away from the user's own server, store and saved configs."""
    for name in ("URL", "TOKEN", "ENV", "DB"):
        monkeypatch.delenv(f"BREAKERBOARD_{name}", raising=False)
    monkeypatch.setenv("BREAKERBOARD_STATE_DIR", str(tmp_path / "state"))


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server for the tests that neither stop nor configure it. Give each its own `service`."""
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture
def service():
    return f"svc-{uuid.uuid4().hex[:8]}"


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


@pytest.fixture(params=["sqlite", "postgresql"])
def db(request, tmp_path):
    """Where an empty store can be made, on each engine in turn."""
    if request.param == "sqlite":
        return str(tmp_path / "store.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def store(db):
    with closing(Store(db)) as opened:
        yield opened
