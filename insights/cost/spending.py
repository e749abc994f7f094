"""Where the money went: by path and model, for a request and for a day, and what has no price."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta

from breakerboard._protocol.records import Attempt, Record
from insights.cost.ledger import Cost, CostLedger, LedgerLine, usd_of
from model.config.prices import Price
from model.cost.cells import add_attempt
from model.rollups.tally import Cell, Metric, Tally
from model.rollups.timeline import Totals


@dataclass(frozen=True, slots=True)
class ModelSpending:
    """One model's calls on one path. `model` is None for usage that named none."""

    path: str
    model: str | None
    calls: int
    tokens: int
    # The cache's reads and writes are part of the input.
    input_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    output_tokens: int
    usd: float | None
    wasted_usd: float | None
    unpriced_calls: int
    # Any of "given", "config" and "listed".
    priced_by: list[str]


@dataclass(frozen=True, slots=True)
class Spending:
    usd_per_request: float | None
    # At the range's own rate, since the service's first request.
    usd_per_day: float | None
    shadow_usd: float | None
    # Dearest first.
    models: list[ModelSpending]
    # Attempts that were cut off at a deadline or lost a hedge, and whose usage is not known in full.
    unknown_cut_offs: int


def spending(totals: Totals, prices: Mapping[str, Price], serving: timedelta) -> Spending:
    ledger = CostLedger(totals.tally, prices)
    by_model: dict[tuple[str, str], list[LedgerLine]] = defaultdict(list)
    for line in ledger.lines():
        by_model[line.path, line.model].append(line)
    models = [_of_model(path, model, lines) for (path, model), lines in by_model.items()]
    usd, requests = ledger.usd(), totals.tally.requests
    days = serving / timedelta(days=1)
    return Spending(
        usd_per_request=usd / requests if usd is not None and requests else None,
        usd_per_day=usd / days if usd is not None and days > 0 else None,
        shadow_usd=ledger.usd(None, "shadow"),
        models=sorted(models, key=lambda each: (-(each.usd or 0), -each.tokens, each.path, each.model or "")),
        unknown_cut_offs=round(sum(_unknown_cut_offs(ledger, path) for path in totals.tally.paths)),
    )


def attempt_costs(record: Record, prices: Mapping[str, Price]) -> list[Cost]:
    """Of each of a record's attempts. `priced_share` is 1, 0, or None for one that cost nothing."""

    def cost(attempt: Attempt) -> Cost:
        values: dict[tuple[int, str, str, str], list[float]] = defaultdict(list)
        values[Metric.MISS, attempt.path, "", ""].append(0)
        add_attempt(values, attempt, "miss", record.time)
        return CostLedger(Tally(Cell(*key, len(each), sum(each)) for key, each in values.items()), prices).cost()

    return [cost(attempt) for attempt in record.attempts]


def _unknown_cut_offs(ledger: CostLedger, path: str) -> float:
    cut_off = sum(ledger.tally.count(Metric.MISS, path, cause) for cause in ("deadline", "cancelled"))
    return min(ledger.unknown(path, "miss"), cut_off)


def _of_model(path: str, model: str, lines: list[LedgerLine]) -> ModelSpending:
    tokens: Counter[str] = sum((line.tokens for line in lines), Counter())
    writes, usd = tokens["cache_write"] + tokens["cache_write_1h"], usd_of(lines)
    return ModelSpending(
        path=path,
        model=model or None,
        calls=round(sum(line.calls for line in lines)),
        tokens=tokens.total(),
        input_tokens=tokens["input"] + tokens["cached"] + writes,
        cached_tokens=tokens["cached"],
        cache_write_tokens=writes,
        output_tokens=tokens["output"],
        usd=usd,
        wasted_usd=None if usd is None else usd_of([line for line in lines if line.use in ("miss", "late")]) or 0.0,
        unpriced_calls=round(sum(line.calls for line in lines if line.pico is None)),
        priced_by=sorted({line.source for line in lines if line.pico is not None}),
    )
