"""Reads the config file again when its content changes, and on SIGHUP. Every server does, leader or not."""

from __future__ import annotations

import asyncio
import logging
import textwrap
from contextlib import suppress
from dataclasses import replace
from typing import Any

from model.errors import SettingsError
from queries.config_warnings import fault_sentence, restart_sentence
from server import sighup
from server.config_file import ConfigFile, Settings
from server.runtime import Runtime

log = logging.getLogger("breakerboard.config")

_LOOK_S = 0.5
# A file that is being saved can be missing, empty or half there, so it must stay the same for this many looks.
QUIET_LOOKS = 4
_LONGEST_FAULT = 1000

# The file's content, None if there is no file, or why it cannot be read.
_Reading = bytes | str | None


class Reloader:
    """It compares content, by the file's name, so a save by rename and a swapped symbolic link are edits like any."""

    def __init__(self, runtime: Runtime, file: ConfigFile, content: bytes | None) -> None:
        """`content` is what the runtime's settings came from."""
        self._runtime = runtime
        self._file = file
        self._tried: _Reading = content
        self._seen: _Reading = content
        self._quiet_looks = 0
        self._last_good = content
        self._set_status(file=file.path.absolute() if file.path and file.can_be_read_again else None)

    async def watch(self) -> None:
        if self._runtime.plane.config_status.file is None:
            return
        asked, loop = asyncio.Event(), asyncio.get_running_loop()
        with sighup.calling(lambda: loop.call_soon_threadsafe(asked.set)):
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LOOK_S):
                        await asked.wait()
                if at_once := asked.is_set():
                    asked.clear()
                    log.info("SIGHUP: reading %s", self._file.path)
                await asyncio.to_thread(self.look, at_once=at_once)

    def look(self, *, at_once: bool = False) -> None:
        reading: _Reading
        try:
            reading = self._file.read()
        except SettingsError as error:
            reading = str(error)
        self._quiet_looks = self._quiet_looks + 1 if reading == self._seen else 0
        self._seen = reading
        if at_once or (reading != self._tried and self._quiet_looks >= QUIET_LOOKS):
            self._tried = reading
            self._try(reading)

    def _try(self, reading: _Reading) -> None:
        try:
            self._reload(reading)
        except SettingsError as error:
            self._refuse(str(error))
        except Exception as error:  # its text could quote the file
            self._refuse(f"{self._file.path} could not be understood ({type(error).__name__})")

    def _reload(self, reading: _Reading) -> None:
        if isinstance(reading, str):
            raise SettingsError(reading)
        settings = self._file.parse(reading)
        if _is_blank(reading) and not _is_blank(self._last_good):
            what = "is gone" if reading is None else "is empty; to drop every setting, leave a comment in it"
            raise SettingsError(f"{self._file.path} {what}")
        before, is_edited = self._runtime.plane.config_status, reading != self._last_good
        if is_edited:
            self._put_in_force(settings)
            self._last_good = reading
        self._set_status(fault=None)
        if is_edited or before.fault:
            log.info("the config was reloaded from %s", self._file.path)
        status = self._runtime.plane.config_status
        if status.needs_restart and status.needs_restart != before.needs_restart:
            log.warning("%s", restart_sentence(status))

    def _put_in_force(self, settings: Settings) -> None:
        try:
            needs_restart = self._runtime.reconfigure(settings)
        except SettingsError as error:
            raise SettingsError(f"{self._file.path}: {error}") from None
        self._set_status(in_force_since=self._runtime.plane.clock(), needs_restart=needs_restart, fault=None)

    def _refuse(self, fault: str) -> None:
        fault = textwrap.shorten(fault, _LONGEST_FAULT, placeholder=" …")
        if fault != self._runtime.plane.config_status.fault:
            self._set_status(fault=fault)
            log.error("%s", fault_sentence(self._runtime.plane.config_status))

    def _set_status(self, **fields: Any) -> None:
        plane = self._runtime.plane
        plane.config_status = replace(plane.config_status, **fields)


def _is_blank(content: bytes | None) -> bool:
    return not (content or b"").strip()
