"""Imports a file from the browser, by the same code as `breakerboard import`."""

from __future__ import annotations

import io
from datetime import timedelta
from functools import partial

import streamlit as st

from collectors.files.errors import BadFile
from collectors.files.formats import table
from collectors.files.options import ImportOptions
from collectors.files.report import ImportReport
from collectors.files.storing import StoreTarget
from dashboard.pages.sources.upload import form
from dashboard.pages.sources.upload.job import ImportJob
from dashboard.ui import markup
from dashboard.visit import Visit
from model import formats
from model.times import Range

_JOB, _COLUMNS = "upload-job", "upload-columns"
_MOST_MB = 200


def draw(visit: Visit) -> None:
    markup.show(markup.heading("Import a file"))
    if visit.who().may("change"):
        with st.container(key="upload"):
            visit.apart(partial(_draw, visit))
    else:
        markup.show(markup.quiet("Importing a file needs the operator role."))


def _draw(visit: Visit) -> None:
    job: ImportJob | None = st.session_state.get(_JOB)
    busy = job is not None and not job.is_done
    file = st.file_uploader(
        "A request log or a score file, in CSV, JSON or JSON Lines. Prompts and answers in it are not stored.",
        key="upload-file",
        max_upload_size=_MOST_MB,
        on_change=lambda: st.session_state.pop(_JOB, None),
        disabled=busy,
    )
    if file is not None:
        try:
            asked = form.draw(visit, file.file_id, file.name, _columns(file.file_id, file.name, file.getvalue()))
            with st.container(horizontal=True):
                for label, dry_run in (("Import", False), ("Check only", True)):
                    if st.button(label, type="secondary" if dry_run else "primary", disabled=busy):
                        _start(visit, file.name, file.getvalue(), asked.options(), dry_run=dry_run)
        except BadFile as problem:
            return _refusal(str(problem))
    if job is not None and busy:
        visit.live(partial(_progress, job), every_s=0.5)
    elif job is not None:
        _outcome(visit, job)
    return None


def _columns(file_id: str, name: str, content: bytes) -> list[str]:
    if st.session_state.get(_COLUMNS, (None,))[0] != file_id:
        with table.opened(io.BytesIO(content), name, ImportOptions("-")) as rows:
            st.session_state[_COLUMNS] = file_id, [column for column in dict.fromkeys(rows.columns) if column]
    columns: list[str] = st.session_state[_COLUMNS][1]
    return columns


def _start(visit: Visit, name: str, content: bytes, options: ImportOptions, *, dry_run: bool) -> None:
    visit.who().require("send", options.service)
    plane = visit.context.plane
    st.session_state[_JOB] = ImportJob(
        name, content, options, None if dry_run else StoreTarget(plane.store, plane.clock)
    )
    st.rerun()


def _progress(job: ImportJob) -> None:
    if job.is_done:
        st.rerun()
    st.progress(min(job.share, 1.0), f"{job.phase}: {job.share:.0%}")


def _outcome(visit: Visit, job: ImportJob) -> None:
    report = job.report
    if report is None:
        return _refusal(job.problem)
    headline = f"Read {report.counted(report.read)}, and stored nothing." if job.is_dry else report.headline
    lines = [markup.strong(markup.name(headline)), *(markup.line(markup.name(each)) for each in report.details)]
    if not job.is_dry and (report.added or report.duplicates):
        lines.append(markup.line(markup.link(_link(visit, report), "Show the service", button=True)))
    left_out = [markup.line(markup.name(each)) for each in report.problems]
    return markup.show(
        markup.notice("info" if job.is_dry or not report.added else "good", *lines),
        markup.notice("warn", *left_out) if left_out else "",
    )


def _link(visit: Visit, report: ImportReport) -> str:
    """To the range that the file covers."""
    if report.first is None or report.last is None:
        return visit.link("service", service=report.service)
    last = visit.now() if report.untimed else min(report.last, visit.now())
    first = min(max(report.first, visit.now() - visit.context.plane.store.retention.one_hour), last)
    margin = max((last - first) / 50, timedelta(minutes=1))
    return visit.link("service", service=report.service, range_=Range(first - margin, last + margin))


def _refusal(problem: str) -> None:
    markup.show(markup.notice("bad", markup.name(f"{formats.capitalized(problem)}.")))
