import pytest

from tests.support.on_call import OnCall


@pytest.fixture
def console(store):
    return OnCall(store)
