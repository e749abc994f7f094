"""The app's hook around its code in the SDK's threads."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from breakerboard import _validate as validate

Hook = Callable[[], AbstractContextManager[object]]
H = TypeVar("H", bound=Hook | None)
T = TypeVar("T")

# One for the process, as the state that it looks after is: a framework's connections, whichever service uses them.
hook: Hook | None = None


def around_thread_work(manager: H, /) -> H:
    """Run the app's code in the SDK's threads inside `with manager():`, for every service of this process.

    It is for what a framework keeps in each thread, such as Django's connections. It is entered and left in the thread
    that does the work, also when the work was cut off, and what it raises is that work's error. A later call replaces
    it, and None removes it. It gives `manager` back, so that it can stand above `@contextmanager`.
    """
    global hook
    validate.function("around_thread_work", "manager", manager, plain=True)
    if inspect.isgeneratorfunction(manager) or inspect.isasyncgenfunction(getattr(manager, "__wrapped__", manager)):
        raise TypeError("around_thread_work: manager must give a context manager; put @contextmanager on a plain `def`")
    if isinstance(manager, AbstractContextManager) and not isinstance(manager, type):
        raise TypeError("around_thread_work: manager must make a new context manager; pass it without calling it")
    hook = manager
    return manager


def hooked(function: Callable[..., T], *args: Any) -> T:
    if (manager := hook) is None:
        return function(*args)
    with manager():
        return function(*args)
    raise RuntimeError("the hook given to around_thread_work swallowed an exception")
