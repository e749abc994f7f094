import threading
from contextlib import closing

import pytest

from collectors.push.batching import Batcher
from model.errors import StoreUnavailable


class HeldWriter:
    """Stays inside its first write until released."""

    def __init__(self):
        self.writes = []
        self.entered, self.release = threading.Event(), threading.Event()

    def __call__(self, items):
        self.entered.set()
        self.release.wait()
        self.writes.append(items)
        if "bug" in items:
            raise ValueError
        if "full" in items:
            raise StoreUnavailable("disk is full")
        return [item.upper() for item in items]


@pytest.fixture
def writer():
    return HeldWriter()


@pytest.fixture
def batcher(writer):
    with closing(Batcher("test", writer, most_at_once=3, most_waiting=4)) as started:
        started.submit(["first"])
        writer.entered.wait()
        yield started
        writer.release.set()


def test_what_arrives_during_a_write_is_written_together_and_answered_apart(batcher, writer):
    futures = [batcher.submit(items) for items in (["a"], ["b", "c"], ["d"])]
    assert not any(future.done() for future in futures)

    writer.release.set()

    assert [future.result() for future in futures] == [["A"], ["B", "C"], ["D"]]
    assert writer.writes == [["first"], ["a", "b", "c"], ["d"]]


def test_with_too_much_waiting_more_is_refused_at_once(batcher):
    batcher.submit(list("abcd"))

    with pytest.raises(StoreUnavailable, match="arriving faster"):
        batcher.submit(["e"])


def test_one_senders_fault_does_not_fail_another(batcher, writer):
    bad, good = batcher.submit(["bug"]), batcher.submit(["a"])
    writer.release.set()

    assert (type(bad.exception()), good.result()) == (ValueError, ["A"])


def test_a_fault_of_the_store_is_told_to_all_who_wait(batcher, writer):
    futures = [batcher.submit(["full", "a", "b"]), batcher.submit(["c"])]
    writer.release.set()

    assert [type(future.exception()) for future in futures] == [StoreUnavailable] * 2
    assert batcher.submit(["d"]).result() == ["D"]
