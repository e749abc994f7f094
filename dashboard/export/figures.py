"""An incident's figures as CSV: a row for each step of its charts. A figure with no data is an empty cell."""

from __future__ import annotations

from datetime import tzinfo

from dashboard.ui.csv_text import CsvCell, csv_bytes
from insights.traffic.summary import Summary
from queries.incident import Incident


def figures_csv(incident: Incident, zone: tzinfo) -> bytes:
    rows = [_row(incident, step, zone) for step in incident.steps]
    # The steps reach a little past the range, so they may name what its summary does not.
    header = list({column: None for row in (_row(incident, incident.summary, zone), *rows) for column in row})
    return csv_bytes(header, ([row.get(column) for column in header] for row in rows))


def _row(incident: Incident, step: Summary, zone: tzinfo) -> dict[str, CsvCell]:
    row: dict[str, CsvCell] = {
        "start": step.start.astimezone(zone),
        "end": step.end.astimezone(zone),
        "requests": step.requests,
        "failed": step.failed,
        "primary_share": _rounded(step.primary_share),
        "fallback_share": _rounded(step.fallback_share),
        "failed_share": _rounded(step.failed_share),
        "total_ms_p50": step.total_ms.p50,
        "total_ms_p95": step.total_ms.p95,
        "total_ms_p99": step.total_ms.p99,
    }
    row |= {f"score {name}": _rounded(blend.mean) for name, blend in step.scores.items()}
    for path, figures in step.paths.items():
        row[f"{path}: answered"] = figures.answered
        row[f"{path}: latency_ms_p95"] = figures.latency_ms.p95
        causes = {**dict.fromkeys(getattr(incident.summary.paths.get(path), "causes", ()), 0), **figures.causes}
        row |= {f"{path}: cause {cause}": count for cause, count in causes.items()}
        for name, score in figures.scores.items():
            row[f"{path}: score {name}"], row[f"{path}: scored {name}"] = _rounded(score.mean), score.count
    made = [each for each in incident.changes if step.start <= each.change.time < step.end]
    row["changes"] = "; ".join(f"Version {each.change.version}: {each.description}" for each in made)
    row["actors"] = "; ".join(each.change.actor for each in made)
    row["reasons"] = "; ".join(each.change.reason for each in made)
    return row


def _rounded(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.6g}")
