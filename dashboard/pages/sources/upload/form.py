"""What the command takes as options. Each label carries its option's name, since messages about a file use those."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import streamlit as st

from collectors.files.column_guessing import score_in, usual_column
from collectors.files.errors import BadFile
from collectors.files.options import Column, ImportOptions, zone_named
from dashboard.visit import Visit

_FIELDS = {"latency_ms": "Latency", "path": "Path", "time": "Time", "id": "Request id", "error": "Error"}
_UNITS = ("milliseconds", "seconds")
_DECIMALS = {"point": "1,234.5", "comma": "1.234,5"}
_ORDERS = {"dmy": "Day first", "mdy": "Month first"}
_WIDTH = 215


@dataclass(frozen=True, slots=True)
class ImportForm:
    service: str
    path: str
    # Only those that differ from what the columns' names say.
    columns: dict[str, str]
    unit: str | None
    scores: Sequence[str]
    decimal: str | None
    date_order: str | None
    zone: str

    def options(self) -> ImportOptions:
        """Raises `BadFile`."""
        if not self.service:
            raise BadFile("choose a service, or type the name of a new one")
        if self.columns.get("latency_ms") and self.unit is None:
            raise BadFile("choose the unit of the latency column")
        columns = {field: Column(name, self._is_seconds(field)) for field, name in self.columns.items()}
        scores = {score_in(column) or column: column for column in self.scores}
        zone = zone_named(self.zone)
        return ImportOptions(self.service, self.path or None, columns, scores, self.decimal, self.date_order, zone)

    def arguments(self) -> Iterator[str]:
        maps = [f"{field}={name}{':s' if self._is_seconds(field) else ''}" for field, name in self.columns.items()]
        for option, value in (
            ("--service", self.service or "SERVICE"),
            ("--path", self.path),
            *(("--map", each) for each in maps),
            *(("--score", f"{score_in(column) or column}={column}") for column in self.scores),
            ("--decimal", self.decimal),
            ("--date-order", self.date_order),
            ("--timezone", self.zone),
        ):
            if value:
                yield from (option, value)

    def _is_seconds(self, field: str) -> bool:
        return field == "latency_ms" and self.unit == "seconds"


def draw(visit: Visit, file_id: str, file_name: str, columns: Sequence[str]) -> ImportForm:
    with st.container(horizontal=True):
        service = st.selectbox(
            "Service",
            visit.context.plane.service_names(visit.who()),
            index=None,
            placeholder="Choose, or type a new one",
            accept_new_options=True,
            key="upload-service",
            width=_WIDTH,
        )
        path = st.text_input("Path, if a row has none `--path`", key="upload-path", width=_WIDTH)
        usual_scores = [column for column in columns if score_in(column)]
        scores = st.multiselect(
            "Score columns `--score`", columns, usual_scores, key=f"upload-scores-{file_id}", placeholder="None"
        )
    mapped, unit = _mapping(file_id, columns)
    with st.container(horizontal=True):
        decimal = _choose("Numbers `--decimal`", _DECIMALS, f"upload-decimal-{file_id}")
        order = _choose("Dates `--date-order`", _ORDERS, f"upload-order-{file_id}")
        zone = st.text_input("Time zone `--timezone`", placeholder="UTC", key="upload-zone", width=_WIDTH)
    asked = ImportForm((service or "").strip(), path.strip(), mapped, unit, scores, decimal, order, zone.strip())
    with st.expander("The same from a terminal, for a file of any size"):
        command = ["breakerboard", "import", f"./{file_name}", *asked.arguments(), "--url", visit.context.url]
        st.code(shlex.join(command), "bash", wrap_lines=True)
    return asked


def _mapping(file_id: str, columns: Sequence[str]) -> tuple[dict[str, str], str | None]:
    mapped, unit = {}, None
    with st.container(horizontal=True):
        for field, label in _FIELDS.items():
            usual = usual_column(columns, field)
            key = f"upload-{field}-{file_id}"
            st.session_state.setdefault(key, usual)
            chosen = st.selectbox(
                f"{label} `--map {field}`",
                columns,
                index=None,
                placeholder="None",
                key=key,
                width=_WIDTH,
            )
            if chosen != usual:
                mapped[field] = chosen or ""
            if field == "latency_ms" and mapped.get(field):
                named = re.search(r"(?i)[\W_](m?)s\W?$", mapped[field])
                index = None if named is None else 0 if named[1] else 1
                unit = st.selectbox("Unit", _UNITS, index, key=f"{key}-{chosen}", placeholder="Choose", width=150)
    return mapped, unit


def _choose(label: str, options: dict[str, str], key: str) -> str | None:
    return st.selectbox(
        label, list(options), None, options.__getitem__, key, placeholder="As the file shows", width=_WIDTH
    )
