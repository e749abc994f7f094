"""Group commit: work that arrives while one transaction is being written goes into the next together."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

from model.errors import StoreUnavailable

T = TypeVar("T")
R = TypeVar("R")

_Submission = tuple[Sequence[T], Future[list[R]]]


class Batcher(Generic[T, R]):
    """Runs `write`, which gives one result for each item, on a thread of its own. A job is never split."""

    def __init__(
        self,
        name: str,
        write: Callable[[list[T]], list[R]],
        *,
        most_at_once: int,
        most_waiting: int,
        gather_s: float = 0,
    ) -> None:
        """While several senders are busy, each write waits up to `gather_s` for more. A lone sender never waits."""
        self._gather_s = gather_s
        self._write = write
        self._most_at_once = most_at_once
        self._most_waiting = most_waiting
        self._jobs: deque[_Submission[T, R]] = deque()
        self._ready = threading.Condition()
        self._closed = False
        self.waiting = 0
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def check_room(self) -> None:
        if self._closed or self.waiting >= self._most_waiting:
            raise StoreUnavailable(
                "the server is stopping" if self._closed else "records are arriving faster than they can be stored"
            )

    def submit(self, items: Sequence[T]) -> Future[list[R]]:
        """The future is done once the items are durable. Raises `StoreUnavailable` if too much is waiting."""
        future: Future[list[R]] = Future()
        with self._ready:
            self.check_room()
            self._jobs.append((items, future))
            self.waiting += len(items)
            self._ready.notify()
        return future

    def close(self) -> None:
        """Writes what is waiting, then stops."""
        with self._ready:
            self._closed = True
            self._ready.notify()
        self._thread.join()

    def _run(self) -> None:
        jobs: list[_Submission[T, R]] = []
        while jobs := self._take(self._gather_s if len(jobs) > 1 else 0):
            self._commit([job for job in jobs if job[1].set_running_or_notify_cancel()])

    def _take(self, gather_s: float) -> list[_Submission[T, R]]:
        with self._ready:
            self._ready.wait_for(lambda: self.waiting >= self._most_at_once or self._closed, gather_s)
            self._ready.wait_for(lambda: self._jobs or self._closed)
            jobs: list[_Submission[T, R]] = []
            size = 0
            while self._jobs and (not jobs or size + len(self._jobs[0][0]) <= self._most_at_once):
                jobs.append(self._jobs.popleft())
                size += len(jobs[-1][0])
            self.waiting -= size
            return jobs

    def _commit(self, jobs: list[_Submission[T, R]]) -> None:
        try:
            results = iter(self._write([item for items, _ in jobs for item in items]))
        except StoreUnavailable as error:
            # Those behind would each wait out the same fault. Telling them now lets their senders keep the data.
            for _, future in (*jobs, *self._drain()):
                future.set_exception(error)
        except Exception as error:
            if len(jobs) == 1:
                jobs[0][1].set_exception(error)
            else:  # one sender's fault must not fail the others
                for job in jobs:
                    self._commit([job])
        else:
            for items, future in jobs:
                future.set_result([next(results) for _ in items])

    def _drain(self) -> list[_Submission[T, R]]:
        with self._ready:
            jobs = [job for job in self._jobs if job[1].set_running_or_notify_cancel()]
            self._jobs.clear()
            self.waiting = 0
            return jobs
