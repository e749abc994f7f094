import pytest

from tests.support.on_call import OnCall


@pytest.fixture
def on_call(store):
    return OnCall(store)
