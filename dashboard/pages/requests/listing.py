"""The list of requests. Each row opens in the browser, with no trip to the server."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from itertools import islice

from markupsafe import Markup

from breakerboard._protocol.records import FROM_CALL, Record, RunCall
from dashboard.label_choice import LabelChoice
from dashboard.pages.requests import bars, cost
from dashboard.ui import colors, markup
from dashboard.visit import Visit
from insights.fleet.chain import PathChain
from insights.traffic.outcomes import classify_record
from insights.traffic.waterfall import waterfall
from model import formats
from model.causes import cause_label
from model.labels import labels_of
from model.times import Range
from queries.requests import trace_link

_MOST_LABELS = 40
_AROUND = timedelta(minutes=1)
_LONGEST_RUN = timedelta(hours=6)


def table(visit: Visit, records: Sequence[Record], chain: PathChain, trace_url: str | None, *, opened: bool) -> str:
    paths = chain.paths
    falls = [waterfall(record) for record in records]
    longest_ms = max(each.length_ms for each in falls)
    zone = visit.zone.name(records[0].time or visit.now())
    shown = visit.labels.by
    titles = (f"Time ({zone})", "Last path", "Outcome", "Attempts", "Waited", "Scores", shown or "Instance")
    rows = (
        Markup('<details class="bb-request"{}><summary>{}</summary><div class="bb-opened">{}{}</div></details>').format(
            " open" if opened else "",
            _cells(
                _time(visit, record, zone),
                markup.swatch(colors.path_color(paths, record.path), record.path),
                _outcome(record, chain.primary),
                bars.run_strip(record.run_calls, paths, longest_ms)
                if record.run_calls
                else bars.strip(fall, paths, longest_ms),
                formats.latency(record.total_ms),
                _scores(record),
                markup.name(labels_of(record).get(shown or "instance", "")),
            ),
            _run_calls(visit, record, paths) if record.run_calls else bars.waterfall(fall, paths),
            markup.join([_labels(visit, record), _facts(visit, record, trace_url)]),
        )
        for record, fall in zip(records, falls, strict=True)
    )
    return markup.tag("div", "bb-requests", markup.tag("div", "bb-titles bb-quiet", _cells(*titles)), *rows)


def _run_calls(visit: Visit, run: Record, paths: Sequence[str]) -> Markup:
    def named(call: RunCall) -> Markup:
        name = markup.name(call.service)
        return markup.link(_request_url(visit, run, call.service, call.id), name) if call.id else name

    ended = markup.line(markup.badge("bad", "The run ended with ", markup.name(run.error))) if run.error else ""
    is_own = run.cause not in FROM_CALL
    return markup.join([bars.run_waterfall(run.run_calls, paths, run.total_ms or 0, named), ended if is_own else ""])


def _request_url(visit: Visit, near: Record, service: str, request_id: str) -> str:
    """Of a run's call or a call's run. A record's time is that of its end."""
    ended = near.time or visit.now()
    after = _LONGEST_RUN if near.in_run and near.in_run.id == request_id else _AROUND
    range_ = Range(ended - timedelta(milliseconds=near.total_ms or 0) - _AROUND, ended + after)
    return visit.link("requests", {"id": request_id}, service=service, range_=range_, labels=LabelChoice())


def _cells(*cells: str) -> Markup:
    return markup.join(markup.tag("div", "", cell) for cell in cells)


def _time(visit: Visit, record: Record, zone: str) -> Markup:
    time = record.time or visit.now()
    local = visit.zone.local(time)
    other_zone = "" if visit.zone.name(time) == zone else f" {visit.zone.name(time)}"
    return markup.join(
        [f"{local.day} {local:%b %H:%M:%S}", markup.quiet(f".{local.microsecond // 1000:03}{other_zone}")]
    )


def _outcome(record: Record, primary: str | None) -> Markup:
    outcome, cause = classify_record(record, primary), record.cause or record.attempts[0].cause
    why = markup.join([": ", markup.name(cause_label(cause).lower())]) if cause else ""
    if outcome.routed or outcome.refused:
        return markup.badge("quiet", "Routed on purpose" if outcome.routed else "Refused on purpose")
    if outcome.failed:
        return markup.badge("bad", "No answer", why)
    return markup.badge("warn", "Fell back", why) if outcome.fell_back else markup.quiet("Answered")


def _scores(record: Record) -> Markup:
    return markup.join(
        markup.line(markup.quiet(markup.name(name)), f" {formats.score(value)}")
        for name, value in sorted(record.scores.items())
    )


def _labels(visit: Visit, record: Record) -> str:
    """Each leads to the requests that share it."""
    parts = [
        markup.tag(
            "span",
            "",
            markup.quiet(markup.name(name), " "),
            markup.link(
                visit.link("requests", labels=LabelChoice(((name, value),), visit.labels.by)), markup.name(value)
            ),
        )
        for name, value in islice(labels_of(record).items(), _MOST_LABELS)
    ]
    return markup.tag("div", "bb-facts", *parts) if parts else ""


def _facts(visit: Visit, record: Record, trace_url: str | None) -> Markup:
    facts = {
        "Request id": record.id,
        "Cost": cost.text(record, visit.context.plane.settings(record.service).prices),
        "Config version": None if record.config_version is None else str(record.config_version),
        "Load level": record.level,
        "Trace id": record.trace_id,
    }
    parts = [
        markup.tag("span", "", markup.quiet(f"{name} "), markup.name(fact)) for name, fact in facts.items() if fact
    ]
    if run := record.in_run:
        to_run = markup.link(_request_url(visit, record, run.service, run.id), markup.name(run.service))
        parts.insert(0, markup.tag("span", "", markup.quiet("In a run of "), to_run))
    if url := trace_link(trace_url, record):
        opening = '<a class="bb-button" href="{}" target="_blank" rel="noopener noreferrer">Open trace</a>'
        parts.append(Markup(opening).format(url))
    elif record.trace_id:
        parts.append(markup.quiet("Set this service's trace_url to link to your trace viewer."))
    if record.id and record.time:
        around = Range(record.time - _AROUND, record.time + _AROUND)
        parts.append(markup.link(visit.link("requests", {"id": record.id}, range_=around), "Link to this request"))
    return markup.tag("div", "bb-facts", *parts)
