"""How long after the deadline the fallback starts, with 200 calls in flight, against a bare timer's lateness.

Every primary hangs, and reporting is on. In steady traffic, which has the target, the calls start evenly over one
deadline. In a burst they all start at once, so the figure is mostly the time to work through 200 deadlines in a row.
"""

import argparse
import asyncio
import gc
import tempfile
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import breakerboard as bb
from benchmarks.support import report
from tests.support.servers import Server

IN_FLIGHT = 200
DEADLINE_MS = 800
NEVER_TRIPS = bb.BreakerSettings(window=100_000, min_calls=100_000)
Wave = Callable[[float], list[float]]
"""Starts the calls that many seconds apart, and gives their lateness."""


def service(name: str, primary: Callable[[Any], Any], fallback: Callable[[Any], Any], url: str) -> bb.Service[Any, Any]:
    paths = [
        bb.Path("primary", primary, deadline_ms=DEADLINE_MS, breaker=NEVER_TRIPS),
        bb.Path("fallback", fallback, deadline_ms=30_000),
    ]
    return bb.Service(name, paths, url=url, token="", env="", startup_wait_ms=10_000)


def late_ms(started: float, woke: float) -> float:
    return (woke - started) * 1000 - DEADLINE_MS


def fallback_late_ms(started: float, answer: bb.Answer[float]) -> float:
    if answer.attempts[0].cause != "deadline":
        raise RuntimeError(f"the primary did not run to its deadline: {answer.attempts}")
    return late_ms(started, answer.value)


def in_threads(pool: ThreadPoolExecutor, one: Callable[[threading.Event], float]) -> Wave:
    def wave(apart_s: float) -> list[float]:
        together, over = threading.Barrier(IN_FLIGHT), threading.Event()

        def caller(number: int) -> float:
            together.wait()
            if apart_s:
                time.sleep(number * apart_s)
            return one(over)

        lateness = list(pool.map(caller, range(IN_FLIGHT)))
        over.set()
        return lateness

    return wave


def in_tasks(one: Callable[[], Coroutine[Any, Any, float]]) -> Wave:
    async def caller(after_s: float) -> float:
        await asyncio.sleep(after_s)
        return await one()

    async def wave(apart_s: float) -> list[float]:
        return await asyncio.gather(*(caller(number * apart_s) for number in range(IN_FLIGHT)))

    return lambda apart_s: asyncio.run(wave(apart_s))


def compare(style: str, ours: Wave, bare: Wave, waves: int) -> None:
    for traffic, apart_s in (("steady", DEADLINE_MS / 1000 / IN_FLIGHT), ("burst", 0)):
        samples: dict[Wave, list[float]] = {ours: [], bare: []}
        for _ in range(waves):
            for wave, lateness in samples.items():
                lateness += wave(apart_s)
                time.sleep(0.6)  # The hung calls end and the records go out.
        ours_ms, bare_ms = (float(np.percentile(lateness, 99)) for lateness in samples.values())
        report.figure(f"{style}, {traffic}: p99 from the deadline to the fallback", ours_ms, "ms")
        report.figure(f"{style}, {traffic}: p99 of a bare timer", bare_ms, "ms")
        name = f"{style}, {traffic}: p99 / (twice the timer's + 1% of {DEADLINE_MS} ms)"
        ratio = ours_ms / (2 * bare_ms + DEADLINE_MS / 100)
        if apart_s:
            report.target(name, ratio, at_most=1)
        else:
            report.figure(name, ratio)


def compare_sync(url: str, waves: int) -> None:
    def ours(over: threading.Event) -> float:
        return fallback_late_ms(time.monotonic(), rag.call(over))

    def bare(over: threading.Event) -> float:
        started = time.monotonic()
        over.wait(DEADLINE_MS / 1000)
        return late_ms(started, time.monotonic())

    with (
        service("sync", threading.Event.wait, lambda _: time.monotonic(), url) as rag,
        ThreadPoolExecutor(IN_FLIGHT) as pool,
    ):
        compare("sync", in_threads(pool, ours), in_threads(pool, bare), waves)


def compare_async(url: str, waves: int) -> None:
    async def now(_: object) -> float:
        return time.monotonic()

    async def ours() -> float:
        return fallback_late_ms(time.monotonic(), await rag.acall(3600))

    async def bare() -> float:
        started = time.monotonic()
        await asyncio.sleep(DEADLINE_MS / 1000)
        return late_ms(started, time.monotonic())

    with service("async", asyncio.sleep, now, url) as rag:
        compare("async", in_tasks(ours), in_tasks(bare), waves)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    waves = 2 if parser.parse_args().quick else 10
    gc.freeze()  # One full collection of the imported modules would be the p99 of whichever side it fell on.
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        compare_sync(server.url, waves)
        compare_async(server.url, waves)
    report.finish()


if __name__ == "__main__":
    main()
