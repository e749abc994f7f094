"""One instance of the demo's service, as a process that also makes its own share of the traffic.

Each line on standard input names the active incidents. It ends when that input does, which is also what happens when
the demo is killed. It prints one line once it serves.
"""

import asyncio
import signal
import sys
import time
from contextlib import suppress
from random import Random

import breakerboard as bb
from server.demo import app, simulation


class DemoInstance:
    def __init__(self) -> None:
        self._active = sys.stdin.readline().split()

    async def run(self, url: str) -> None:
        with app.build(lambda: self._active, url=url, startup_wait_ms=5000) as service:
            traffic = asyncio.create_task(self._make_traffic(service))
            with suppress(OSError):
                print("serving", flush=True)
            await asyncio.to_thread(self._follow_incidents)
            traffic.cancel()

    def _follow_incidents(self) -> None:
        for line in sys.stdin:
            self._active = line.split()

    async def _make_traffic(self, service: bb.Service[app.Question, str]) -> None:
        async def ask(draws: simulation.RandomDraws) -> None:
            with suppress(bb.NoAnswer):
                await app.ask(service, draws)

        rng = Random()
        async with asyncio.TaskGroup() as requests:
            while True:
                requests.create_task(ask(simulation.draw(rng, self._active)))
                await asyncio.sleep(simulation.wait_s(rng, self._active, time.time(), share=1 / simulation.INSTANCES))


if __name__ == "__main__":
    # Where Ctrl-C reaches every process of the console, the demo still stops its instances in order.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    asyncio.run(DemoInstance().run(sys.argv[1]))
