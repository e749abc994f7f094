"""What a record adds to the rollups of its cost. Every amount is a whole number, so that groups add up exactly.

A list price is applied here, since it depends on each call's time and length. The config file's prices are applied
when the cells are read, so the tokens are kept beside the money.

| metric    | name                                        | detail          | count       | total        |
| COST      | the model                                   | USE:SOURCE      | model calls | nano-dollars |
| USAGE     | the model                                   | USE:SOURCE:KIND |             | tokens       |
| ACCOUNTED | a line "=MODEL" for each with no list price | USE:ACCOUNTING  | attempts    |              |

That line is "<MODEL" for a call with no count of output, which is whole only at a price that charges for none.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from datetime import datetime
from math import isclose
from typing import Literal

from msgspec.structs import force_setattr, replace

from breakerboard._protocol.records import CUT_OFF, MOST_MODEL_CALLS, Attempt, ModelCall, Record
from model.cost.list_prices import TokenCounts, list_price
from model.labels import OTHER
from model.rollups.tally import Metric
from model.times import utc_now

# The attempt that answered, one that did not, the rest of one that was left to finish, and a shadow call.
AttemptUse = Literal["answer", "miss", "late", "shadow"]
# Where a call's cost is from: the sender, the list, nowhere yet, or nowhere ever, since only a total was reported.
CostSource = Literal["given", "listed", "unlisted", "unsplit"]
# told: all of its usage is known. free: it was made, and used nothing. unmade: the path was passed over.
# An attempt of a request with none of these is unknown. Shadow calls are counted as `untold` then.
Accounting = Literal["told", "free", "unmade", "untold"]

COST_METRICS = (Metric.COST, Metric.USAGE, Metric.ACCOUNTED)
_COST, _USAGE, _ACCOUNTED = (metric.value for metric in COST_METRICS)
_UNMADE = frozenset({"skipped", "breaker_open", "forced_open", "rate_limited", "shed", "saturated"})
# A provider does not bill for a call that it turns down. 408 and 504 are timeouts, behind which it may have worked.
_TURNED_DOWN = re.compile(r"\b(?!408|504)[45]\d\d$")
_TIMEOUT = re.compile(r"timed?_?out|\b(?:408|504)$", re.IGNORECASE)

_Values = dict[tuple[int, str, str, str], list[float]]


def add_cost(values: _Values, record: Record) -> None:
    """`values` makes a list for any metric, path, name and detail. The lists are then counted and summed."""
    if record.kind != "request":
        return add_attempt(values, record, record.kind, record.time)
    for attempt in record.earlier_attempts:
        add_attempt(values, attempt, "miss", record.time)
    return add_attempt(values, record, "answer" if record.cause is None else "miss", record.time)


def add_attempt(values: _Values, attempt: Attempt, use: AttemptUse, at: datetime | None) -> None:
    path, unlisted = attempt.path, []
    standing: Accounting = "untold"
    calls = model_calls(attempt)
    # What a given total has beyond its parts. A late record's may repeat that of the attempt which it continues.
    unsplit = max(0, round(attempt.tokens - sum(map(_total, calls)))) if attempt.tokens and use != "late" else 0
    if calls:
        is_whole = not attempt.usage_partial and not any(map(_TIMEOUT.search, attempt.retries))
        if attempt.model_calls and attempt.cost_usd is not None and not _add_up(calls, attempt.cost_usd):
            # The sender's sum wins, and cannot be shared out. So it stands under the attempt's own model.
            calls = [ModelCall(attempt.model, cost_usd=attempt.cost_usd), *(replace(c, cost_usd=0) for c in calls)]
        for call in calls:
            model, tokens = call.model or "", _token_counts(call)
            source: CostSource = "given"
            if call.cost_usd is not None:
                nano: int | None = round(call.cost_usd * 1e9)
            else:
                nano = list_price(model, tokens, at or utc_now())
                source = "unlisted" if nano is None else "listed"
                is_whole = is_whole and not unsplit and _is_whole(call, attempt.cause)
                if nano is None:
                    unlisted.append(f"{'<' if call.output_tokens is None else '='}{model}")
                elif call.output_tokens is None and is_whole:
                    is_whole = list_price(model, tokens._replace(output=10**6), at or utc_now()) in (None, nano)
            values[_COST, path, model, f"{use}:{source}"].append(float(nano or 0))
            for kind, count in zip(TokenCounts._fields, tokens, strict=True):
                if count:
                    values[_USAGE, path, model, f"{use}:{source}:{kind}"].append(count)
        standing = "told" if is_whole else "untold"
    elif not attempt.tokens and not attempt.usage_partial:
        standing = _without_usage(attempt)
    if unsplit:
        values[_USAGE, path, "", f"{use}:unsplit:total"].append(unsplit)
    if standing != "untold" or use == "shadow":
        needs = "\n".join(sorted(set(unlisted))) if unlisted and standing == "told" else ""
        values[_ACCOUNTED, path, needs, f"{use}:{standing}"].append(0)


def model_calls(attempt: Attempt) -> Sequence[Attempt | ModelCall]:
    """Those that can be priced. An attempt that lists none is one itself."""
    if listed := attempt.model_calls and [call for call in attempt.model_calls if _has_usage(call)]:
        return listed
    return (attempt,) if _has_usage(attempt) else ()


def blur_models(attempt: Attempt, refused: Collection[str]) -> None:
    """Prices the calls of models past the limit as those of `(other)`. The attempt keeps its own `model`, a label."""
    calls = attempt.model_calls or (_as_call(attempt),)
    if any(call.model in refused for call in calls):
        blurred = (replace(call, model=OTHER) if call.model in refused else call for call in calls)
        force_setattr(attempt, "model_calls", tuple(blurred))


def with_calls_of(tries: Sequence[Attempt]) -> Attempt:
    """The last try, with the usage of each kept apart, since a price may depend on one prompt's length."""
    calls = [_as_call(each) for each in tries if _has_usage(each)]
    if not any(map(_has_usage, tries[:-1])):
        return tries[-1]
    is_partial = len(calls) > MOST_MODEL_CALLS or (not _has_usage(tries[-1]) and _without_usage(tries[-1]) == "untold")
    return replace(tries[-1], model_calls=tuple(calls[:MOST_MODEL_CALLS]), cost_usd=None, usage_partial=is_partial)


