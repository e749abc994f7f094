"""Lets a deadline cut off a sync call. A client's timeout cannot: it restarts with each byte and each hidden retry."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from typing import Any


async def in_thread(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """If this is cancelled, the call goes on until its client gives up, and its result is dropped."""
    outcome: Future[Any] = Future()
    outcome.set_running_or_notify_cancel()

    # LiteLLM's sync code starts tasks, so it needs a running loop.
    async def call() -> None:
        try:
            outcome.set_result(function(*args, **kwargs))
        except BaseException as error:
            outcome.set_exception(error)

    context = copy_context()
    threading.Thread(target=lambda: context.run(asyncio.run, call()), name="breakerboard call", daemon=True).start()
    return await asyncio.wrap_future(outcome)
