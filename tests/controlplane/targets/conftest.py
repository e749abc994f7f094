import pytest


@pytest.fixture
def db(tmp_path):
    """An adapter keeps only marks in the store, which work alike on every engine."""
    return str(tmp_path / "store.db")