def _as_call(attempt: Attempt) -> ModelCall:
    return ModelCall(**{name: getattr(attempt, name, None) for name in ModelCall.__struct_fields__})


def _add_up(calls: Sequence[Attempt | ModelCall], usd: float) -> bool:
    return all(call.cost_usd is not None for call in calls) and isclose(sum(call.cost_usd or 0 for call in calls), usd)


def _has_usage(call: Attempt | ModelCall) -> bool:
    return bool(call.input_tokens or call.output_tokens) or call.cost_usd is not None


def _total(call: Attempt | ModelCall) -> float:
    cache = (call.cached_tokens or 0) + (call.cache_write_tokens or 0)
    return max(call.input_tokens or 0, cache) + (call.output_tokens or 0)


def _token_counts(call: Attempt | ModelCall) -> TokenCounts:
    cached, writes = round(call.cached_tokens or 0), round(call.cache_write_tokens or 0)
    for_an_hour = min(writes, round(call.cache_write_1h_tokens or 0)) if isinstance(call, ModelCall) else 0
    plain = max(0, round(call.input_tokens or 0) - cached - writes)
    return TokenCounts(plain, cached, writes - for_an_hour, for_an_hour, round(call.output_tokens or 0))


def _is_whole(call: Attempt | ModelCall, cause: str | None) -> bool:
    """Input that is less than its cached part was counted some other way, so what else it held is unknown."""
    if call.input_tokens is None or (call.output_tokens is None and cause in CUT_OFF):
        return False
    return call.input_tokens >= (call.cached_tokens or 0) + (call.cache_write_tokens or 0)


def _without_usage(attempt: Attempt) -> Accounting:
    cause = attempt.cause
    if cause is None:
        return "untold" if attempt.tokens is None else "free"
    if cause in _UNMADE or (cause == "budget" and not attempt.latency_ms):
        return "unmade"
    if cause in ("deadline", "budget") or any(map(_TIMEOUT.search, attempt.retries)):
        return "untold"
    return "free" if attempt.tokens is not None or _TURNED_DOWN.search(attempt.error or "") else "untold"
