"""A plugin that every run of the tests loads, also that of the SDK alone."""

import pytest


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    """Keeps the tests away from the user's own server, store and saved configs."""
    for name in ("URL", "TOKEN", "ENV", "DB"):
        monkeypatch.delenv(f"BREAKERBOARD_{name}", raising=False)
    monkeypatch.setenv("BREAKERBOARD_STATE_DIR", str(tmp_path / "state"))
