"""How the config in force stands to the config file."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from model.times import utc_now


@dataclass(frozen=True, slots=True)
class ConfigStatus:
    # The file that is watched, which need not exist yet.
    file: Path | None = None
    in_force_since: datetime = field(default_factory=utc_now)
    # Why the file, as it is now, is not in force. It names the file, and repeats no value.
    fault: str | None = None
    # The keys that keep their old value until the server is restarted.
    needs_restart: tuple[str, ...] = ()
