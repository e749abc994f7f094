"""What polling a Prometheus and scraping `/metrics` share."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import TypeVar

from breakerboard._protocol.reports import BreakerReport, CheckReport, CheckStatus
from collectors.polling.poller import Poller, PollResult, listed
from collectors.prometheus.config import MetricsSource
from collectors.prometheus.corrections.watch import LedgerWatch
from collectors.prometheus.cursor_store import CursorStore, counted_by, interpreter_of
from collectors.prometheus.interpreter import UNLABELLED, Counted
from collectors.prometheus.matching import Matching
from model.formats import counted
from store.engine.database import Store
from store.rollups.corrections import Ledger
from store.rollups.counters import Cursor

T = TypeVar("T")


async def off_the_loop(work: Callable[[], T]) -> T:
    """On a thread of its own. In a pool, sources that hang would hold up other work, and the server's exit."""
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=run, name="source", daemon=True).start()
    return await asyncio.wrap_future(future)


class MetricsPoller(Poller):
    def __init__(self, source: MetricsSource, everyone: Sequence[MetricsSource], store: Store | None) -> None:
        """`everyone` is all metrics sources in the config file. With no store, nothing is kept."""
        super().__init__(source)
        self._paths = source.paths
        self._counted_by = counted_by(source, everyone)
        self.interpreter = interpreter_of(source, everyone)
        self.matching = Matching(source, self.interpreter)
        self.cursors = CursorStore(store, source, everyone)
        self.watch = LedgerWatch(store, source.service, everyone) if store else None
        self.ledger = Ledger()

    def cursor(self, earliest_ms: int) -> Cursor:
        """Blocks. It looks for corrected queries first, so that none is missed for what is counted next."""
        self.ledger = self.watch.ledger() if self.watch else self.ledger
        formerly = [name for each in self.ledger.writers if each.name == self.name for name in each.formerly]
        return self.cursors.cursor(earliest_ms, formerly)

    def finding(
        self,
        window: Counted,
        cursor: Cursor,
        breakers: list[BreakerReport],
        targets: Mapping[str, str | None],
        *,
        is_current: bool = True,
    ) -> PollResult:
        """`targets` has each replica that is scraped, with why it cannot be."""
        rules = self.interpreter.rules
        found = [f"{window.series:,} series"] if window.series else []
        found += [f"paths {listed(sorted(window.paths))}"] if window.paths else []
        found += [f"scores {listed(window.scores)}"] if window.scores else []
        found += [counted(len({each.name for each in breakers}), "breaker")] if breakers else []
        finding = PollResult(rules.system, "; ".join(found), None, list(window.notes), self._health(targets), breakers)
        finding.error = self.matching.fault(cursor)
        finding.notes += self.matching.notes(cursor, is_current=is_current)
        finding.notes += self.watch.notes(self.ledger, self.name) if self.watch else []
        if rules.counts and not self._counted_by:
            has_found = self.matching.has_found_traffic(cursor)
            finding.counting = "behind" if not is_current else "current" if has_found else "unmatched"
        if not found:
            queries = [*self.interpreter.counter_queries, *self.interpreter.state_queries]
            finding.found = "nothing"
            hint = " any more" if finding.counting == "current" else "; check the selector and the metrics' names"
            finding.error = finding.error or f"no series matches {listed(map(str, queries), 1)}{hint}"
            return finding
        if self._counted_by:
            finding.notes.append(f"Its calls are not counted, since {self._counted_by.name} counts the same ones")
        elif rules.counts and not rules.counts_requests:
            finding.notes.append(
                'It counts attempts, which give no fallback share. If each request makes one, set counts = "requests"'
            )
        named = {*window.paths, *(each.name for each in breakers)}
        if UNLABELLED in named:
            finding.notes.append(f"Some series lack the label {rules.path_label}; set path_label")
        elif unseen := [path for path in self._paths if path not in named]:
            finding.notes.append(f"No series has yet been seen for {listed(unseen)}")
        # A score whose _count matches nothing has been named above.
        if unscored := [name for name in self.matching.counted_scores() if name not in window.scores]:
            finding.notes.append(f"No _sum has yet been seen for {listed(unscored)}")
        return finding

    def _health(self, targets: Mapping[str, str | None]) -> list[CheckReport]:
        """That Prometheus answers says nothing of the service. That its replicas can be scraped does."""
        down = [name for name, why in targets.items() if why]
        status: CheckStatus = "healthy" if targets else "unknown"
        if down:
            status = "down" if len(down) == len(targets) else "degraded"
        own = CheckReport(self.name, status, error=f"cannot be scraped: {listed(down)}" if down else None)
        worst_first = sorted(targets.items(), key=lambda target: (not target[1], target[0]))
        return [own, *(CheckReport(name, "down" if why else "healthy", error=why) for name, why in worst_first)]
