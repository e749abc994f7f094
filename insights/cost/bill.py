"""What a change, or an incident, does to the bill."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from insights.cost.ledger import CostLedger
from insights.cost.request_cost import RequestCosts, Untold
from insights.stats import sequential
from model import formats
from model.changes.forecasts import Estimate
from model.config.prices import Price
from model.rollups.tally import Tally

_ENOUGH_REQUESTS = 20
_TELLS_A_RATE = timedelta(minutes=5)
# A smaller part of a request's cost is lost in how much prompts differ.
_SAME = 0.02
_Z_ANY_TIME = 4
_CUT_OFF = "A call that was cut off, or failed without its usage, may cost nothing or as much as an answer."


@dataclass(frozen=True, slots=True)
class Bill:
    """In US dollars. A figure that cannot be told has no bounds, and `summary` then says why."""

    usd_per_request_before: Estimate
    usd_per_request: Estimate
    # What it adds to a day at the present rate of requests. A saving is negative.
    added_usd_per_day: Estimate
    # Whole sentences in plain text.
    summary: str


def predicted(now: Estimate | Untold, then: Estimate | Untold, requests_per_day: float) -> Bill:
    if isinstance(then, Untold):
        return _untold(then, now)
    if isinstance(now, Untold):
        told = f"A request would cost {_amount(then)}. What one costs now cannot be told: {now.why}."
        return Bill(Estimate(), then, Estimate(), told)
    told = f"A request would cost {_amount(then)}, against {_amount(now)} now."
    return _compared(now, then, requests_per_day, told, "a day at this rate of requests")


def observed(before: CostLedger, after: CostLedger, lengths: tuple[timedelta, timedelta]) -> Bill:
    """By the request, so that a change in traffic is not put down to it. `lengths` are those of the two sides."""
    requests, length = after.tally.requests, lengths[1]
    if length < _TELLS_A_RATE:
        requests, length = requests + before.tally.requests, length + lengths[0]
    per_day = requests * timedelta(days=1) / length if length > timedelta(0) else 0
    return _observed(before, after, per_day, "a day at this rate of requests")


def of_trial(control: Sequence[Tally], trial: Sequence[Tally], prices: Mapping[str, Price], length: timedelta) -> Bill:
    """Each arm is given in the same steps of time. What a day would cost is for all requests."""
    ledgers = [CostLedger(Tally.joined(steps), prices) for steps in (control, trial)]
    was, now = RequestCosts(ledgers[0], ledgers[1:]).seen(), RequestCosts(ledgers[1], ledgers[:1]).seen()
    counts = [ledger.tally.requests for ledger in ledgers]
    if min(counts) < _ENOUGH_REQUESTS:
        return _untold(Untold("there are too few requests so far"), was)
    if isinstance(now, Untold):
        return _untold(now, was)
    if isinstance(was, Untold):
        return _untold(was, was)
    told = f"A request costs {_amount(now)}, against {_amount(was)} in the control group."
    spent = ([(t.requests, CostLedger(t, prices).cost().usd or 0, 0) for t in steps] for steps in (control, trial))
    error = sequential.error_of_gap(*(np.array(each, np.float64) for each in spent))
    if max((now.low or 0) - (was.high or 0), (was.low or 0) - (now.high or 0)) <= _Z_ANY_TIME * error:
        return Bill(was, now, Estimate(), f"{told} That is no clear difference.")
    return _compared(was, now, sum(counts) * timedelta(days=1) / length, told, "a day, if all requests ran it")


def of_incident(before: CostLedger, during: CostLedger) -> str:
    """`before` is the same length of time just before."""
    cost = during.cost()
    compared = _observed(before, during, during.tally.requests, "over this range").summary
    if cost.usd is None:
        return compared
    spent, wasted = formats.dollars(cost.usd), formats.dollars(cost.wasted_usd)
    if cost.priced_share in (None, 1):
        return f"This range cost {spent}, of which {wasted} went on attempts that gave no answer. {compared}"
    known = f", and {wasted} is known to have gone on attempts that gave no answer" if cost.wasted_usd else ""
    priced = f"{formats.percent(cost.priced_share)} of attempts are priced."
    return f"This range cost at least {spent}{known}. {priced} {compared}"


def _observed(before: CostLedger, after: CostLedger, requests: float, span: str) -> Bill:
    was, now = RequestCosts(before, [after]).seen(), RequestCosts(after, [before]).seen()
    if isinstance(now, Untold):
        return _untold(now, was)
    if min(before.tally.requests, after.tally.requests) < _ENOUGH_REQUESTS:
        return _untold(Untold("there were too few requests before or after"), was)
    if isinstance(was, Untold) or not before.lines():
        why = was.why if isinstance(was, Untold) else "no usage was reported"
        told = f"A request cost {_amount(now)}. What one cost before cannot be told: {why}."
        return Bill(Estimate(), now, Estimate(), told)
    return _compared(was, now, requests, f"A request cost {_amount(now)}, against {_amount(was)} before.", span)


def _untold(untold: Untold, before: Estimate | Untold) -> Bill:
    known = Estimate() if isinstance(before, Untold) else before
    return Bill(known, Estimate(), Estimate(), f"The effect on the bill cannot be told: {untold.why}.")


def _compared(before: Estimate, after: Estimate, requests: float, told: str, span: str) -> Bill:
    low = ((after.low or 0) - (before.high or 0)) * requests
    high = ((after.high or 0) - (before.low or 0)) * requests
    if before.estimate is not None and after.estimate is not None:
        added = (after.estimate - before.estimate) * requests
        if abs(after.estimate - before.estimate) <= _SAME * before.estimate:
            return Bill(before, after, Estimate(added, low, high), f"{told} The bill is about the same.")
        told += f" That is {formats.dollars(abs(added))} {'more' if added > 0 else 'less'} {span}."
        return Bill(before, after, Estimate(added, low, high), told)
    if low < 0 < high:
        change = f"{formats.dollars(-low)} less and {formats.dollars(high)} more"
    else:
        least, most = sorted((abs(low), abs(high)))
        change = f"{formats.dollars(least)} and {formats.dollars(most)} {'more' if high > 0 else 'less'}"
    return Bill(before, after, Estimate(None, low, high), f"{told} That is between {change} {span}. {_CUT_OFF}")


def _amount(cost: Estimate) -> str:
    if cost.estimate is not None:
        return formats.dollars(cost.estimate)
    return f"{formats.dollars(cost.low)} to {formats.dollars(cost.high)}"
