"""Logs go to standard error: lines of text at a terminal, JSON Lines anywhere else."""

import json
import logging
import sys
from datetime import UTC, datetime

from dashboard.streamlit_compat.options import log_through_root


class JsonFormatter(logging.Formatter):
    """A call's `extra={"fields": {...}}` become keys of its line."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


def configure(log_format: str | None) -> None:
    as_text = log_format == "text" or (log_format is None and sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(
        logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S") if as_text else JsonFormatter()
    )
    # Libraries stay at WARNING: at INFO httpx logs each URL, and a URL can hold a secret.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("breakerboard").setLevel(logging.INFO)
    logging.captureWarnings(True)
    log_through_root()
