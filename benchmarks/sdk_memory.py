"""Whether memory levels off over a million calls with the server down.

The calls go through a stage, limits for many keys and a cache. Some fail and fall back, and each is scored.
"""

import argparse
import asyncio
import logging
import socket
import sys

import psutil

import breakerboard as bb
from benchmarks.support import report

STEPS = 10
llm = bb.Stage("llm")


async def generate(number: int) -> str:
    if number % 10 == 0:
        raise ConnectionError
    bb.report_tokens(600)
    return f"answer {number}"


async def primary(number: int) -> str:
    return await llm.acall(generate, number)


async def fallback(number: int) -> str:
    return "a plain answer"


async def memory(rag: bb.Service[int, str], calls: int) -> list[tuple[float, int]]:
    """The resident MB and the blocks that Python has in use, after each tenth of the calls."""
    process, readings = psutil.Process(), []
    for number in range(1, calls + 1):
        answer = await rag.acall(number, key=number % (calls // 4), tokens=500)
        rag.score(answer.request_id, faithfulness=0.9)
        if number % (calls // STEPS) == 0:
            readings.append((process.memory_info().rss / 1e6, sys.getallocatedblocks()))
    return readings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--millions", type=int, default=1, help="of calls")
    asked = parser.parse_args()
    calls = 80_000 if asked.quick else asked.millions * 1_000_000
    logging.getLogger("breakerboard").setLevel(logging.ERROR)
    paths: list[bb.Path[int, str]] = [
        bb.Path("primary", primary, deadline_ms=30_000, stages=[llm]),
        bb.Path("fallback", fallback, deadline_ms=30_000),
        bb.Path("cache", bb.Cache(scope="key"), deadline_ms=30_000),
    ]
    with socket.socket() as down:  # Bound but not listening, so every connection is refused.
        down.bind(("127.0.0.1", 0))
        url, limits = f"http://127.0.0.1:{down.getsockname()[1]}", bb.Limits(key_tokens_per_hour=10_000)
        with bb.Service("memory", paths, limits=limits, url=url) as rag:
            report.figure("resident before the first call", psutil.Process().memory_info().rss / 1e6, "MB")
            readings, status = asyncio.run(memory(rag, calls)), rag.status()
    resident, blocks = zip(*readings, strict=True)
    for step, reading in enumerate(resident, 1):
        report.figure(f"resident after {step * calls // STEPS:,} calls", reading, "MB")
    for name, each in (("resident", resident), ("blocks in use", blocks)):
        report.target(f"{name}, most / half-way", max(each) / each[STEPS // 2 - 1], at_most=1.05)
    counted = (status.buffered + status.dropped) / (2 * calls)
    report.target("share of records and scores that are buffered or counted as dropped", counted, at_least=1, at_most=1)
    report.finish()


if __name__ == "__main__":
    main()
