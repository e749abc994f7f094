"""The config file, breakerboard.toml."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from collectors.config import HealthSource, SourceSettings
from model.config.server import OidcSettings, RetentionSettings
from model.config.services import AlertingSettings
from model.errors import SettingsError

DEFAULT_FILE = Path("breakerboard.toml")


class Settings(SourceSettings, AlertingSettings):
    # Where people reach this server. Links in notifications, and sign-in by OIDC, lead there.
    public_url: str | None = Field(default=None, pattern=r"^https?://[^/\s]+/?$")
    retention: RetentionSettings = RetentionSettings()
    oidc: OidcSettings | None = None


class Environment(BaseSettings):
    """What is secret, or differs between machines, and so stays out of the file."""

    model_config = SettingsConfigDict(env_prefix="BREAKERBOARD_")

    log_format: Literal["text", "json"] | None = None
    oidc_client_secret: SecretStr | None = None
    cookie_secret: SecretStr | None = None


def load(file: Path | None) -> Settings:
    """With no file named, reads breakerboard.toml if there is one."""
    if file is None and not DEFAULT_FILE.exists():
        return Settings()
    file = file or DEFAULT_FILE
    try:
        return Settings.model_validate(tomllib.loads(file.read_text("utf-8-sig")))
    except OSError as error:
        raise SettingsError(f"cannot read {file}: {error.strerror}") from None
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise SettingsError(f"{file} is not valid TOML in UTF-8: {error}") from None
    except ValidationError as error:
        raise SettingsError(f"{file}: {explain(error)}") from None


def with_health_urls(settings: Settings, options: Sequence[str]) -> Settings:
    """Adds those of `--health [SERVICE=]URL`. A service that is not named is called after its host and port."""
    health = list(settings.health)
    for option in options:
        service, url = named.groups() if (named := re.fullmatch(r"([^=/?]+)=(.*)", option)) else ("", option)
        try:
            source = HealthSource(service=service or "unnamed", url=url if "://" in url else f"http://{url}")
        except ValidationError as error:
            raise SettingsError(f"--health: {explain(error)}") from None
        health.append(source.model_copy(update={"service": service or source.default_name}))
    return Settings.model_validate(dict(settings) | {"health": health}) if options else settings


def environment() -> Environment:
    try:
        return Environment()
    except ValidationError as error:
        raise SettingsError(f"BREAKERBOARD_{explain(error).replace('log_format', 'LOG_FORMAT')}") from None


def explain(error: ValidationError) -> str:
    """Never repeats a value, which could be a secret."""
    problems = []
    for problem in error.errors():
        place = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])
        what = "is not a known key" if problem["type"] == "extra_forbidden" else problem["msg"]
        problems.append(f"{place.lstrip('.')}: {what.removeprefix('Value error, ')}".removeprefix(": "))
    return "; ".join(problems)
