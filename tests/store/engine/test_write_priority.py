import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text

from store.engine.write_priority import WritePriority


@pytest.fixture
def other(store):
    """Another thread, beside claims that never run out."""
    store.priority = WritePriority(longest_s=600)
    with ThreadPoolExecutor(1) as pool:
        yield pool


def query(transaction):
    with transaction() as session:
        return session.scalar(text("SELECT 1"))


@pytest.mark.parametrize("kind", ["read", "write"])
def test_other_threads_wait_for_a_claim_and_its_own_does_not(store, other, kind):
    with store.priority.claimed():
        held = other.submit(query, getattr(store, kind))
        with pytest.raises(TimeoutError):
            held.result(0.2)
        assert (query(store.read), query(store.write)) == (1, 1)

    assert held.result(30) == 1


def test_a_write_that_has_begun_runs_to_its_end(store, other):
    begun, claimed = threading.Event(), threading.Event()

    def write():
        with store.write() as session:
            begun.set()
            claimed.wait(30)
            return session.scalar(text("SELECT 1"))

    writing = other.submit(write)
    assert begun.wait(30)
    with store.priority.claimed():
        claimed.set()
        assert writing.result(30) == 1


def test_a_claim_that_is_stuck_lets_the_others_go_on(store):
    with ThreadPoolExecutor(1) as other, store.priority.claimed():
        assert other.submit(query, store.write).result(30) == 1


def test_a_claim_that_fails_is_given_up(store, other):
    with pytest.raises(ValueError, match="refused"), store.priority.claimed():
        raise ValueError("refused")

    assert other.submit(query, store.read).result(30) == 1
