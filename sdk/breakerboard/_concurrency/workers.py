"""Bounded pools of daemon threads.

The standard executor will not do: it joins its threads at exit, so one hung call would keep the process alive.
"""

from __future__ import annotations

import threading
from collections import deque
from contextlib import suppress
from typing import Protocol

from breakerboard._concurrency.fork import ForkAware

IDLE_S = 30


class Work(Protocol):
    def run(self) -> None:
        """Do the work. Never raises."""

    def ran(self) -> None:
        """Tell whoever waits. The thread is free again by now, so their next call finds it."""


class _IdleThread:
    """Where an idle thread waits to be handed work."""

    __slots__ = ("gate", "work")

    def __init__(self, work: Work) -> None:
        self.work: Work | None = work
        self.gate = threading.Lock()
        self.gate.acquire()


class Workers(ForkAware):
    """At most `limit` threads, started on demand. Without a `backlog`, work starts at once or not at all."""

    def __init__(self, name: str, limit: int, *, stuck_limit: int | None = None, backlog: int = 0) -> None:
        super().__init__()
        self._name = f"breakerboard {name}"
        self._limit = limit
        self._stuck_limit = stuck_limit or limit
        self._max_backlog = backlog

    def renew(self) -> None:
        super().renew()
        self._threads = 0
        self._idle: list[_IdleThread] = []
        self._backlog: deque[Work] = deque()
        self.stuck: set[Work] = set()
        """Work that was cut off but still holds its thread."""
        self.stuck_in_a_hurry: set[Work] = set()
        """The same for work that was given less than its deadline. It shuts out only more of its kind."""

    @property
    def busy(self) -> bool:
        return self._threads > len(self._idle)

    def submit(self, work: Work, hurried: bool = False) -> bool:
        if len(self.stuck) + (hurried and len(self.stuck_in_a_hurry)) >= self._stuck_limit:
            return False
        if self._hand_to_idle(work):
            return True
        with self._lock:
            if self._hand_to_idle(work):
                return True
            if self._threads >= self._limit:
                if fits := len(self._backlog) < self._max_backlog:
                    self._backlog.append(work)
                return fits
            self._threads += 1
        try:
            threading.Thread(target=self._serve, args=(_IdleThread(work),), name=self._name, daemon=True).start()
        except RuntimeError:  # The system has no thread to give, or the interpreter is shutting down.
            with self._lock:
                self._threads -= 1
            return False
        return True

    def _hand_to_idle(self, work: Work) -> bool:
        """Takes no lock, on which threads that wake together would queue. Whoever pops an idle thread has it."""
        try:
            thread = self._idle.pop()
        except IndexError:
            return False
        thread.work = work
        thread.gate.release()
        return True

    def _serve(self, thread: _IdleThread) -> None:
        while work := thread.work:
            work.run()
            if self._max_backlog:
                with self._lock:
                    idle = self._look_for_work(thread)
            else:
                idle = self._look_for_work(thread)
            work.ran()
            del work  # An idle thread must not keep the last request alive.
            if idle and not thread.gate.acquire(True, IDLE_S):
                with self._lock, suppress(ValueError):
                    self._idle.remove(thread)
                    self._threads -= 1
                    return
                thread.gate.acquire()

    def _look_for_work(self, thread: _IdleThread) -> bool:
        """Whether there is none, so that the thread is on offer."""
        if self._backlog:
            thread.work = self._backlog.popleft()
            return False
        thread.work = None
        self._idle.append(thread)
        return True
