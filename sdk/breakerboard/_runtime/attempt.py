"""Runs one path under its deadline, with its retries, and names the cause if it gives no answer."""

from __future__ import annotations

import asyncio
import inspect
import math
from contextvars import copy_context
from typing import Any

from breakerboard._answer import StageUnavailable
from breakerboard._concurrency.chunk_pump import ChunkPump
from breakerboard._concurrency.jobs import Job, Promise
from breakerboard._errors import label
from breakerboard._log import log
from breakerboard._runtime.context import AttemptContext, current, ran_out, to_ms
from breakerboard._runtime.path import is_empty


async def attempt(turn: AttemptContext) -> str | None:
    """The cause, or None with the answer in `turn.value`. For a stream, that is the chunks up to its commit.

    What the caller must see is raised: its own mistakes, its cancellation and Ctrl-C.
    """
    lane, driver = turn.lane, turn.call.driver
    if lane.retries.spent:
        lane.retries.earn()
    while True:
        if (outcome := _start(turn)) is None:
            return "saturated"
        if not await driver.wait(outcome, turn.until):
            return turn.cut_cause
        cause = cause_of_result(turn, outcome)
        if cause != "error" or turn.mode != "counted" or not isinstance(error := turn.error, Exception):
            return cause
        wait_s = lane.retries.wait_s(error, len(turn.retries), turn.until - driver.clock.now())
        if wait_s is None or _breaker_has_opened(turn):
            return cause
        await driver.sleep(wait_s)
        if driver.clock.now() >= turn.until or _breaker_has_opened(turn):
            return cause
        turn.retries += (label(error),)
        turn.error = None


def cause_of_result(turn: AttemptContext, outcome: Promise) -> str | None:
    """The cause for a try that has ended, or None for an answer."""
    if outcome.error is not None:
        cause = cause_of_error(turn, outcome.error)
        return turn.cut_cause if cause == "error" and ran_out(turn.started, turn.stops_at, outcome.ended) else cause
    turn.value = outcome.value
    if turn.feed:
        turn.first_chunk_ms = to_ms(outcome.ended - turn.started) if outcome.value else None
        return None if outcome.value else "empty"
    try:
        return "empty" if turn.lane.is_empty(outcome.value) else None
    except Exception as error:
        return cause_of_error(turn, error)


def cause_of_error(turn: AttemptContext, error: BaseException) -> str:
    """The cause for an exception out of a path, unless it is one to raise to the caller."""
    if isinstance(error, StageUnavailable):
        return error.cause
    # A cancellation that arrives as a result came from within the path, not from the caller.
    if not isinstance(error, Exception | asyncio.CancelledError):
        raise error
    if isinstance(error, Exception) and turn.call.chain.passthrough(error):
        raise error
    log.debug("path %s raised", turn.lane.name, exc_info=error)
    turn.error = turn.call.error = error
    return "error"


def _start(turn: AttemptContext) -> Promise | None:
    lane, call, driver = turn.lane, turn.call, turn.call.driver
    function, is_async = lane.function, lane.is_async
    assert function is not None
    context = copy_context()
    context.run(current.set, (turn, math.inf))
    if call.streaming:
        turn.feed = feed = ChunkPump(function, call.commit_on or lane.code.commit_on or _has_content, driver.clock)
        is_async = is_async or inspect.isasyncgenfunction(function)
        function = feed.apump if is_async else feed.pump
    turn.job = job = Job(function, (call.request,), context, driver.clock, driver.loop)
    turn.outcome = job
    if turn.feed:
        turn.feed.follow(job)
        turn.outcome = turn.feed.ready
    if job.start(is_async, lane.workers, turn.cut_cause == "budget"):
        return turn.outcome
    turn.job = None
    return None


def _has_content(chunk: Any) -> bool:
    return not is_empty(chunk)


def _breaker_has_opened(turn: AttemptContext) -> bool:
    """Whether a breaker has opened since the attempt was admitted, so that a retry would only add to the harm."""
    call, breaker, now = turn.call, turn.lane.breaker, turn.call.driver.clock.now()
    call.chain.settings.refresh()
    if turn.lane.blocked_stage(now, call.kept):
        return True
    return breaker.forced.value == "open" or (breaker.forced.value is None and breaker.state(now) == "open")
