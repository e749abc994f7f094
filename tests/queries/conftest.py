import pytest

from tests.support.on_call import Console


@pytest.fixture
def console(store):
    return Console(store)
