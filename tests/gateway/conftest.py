import pytest

from tests.sdk.mock_provider import MockProvider


@pytest.fixture(scope="module")
def provider():
    with MockProvider() as running:
        yield running
