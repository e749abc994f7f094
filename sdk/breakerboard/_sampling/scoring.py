"""Sends a sample of answers to the app's scorer."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextvars import copy_context
from typing import Any

from breakerboard._client.buffer import SendBuffer
from breakerboard._concurrency.background import Background, call_within
from breakerboard._concurrency.workers import Workers
from breakerboard._log import Warnings
from breakerboard._runtime.context import RequestContext
from breakerboard._runtime.path_runtime import PathRuntime
from breakerboard._runtime.run_context import current_run

Scores = Mapping[str, float | None]
Scorer = Callable[[Any, Any], Scores | Coroutine[Any, Any, Scores | None] | None]

MAX_JUDGES = 4
MAX_AWAITING_JUDGE = 200
JUDGE_WITHIN_S = 120


class Scoring:
    def __init__(
        self, paths: Sequence[PathRuntime], scorer: Scorer | None, buffer: SendBuffer, warnings: Warnings
    ) -> None:
        self._scorer = scorer
        self._buffer = buffer
        self._warnings = warnings
        self.pools = {path: Background("scoring", MAX_JUDGES, MAX_AWAITING_JUDGE) for path in paths}
        self._scorers = Workers("scorer", 2 * MAX_JUDGES * len(paths))

    def start(self, call: RequestContext, path: PathRuntime, value: Any) -> None:
        if self._buffer.open and not self.pools[path].start(self._judge, call, value):
            self._buffer.count_failed_judgement()

    async def _judge(self, call: RequestContext, value: Any) -> None:
        assert self._scorer is not None
        current_run.set(None)
        try:
            args = (call.as_sent(for_later=True), value)
            scores = await call_within(JUDGE_WITHIN_S, self._scorer, args, copy_context(), call.driver, self._scorers)
            judged = scores is None or self._buffer.add_scores(call.id, dict(scores))
        except Exception as error:
            self._warnings.once("scorer", f"the scorer failed with {error!r}; such answers stay unscored")
            judged = False
        if not judged:
            self._buffer.count_failed_judgement()
