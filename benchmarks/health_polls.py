"""500 health URLs at 10 s, a tenth of them hanging, against the same URLs with none hanging.

The times are taken where the polls arrive, at a mock that stands for all the services.
"""

import argparse
import asyncio
import json
import tempfile
import time
from collections import defaultdict
from itertools import pairwise

import numpy as np
import psutil

from benchmarks.support import report
from tests.support.servers import Server

SERVICES = 50
BODY = json.dumps({"healthy": True, "checks": {name: {"healthy": True, "latency_ms": 3} for name in "abc"}}).encode()
REPLY = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s" % (len(BODY), BODY)


class Mock:
    def __init__(self) -> None:
        self.arrivals: dict[int, list[float]] = defaultdict(list)
        self.hanging: set[int] = set()

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            number = int((await reader.readuntil(b"\r\n\r\n")).split()[1][1:])
            self.arrivals[number].append(time.monotonic())
            if number in self.hanging:
                await reader.read()
            else:
                writer.write(REPLY)
        except (asyncio.IncompleteReadError, ConnectionError):
            pass
        finally:
            writer.close()


async def watch(mock: Mock, server: Server, urls: int, interval_s: float, rounds: int, name: str) -> np.ndarray:
    """The gaps between each URL's polls. The time since its last counts too, so one that is dropped shows."""
    process = psutil.Process(server.process.pid)
    start, cpu_s = time.monotonic(), sum(process.cpu_times()[:2])
    await asyncio.sleep(rounds * interval_s)
    end = time.monotonic()
    gaps = [b - a for n in range(urls) for a, b in pairwise([*(mock.arrivals[n] or [0]), end]) if b > start]
    report.figure(f"{name}: p99 gap between polls", np.percentile(gaps, 99) * 1000, "ms")
    report.figure(
        f"{name}: the server's CPU", 100 * (sum(process.cpu_times()[:2]) - cpu_s) / (end - start), "% of a core"
    )
    return np.array(gaps)


async def measure(folder: str, urls: int, interval_s: float, rounds: int) -> None:
    mock = Mock()
    async with await asyncio.start_server(mock.answer, "127.0.0.1", 0, backlog=1024) as listener:
        url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        config = "".join(
            f"[[health]]\nservice = 's{n % SERVICES}'\nname = '{n}'\nurl = '{url}/{n}'\n"
            f"interval_s = {interval_s}\ntimeout_s = {interval_s / 2}\n"
            for n in range(urls)
        )
        server = await asyncio.to_thread(Server(folder, config=config).start)
        try:
            await asyncio.sleep(2 * interval_s)
            baseline = await watch(mock, server, urls, interval_s, rounds, "none hanging")
            mock.hanging = set(range(0, urls, 10))
            gaps = await watch(mock, server, urls, interval_s, rounds, "a tenth hanging")
            sources = (await asyncio.to_thread(server.http.get, "sources")).json()
        finally:
            await asyncio.to_thread(server.stop)
    right = [each for each in sources if each["state"] == ("failing" if int(each["name"]) % 10 == 0 else "working")]
    ratio = np.percentile(gaps, 99) / np.percentile(baseline, 99)
    report.target("p99 gap with a tenth hanging, over none hanging", ratio, at_most=1.05)
    report.target("longest gap, over the interval", gaps.max() / interval_s, at_most=1.1)
    report.target("share of sources in their right state", len(right) / urls, at_least=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="100 URLs at 2 s: the same rate, for 16 s")
    size = (100, 2, 3) if parser.parse_args().quick else (500, 10, 4)
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(folder, *size))
    report.finish()


if __name__ == "__main__":
    main()
