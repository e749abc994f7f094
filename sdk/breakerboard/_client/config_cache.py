"""The last config, kept on disk for a start with no server."""

from __future__ import annotations

import hashlib
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from breakerboard._log import Warnings
from breakerboard._protocol.live_config import LiveConfig


class _Saved(msgspec.Struct):
    received_at: float
    config: LiveConfig


class ConfigCache:
    def __init__(self, url: str, service: str, warnings: Warnings) -> None:
        self._warnings = warnings
        self._file = _folder() / f"{hashlib.sha256(f'{url} {service}'.encode()).hexdigest()[:32]}.json"

    def load(self) -> LiveConfig | None:
        try:
            saved = msgspec.json.decode(self._file.read_bytes(), type=_Saved)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, msgspec.DecodeError) as error:
            self._warnings.once("disk", f"the saved config {self._file} cannot be read: {error}")
            return None
        # Only the wall clock spans a restart. If it was set back, an override still gets no more than it had.
        passed_s = max(time.time() - saved.received_at, 0)
        for setting in saved.config.settings:
            for value in setting.values:
                if value.ttl_s is not None:
                    value.ttl_s -= passed_s
        if saved.config.trial:
            saved.config.trial.ttl_s -= passed_s
        return saved.config

    def save(self, config: LiveConfig, received_at: float) -> None:
        # Workers share the file, so each writes its own and renames it.
        draft = self._file.with_suffix(f".{os.urandom(4).hex()}")
        try:
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft.write_bytes(msgspec.json.encode(_Saved(received_at, config)))
            draft.replace(self._file)
        except OSError as error:
            self._warnings.once("disk", f"the config cannot be saved ({error}); set BREAKERBOARD_STATE_DIR")
            with suppress(OSError):
                draft.unlink()


def _folder() -> Path:
    if chosen := os.environ.get("BREAKERBOARD_STATE_DIR"):
        return Path(os.path.expanduser(chosen)).absolute()
    usual = {"darwin": "~/Library/Caches", "win32": "~/AppData/Local"}.get(sys.platform, "~/.cache")
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser(usual), "breakerboard")
