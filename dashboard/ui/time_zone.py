"""Times as the reader's own clock shows them, with the zone named."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import streamlit as st

from model.times import Range


@dataclass(frozen=True, slots=True)
class Zone:
    info: tzinfo = UTC

    @classmethod
    def of_browser(cls) -> Zone:
        try:
            return cls(ZoneInfo(st.context.timezone or ""))
        except (ZoneInfoNotFoundError, ValueError, OSError):
            return cls(timezone(-timedelta(minutes=st.context.timezone_offset or 0)))

    def local(self, instant: datetime) -> datetime:
        return instant.astimezone(self.info)

    def name(self, at: datetime) -> str:
        """`CET`, or `UTC+04` where the zone has no letters."""
        name = self.local(at).tzname() or "UTC"
        return f"UTC{name}" if name[0] in "+-" else name

    def clock(self, instant: datetime) -> str:
        """`14:02:10 CET`."""
        return f"{self.local(instant):%H:%M:%S} {self.name(instant)}"

    def moment(self, instant: datetime) -> str:
        """`25 Dec 14:02:10 CET`."""
        return f"{self._day(instant)} {self.clock(instant)}"

    def span(self, range_: Range) -> str:
        """`25 Dec 14:02:10 to 14:20:00 CET`."""
        start, end = range_.start, range_.end
        if self.name(start) != self.name(end):
            return f"{self.moment(start)} to {self.moment(end)}"
        until = self.clock(end) if self.local(start).date() == self.local(end).date() else self.moment(end)
        return f"{self._day(start)} {self.local(start):%H:%M:%S} to {until}"

    def _day(self, instant: datetime) -> str:
        local = self.local(instant)
        return f"{local.day} {local:%b}" + ("" if local.year == datetime.now(self.info).year else f" {local.year}")
