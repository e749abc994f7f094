"""Puts things into a store and reads them back with no server, at a fixed time."""

from datetime import UTC, datetime, timedelta

import msgspec

from breakerboard._protocol.records import Record, Score
from breakerboard._protocol.reports import Report
from controlplane.plane import ControlPlane
from model.access import LOCAL
from model.records import Origin, RequestFilter
from model.reports import ReceivedReport
from model.times import Range
from store.fleet import latest_reports
from store.requests import ingest, scores, search
from store.requests.receipts import receipt

NOW = datetime(2026, 3, 10, 12, 0, 5, tzinfo=UTC)
SERVICE = "rag"


def ago(**length):
    return NOW - timedelta(**length)


def later(**length):
    return NOW + timedelta(**length)


def record(**fields):
    return {"service": SERVICE, "path": "primary", "latency_ms": 100, "time": ago(seconds=1), **fields}


def fell_back(**fields):
    earlier = [{"path": "primary", "cause": "deadline", "latency_ms": 800}]
    return record(**{"path": "fallback", "latency_ms": 300, "earlier_attempts": earlier, **fields})


def add(store, records, now=NOW, origin=Origin.RECORDS, imported=False):
    typed = msgspec.convert(list(records), list[Record])
    with store.write() as session:
        return receipt(ingest.add_records(session, typed, now, store.retention, origin, imported=imported))


def score(store, request_id, value, name="faithfulness", now=NOW):
    with store.write() as session:
        return receipt(scores.add_scores(session, [Score(SERVICE, request_id, name, value)], now))


def report(store, instance, now=NOW, kind="instance", **fields):
    with store.write() as session:
        reporter = ReceivedReport(SERVICE, kind, instance, msgspec.convert(fields, Report), now)
        return latest_reports.save(session, [reporter], now)[0]


def view(store, now=NOW):
    return ControlPlane(store, clock=lambda: now).view(LOCAL, SERVICE)


def summary(store, start=None, end=NOW):
    with view(store) as service:
        return service.summary(Range(start or ago(hours=1), end))


def raw_page(store, limit=1000, after=None, start=None, **only):
    with store.read() as session:
        range_ = Range(start or ago(days=500), later(days=500))
        return search.find(session, SERVICE, range_, RequestFilter(**only), limit=limit, after=after)
