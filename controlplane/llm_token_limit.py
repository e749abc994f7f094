"""Carries the hourly token limit over to a new instance, so that recycling workers does not refill it."""

from __future__ import annotations

from datetime import datetime

from store.engine.database import Store
from store.fleet import latest_reports


def hourly_tokens_left(store: Store, service: str, now: datetime) -> float | None:
    """How full the emptiest recent instance's bucket is by now, 0 to 1. Those that have signed off count too."""
    with store.read() as session:
        reporters = latest_reports.reporters(session, service, now)
    refilled = [
        min(each.report.hourly_tokens_left + max((now - each.seen_at).total_seconds(), 0) / 3600, 1)
        for each in reporters
        if each.report.hourly_tokens_left is not None
    ]
    return min(refilled, default=None)
