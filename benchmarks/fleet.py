"""1,000 instances connected to one server: how long until all have acknowledged a change, and the server's memory.

The instances are simulated in one process. Each has its own two connections, and polls and reports as the SDK does.
"""

import asyncio
import json
import resource
import statistics
import tempfile
import time
from typing import Any

import psutil

from benchmarks.support import report
from benchmarks.support.memory import peak_mb
from tests.support.servers import Server

INSTANCES, SERVICE = 1000, "rag-api"
PATHS = ("primary", "fallback_hybrid", "fallback_naive", "cache")
SETTINGS = ("deadline_ms", "forced", "failure_threshold", "failure_rate", "recovery_timeout_s", "half_open_max_calls")
DECLARED = {
    "paths": [{"name": path} for path in PATHS],
    "settings": [{"name": name, "target": path} for path in PATHS for name in SETTINGS],
    "breakers": [{"name": path, "state": "closed"} for path in PATHS],
}

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


async def ask(connection: Connection, method: str, route: str, body: object = None) -> Any:
    """Bare HTTP, since a full client for each of 2,000 connections would cost more than the server does."""
    reader, writer = connection
    content = b"" if body is None else json.dumps(body).encode()
    head = f"{method} /api/v1/services/{SERVICE}/{route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(content)}"
    writer.write(f"{head}\r\n\r\n".encode() + content)
    reply = (await reader.readuntil(b"\r\n\r\n")).decode()
    assert reply.startswith("HTTP/1.1 20"), reply
    _, _, length = reply.partition("content-length: ")
    return json.loads(await reader.readexactly(int(length.split()[0]))) if length else None


async def instance(number: int, port: int) -> None:
    await asyncio.sleep(10 * number / INSTANCES)
    polling, reporting = [await asyncio.open_connection("127.0.0.1", port) for _ in range(2)]
    config, changed = await ask(polling, "GET", "live-config"), asyncio.Event()

    async def keep_reporting() -> None:
        while True:
            changed.clear()
            runs = {"config_version": config["version"], "fingerprint": config["fingerprint"]}
            await ask(reporting, "PUT", f"instances/pod-{number}", {**DECLARED, **runs, "host": f"node-{number // 20}"})
            waiting = asyncio.create_task(changed.wait())
            await asyncio.wait([waiting], timeout=10)
            waiting.cancel()

    async with asyncio.TaskGroup() as group:
        group.create_task(keep_reporting())
        while True:
            if news := await ask(polling, "GET", f"live-config?fingerprint={config['fingerprint']}&wait_s=25"):
                config = news
                changed.set()


async def measure(server: Server) -> None:
    process = psutil.Process(server.process.pid)
    report.figure("resident with no instance", process.memory_info().rss / 1e6, "MB")
    async with asyncio.TaskGroup() as group:
        instances = [group.create_task(instance(number, server.port)) for number in range(INSTANCES)]
        await asyncio.sleep(12)
        process.cpu_percent()
        await asyncio.sleep(25)
        report.figure("the server's CPU while they only poll and report", process.cpu_percent(), "% of a core")
        operator, times = await asyncio.open_connection("127.0.0.1", server.port), []
        for _ in range(5):
            started = time.monotonic()
            change = {"kind": "deadline", "path": "primary", "deadline_ms": 1000, "reason": "benchmark"}
            route = f"changes/{(await ask(operator, 'POST', 'changes', change))['version']}/rollout"
            while (applied := (await ask(operator, "GET", route))["applied"]) < INSTANCES:
                if time.monotonic() - started > 60:
                    break
                await asyncio.sleep(0.25)
            times.append(time.monotonic() - started)
            await asyncio.sleep(2)
        for task in instances:
            task.cancel()
    report.target("instances that acknowledged", applied, at_least=INSTANCES)
    report.figure("from the change until the server shows all, median of 5", statistics.median(times), "s")
    report.figure("the slowest of the 5", max(times), "s")
    report.target("peak resident MB", peak_mb(process.pid), at_most=350)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Server(scratch) as started_server:
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        asyncio.run(measure(started_server))
    report.finish()
