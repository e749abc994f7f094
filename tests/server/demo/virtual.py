"""Runs the demo's service on the real SDK, in time that jumps ahead whenever everything waits."""

import asyncio
from random import Random

import breakerboard as bb
from benchmarks.support.virtual_time import loop_and_clock
from server.demo import app, simulation


class VirtualDemo:
    def __init__(self, *active):
        self.active = set(active)
        self._loop, clock = loop_and_clock()
        self._rng = Random(1)
        self.clock = clock
        self.service = app.build(lambda: self.active, clock.now, url="", clock=clock)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._loop.close()

    def ask(self, draws):
        """The attempts of one request."""
        return self._loop.run_until_complete(self._ask(draws))

    def traffic(self, seconds):
        """The last attempt of each request of the whole fleet."""

        async def send():
            asked, until = [], self._loop.time() + seconds
            while self._loop.time() < until:
                asked.append(asyncio.create_task(self._ask(simulation.draw(self._rng, self.active))))
                await asyncio.sleep(simulation.wait_s(self._rng, self.active, self._loop.time()))
            return [attempts[-1] for attempts in await asyncio.gather(*asked)]

        return self._loop.run_until_complete(send())

    async def _ask(self, draws):
        try:
            return (await app.ask(self.service, draws)).attempts
        except bb.NoAnswer as refusal:
            return refusal.attempts


def share(last_attempts, outcome):
    """`outcome` is the path that answered, or the cause if none did."""
    return sum((each.cause or each.path) == outcome for each in last_attempts) / len(last_attempts)
