"""The gateway, reporting to a real Breakerboard server, beside LiteLLM's proxy, on the same mock provider.

Added latency is a percentile through the proxy less the same percentile straight to the provider, with one client.
Requests a second are with 32. The proxies take turns, so that a slow moment of the machine falls on each.
LiteLLM's Rust path serves only Anthropic's /v1/messages, so it is measured on that route, and has no target.

--quick runs one short round. `python -m benchmarks.gateway.clients` compares HTTP clients.
"""

import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.gateway import load, provider, proxies
from benchmarks.gateway.load import Case, Timings
from benchmarks.gateway.proxies import Proxy
from benchmarks.support import report
from tests.support.servers import Server
from tests.support.waiting import eventually

CASES = [Case("plain"), Case("stream", stream=True), Case("paced stream", stream=True, paced=True)]
ROUNDS, TURN_S = (1, 1.0) if "--quick" in sys.argv else (3, 2.0)
CLIENTS = 32


class Contest:
    def __init__(self, provider_port: int, ours: Proxy, theirs: Proxy, rust: Proxy) -> None:
        self.provider_port = provider_port
        self.ours, self.theirs, self.rust = self.all = ours, theirs, rust
        self.sent_through_ours = 0

    def run(self, proxy: Proxy, case: Case, clients: int, seconds: float, timings: Timings) -> Timings:
        before = len(timings.whole_ms)
        load.run(proxy.port, case.request(proxy.route, "chat"), clients, seconds, timings)
        self.sent_through_ours += len(timings.whole_ms) - before if proxy is self.ours else 0
        return timings

    def warm_up(self, case: Case) -> None:
        for proxy in self.all:
            headers = self.run(proxy, case, 4, TURN_S / 2, Timings()).last_headers
            if proxy is self.rust and b"x-litellm-rust" not in headers:
                print(f"{case.name}: LiteLLM did not say that it took its Rust path, so those figures may be Python's")

    def latency(self, case: Case) -> None:
        direct, through = Timings(), defaultdict(Timings)
        for _ in range(ROUNDS):
            load.run(self.provider_port, case.request(self.ours.route, "chat"), 1, TURN_S / 4, direct)
            for proxy in self.all:
                self.run(proxy, case, 1, TURN_S, through[proxy])
        fewest = min(len(timings.whole_ms) for timings in through.values())
        report.figure(f"{case.name}, the fewest requests behind a percentile", fewest)
        # A proxy works on a paced stream's chunks while it waits for the next, so the first word tells more there.
        waited, until = ("first_word_ms", "to the first word") if case.paced else ("whole_ms", "to the end")
        for percent, called in ((50, "median"), (99, "p99")):
            base = np.percentile(getattr(direct, waited), percent)
            added = {each: np.percentile(getattr(through[each], waited), percent) - base for each in self.all}
            self.compare(f"{case.name}, added latency {until}, {called}", added, "ms", at_most=0.25)

    def throughput(self, case: Case) -> None:
        through, processor_s = defaultdict(Timings), defaultdict(float)
        for _ in range(ROUNDS):
            for proxy in self.all:
                before = proxy.processor_s()
                self.run(proxy, case, CLIENTS, TURN_S, through[proxy])
                processor_s[proxy] += proxy.processor_s() - before
        counts = {proxy: len(timings.whole_ms) for proxy, timings in through.items()}
        rates = {proxy: count / through[proxy].seconds for proxy, count in counts.items()}
        self.compare(f"{case.name}, requests a second", rates, "", at_least=4)
        for proxy, count in counts.items():
            report.figure(
                f"{case.name}, processor time a request, {proxy.name}", processor_s[proxy] / count * 1e3, "ms"
            )

    def compare(self, name: str, values: dict[Proxy, float], unit: str, **bound: float) -> None:
        for proxy, value in values.items():
            report.figure(f"{name}, {proxy.name}", value, unit)
        report.target(f"{name}, gateway / LiteLLM", values[self.ours] / values[self.theirs], **bound)


def count_stored(server: Server, sent: int) -> None:
    """The figures hold only if the gateway did report every request."""

    def stored() -> int:
        return server.get("chat", "summary", window="1h")["requests"]

    try:
        eventually(lambda: stored() >= sent, timeout_s=20, interval_s=0.5)
    finally:
        report.target("requests stored in Breakerboard / answered", stored() / sent, at_least=1, at_most=1)


def main(folder: Path) -> None:
    with ExitStack() as stack:
        port = stack.enter_context(provider.running())
        server = stack.enter_context(Server(folder / "server"))
        contest = Contest(
            port,
            stack.enter_context(proxies.gateway(folder / "gateway", port, server.url)),
            stack.enter_context(proxies.litellm(folder / "litellm", port)),
            stack.enter_context(proxies.litellm(folder / "litellm-rust", port, rust=True)),
        )
        for case in CASES:
            contest.warm_up(case)
            contest.latency(case)
            contest.throughput(case)
        contest.compare("peak resident memory", {each: each.peak_mb() for each in contest.all}, "MB", at_most=1 / 3)
        count_stored(server, contest.sent_through_ours)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
    report.finish()
