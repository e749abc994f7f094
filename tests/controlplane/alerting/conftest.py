from contextlib import closing

import pytest

from store.engine.database import Store
from tests.support.alerting import AlertLoop


@pytest.fixture
def sqlite(tmp_path):
    """For the rules, which are the same on either engine."""
    with closing(Store(str(tmp_path / "store.db"))) as store:
        yield store


@pytest.fixture
def alert_loop(sqlite):
    return AlertLoop(sqlite)
