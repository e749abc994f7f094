"""What a no-op costs through the SDK's whole chain, reporting to a real server, against the usual libraries.

The baseline is pybreaker + tenacity + a Prometheus histogram under an equally hard deadline. The two take turns, and
the SDK's CPU time includes that of its background threads until the server has every record.
"""

import argparse
import asyncio
import copy
import statistics
import tempfile
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import prometheus_client
import pybreaker
import tenacity

import breakerboard as bb
from benchmarks.support import report
from breakerboard._snapshot import copied
from tests.support.servers import Server
from tests.support.waiting import eventually

DEADLINE_S = 30  # Never met, even on a busy machine. Its length does not change the cost.
Run = Callable[[int], None]

histogram = prometheus_client.Histogram("call_seconds", "Latency", ["path"]).labels("primary")
retrying = tenacity.retry(
    retry=tenacity.retry_if_exception_type(ConnectionError),
    stop=tenacity.stop_after_attempt(4),
    wait=tenacity.wait_random_exponential(max=60),
)


def noop(request: str) -> str:
    return request


async def async_noop(request: str) -> str:
    return request


def service(name: str, function: Callable[[str], Any], url: str) -> bb.Service[str, Any]:
    deadline_ms = DEADLINE_S * 1000
    paths = [
        bb.Path("primary", function, deadline_ms=deadline_ms, retry=bb.Retry()),
        bb.Path("fallback", function, deadline_ms=deadline_ms),
    ]
    return bb.Service(name, paths, budget_ms=2 * deadline_ms, url=url, token="", env="", startup_wait_ms=10_000)


def sync_baseline(pool: ThreadPoolExecutor) -> Callable[[str], str]:
    breaker = pybreaker.CircuitBreaker()

    @retrying
    def attempt(request: str) -> str:
        return pool.submit(noop, request).result(DEADLINE_S)

    def call(request: str) -> str:
        with histogram.time():
            return breaker.call(attempt, request)

    return call


def async_baseline() -> Callable[[str], Any]:
    breaker = pybreaker.CircuitBreaker()

    @retrying
    async def attempt(request: str) -> str:
        return await asyncio.wait_for(async_noop(request), DEADLINE_S)

    async def call(request: str) -> str:
        with histogram.time(), breaker.calling():
            return await attempt(request)

    return call


def in_a_row(call: Callable[[str], object]) -> Run:
    def run(calls: int) -> None:
        for _ in range(calls):
            call("question")

    return run


def awaited_in_a_row(call: Callable[[str], Any]) -> Run:
    async def run(calls: int) -> None:
        for _ in range(calls):
            await call("question")

    return lambda calls: asyncio.run(run(calls))


def compare(style: str, ours: Run, baseline: Run, rag: bb.Service[str, Any], calls: int, rounds: int) -> None:
    def cost_us(run: Run) -> tuple[float, float]:
        wall, cpu = time.perf_counter(), time.process_time()
        run(calls)
        wall = time.perf_counter() - wall
        eventually(lambda: not rag.status().buffered, timeout_s=120)
        return wall / calls * 1e6, (time.process_time() - cpu) / calls * 1e6

    pairs = [(cost_us(ours), cost_us(baseline)) for _ in range(rounds + 1)][1:]
    for index, measure in enumerate(("wait", "CPU")):
        report.figure(f"{style} {measure}, SDK", statistics.median(us[index] for us, _ in pairs), "µs a call")
        report.figure(f"{style} {measure}, baseline", statistics.median(us[index] for _, us in pairs), "µs a call")
        ratio = statistics.median(us[index] / theirs[index] for us, theirs in pairs)
        report.target(f"{style} {measure}, SDK / baseline", ratio, at_most=1)


def keeping_a_chat_request() -> None:
    """A request that a path could change is copied once, before the first path runs."""
    chat = {"model": "chat", "messages": [{"role": "user", "content": f"Message {n}"} for n in range(20)]}
    for name, function in (("SDK", copied), ("copy.deepcopy", copy.deepcopy)):
        took_s = min(timeit.repeat(partial(function, chat), number=1000, repeat=9)) / 1000
        report.figure(f"keeping a request of 20 messages, {name}", took_s * 1e6, "µs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    calls, rounds = (3000, 3) if parser.parse_args().quick else (10_000, 9)
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server, ThreadPoolExecutor() as pool:
        with service("sync", noop, server.url) as rag:
            compare("sync", in_a_row(rag.call), in_a_row(sync_baseline(pool)), rag, calls, rounds)
        with service("async", async_noop, server.url) as rag:
            compare("async", awaited_in_a_row(rag.acall), awaited_in_a_row(async_baseline()), rag, calls, rounds)
        stored = sum(server.get(name, "summary", window="1h")["requests"] for name in ("sync", "async"))
    report.target("share of the calls that the server stored", stored / (2 * calls * (rounds + 1)), at_least=1)
    keeping_a_chat_request()
    report.finish()


if __name__ == "__main__":
    main()
