"""Imports a file from the browser, by the same code as `breakerboard import`."""

from __future__ import annotations

import io
from collections.abc import Sequence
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
# A file up to this size is read again at each change of the form.
_PREVIEWED_BYTES = 2 * 2**20
_PREVIEW_WAIT_S = 1


def draw(visit: Visit) -> None:
    markup.show(markup.heading("Import a file"))
    if visit.who().may("change"):
        with st.container(key="upload"):
            visit.apart(partial(_draw, visit))
    else:
        markup.show(markup.quiet("Importing a file needs the operator role."))


def forget_outcome() -> None:
    st.session_state.pop(_JOB, None)


def _draw(visit: Visit) -> None:
    job: ImportJob | None = st.session_state.get(_JOB)
    is_storing = job is not None and not (job.is_dry or job.is_done)
    file = st.file_uploader(
        "A request log or a score file, in CSV, JSON or JSON Lines. Prompts and answers in it are not stored.",
        key="upload-file",
        max_upload_size=_MOST_MB,
        on_change=forget_outcome,
        disabled=is_storing,
    )
    is_running = is_storing
    if file is not None:
        try:
            is_running |= _draw_form(visit, file.file_id, file.name, file.getvalue(), is_storing)
        except BadFile as problem:
            _refusal(str(problem))
            if not is_storing:
                return
    if (job := st.session_state.get(_JOB)) is None:
        return
    # The job may have ended since the buttons were disabled for it. Its progress then draws the page again.
    if is_running or not job.is_done:
        visit.live(partial(_progress, job), every_s=0.5)
    else:
        _outcome(visit, job)


def _draw_form(visit: Visit, file_id: str, name: str, content: bytes, is_storing: bool) -> bool:
    """Returns whether a job was running when the buttons were drawn."""
    rows = form.draw_rows(file_id) if table.holds_json(io.BytesIO(content), name) else []
    asked = form.draw(visit, file_id, rows, _columns(file_id, name, content, rows))
    options = asked.options()
    form.draw_command(visit, name, options)
    job: ImportJob | None = st.session_state.get(_JOB)
    is_running = job is not None and not job.is_done
    if job is not None and not is_running and _differ(job, options):
        job = st.session_state[_JOB] = None
    is_small = _size(name, content) <= _PREVIEWED_BYTES
    if job is None and is_small:
        job = st.session_state[_JOB] = ImportJob(name, content, options, None)
        job.wait(_PREVIEW_WAIT_S)
        is_running = not job.is_done
    is_previewed = is_small or (job is not None and not is_running)
    with st.container(horizontal=True, vertical_alignment="center"):
        replace = job is not None and job.may_replace
        label = "Replace the earlier import" if replace else "Import"
        wants_import = st.button(label, type="primary", disabled=is_storing or not is_previewed)
        wants_check = st.button("Check only", disabled=is_running)
        if not is_previewed and job is None:
            markup.show(markup.quiet("The file is large. Check it first, to see how it will be read."))
    if wants_import and not asked.service:
        _refusal("choose a service, or type the name of a new one")
    elif wants_import and is_previewed and not is_storing:
        target = StoreTarget(visit.context.plane.store, visit.context.plane.clock, visit.who())
        _start(ImportJob(name, content, options, target, replace=replace))
    elif wants_check and not is_storing:
        _start(ImportJob(name, content, options, None))
    return is_running


def _differ(job: ImportJob, options: ImportOptions) -> bool:
    """A file is read the same for any service, so naming one does not undo its check."""
    return job.options.arguments() != options.arguments() or (not job.is_dry and job.options.service != options.service)


def _size(name: str, content: bytes) -> int:
    """A gzip file ends with the size of what it holds."""
    return max(len(content), int.from_bytes(content[-4:], "little") if name.lower().endswith(".gz") else 0)


def _columns(file_id: str, name: str, content: bytes, rows: Sequence[str]) -> list[str]:
    if st.session_state.get(_COLUMNS, (None,))[0] != (file_id, rows):
        with table.opened(io.BytesIO(content), name, ImportOptions("-", rows=rows)) as found:
            st.session_state[_COLUMNS] = (file_id, rows), [column for column in dict.fromkeys(found.columns) if column]
    columns: list[str] = st.session_state[_COLUMNS][1]
    return columns


def _start(job: ImportJob) -> None:
    st.session_state[_JOB] = job
    st.rerun()


def _progress(job: ImportJob) -> None:
    if job.is_done:
        st.rerun()
    st.progress(min(job.share, 1.0), f"{job.phase}: {job.share:.0%}")


def _outcome(visit: Visit, job: ImportJob) -> None:
    report = job.report
    if job.may_replace:
        offer = f"{formats.capitalized(job.problem)}. Nothing was added. This reading can take its place."
        return markup.show(markup.notice("warn", markup.name(offer)))
    if report is None:
        return _refusal(job.problem)
    headline = f"Read {report.counted(report.read)}, and stored nothing." if job.is_dry else report.headline
    lines = [markup.strong(markup.name(headline)), *(markup.line(markup.name(each)) for each in report.details)]
    if not job.is_dry and (report.added or report.duplicates):
        lines.append(markup.line(markup.link(_link(visit, report), "Show the service", button=True)))
    troubles = [markup.line(markup.name(each)) for each in (*report.warnings, *report.problems)]
    markup.show(
        markup.notice("info" if job.is_dry or not report.added else "good", *lines),
        markup.notice("warn", *troubles) if troubles else "",
    )
    if job.is_dry and report.first_rows:
        _first_rows(report.first_rows)
    return None


def _first_rows(rows: Sequence[dict[str, str]]) -> None:
    cells = ([markup.name(cell) for cell in row.values()] for row in rows)
    numeric = [index for index, header in enumerate(rows[0]) if header in ("Latency", "Value")]
    heading = markup.heading("The first rows, as they will be read", level=3)
    markup.show(heading, markup.table(list(rows[0]), cells, numeric=numeric))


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
