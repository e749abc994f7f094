"""Sets Streamlit's options and logging from code, for which it has no public way."""

from __future__ import annotations

import logging
from typing import Any

from streamlit.web.bootstrap import load_config_options


def set_options(config: dict[str, Any]) -> None:
    """Takes what config.toml would hold. Streamlit looks for that file only in the working folder and by the script."""
    load_config_options(_flattened(config))


def log_through_root() -> None:
    """Streamlit gives each of its loggers a handler of its own, which would ignore the server's log format."""
    for name, logger in logging.root.manager.loggerDict.items():
        if name.startswith("streamlit") and isinstance(logger, logging.Logger):
            logger.handlers, logger.propagate = [], True


def _flattened(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    options: dict[str, Any] = {}
    for key, value in table.items():
        options |= _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return options
