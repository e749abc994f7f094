"""The config file's `[[notify]]`."""

from __future__ import annotations

from typing import Self

from pydantic import Field, SecretStr, model_validator

from model.alerts import Severity
from model.config.fields import Section


class NotifySettings(Section):
    """One receiver of notifications. Its URL holds a secret, so only its name is ever shown."""

    name: str | None = Field(default=None, pattern=r"^[\w.-]{1,60}$")
    url: SecretStr | None = None
    # The environment variable that holds the URL.
    url_env: str | None = Field(default=None, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    # Names or patterns, such as "*@staging".
    services: tuple[str, ...] = ("*",)
    min_severity: Severity = "warning"

    @model_validator(mode="after")
    def _has_one_url(self) -> Self:
        if (self.url is None) == (self.url_env is None):
            raise ValueError("give either url or url_env")
        return self
