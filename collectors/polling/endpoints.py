"""What every source's table in the config file has: whose it is, where it is, and how to get in."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import httpx
from pydantic import AfterValidator, Field, model_validator

from breakerboard._protocol.fields import UNPRINTABLE
from model.config.fields import Section

# Leaves room for the replica's address, which a target's name gets.
_LONGEST_NAME = 120


def _name(text: str, longest: int = 200) -> str:
    if not re.fullmatch(rf"[^{UNPRINTABLE}]{{1,{longest}}}", text):
        raise ValueError(f"must have 1 to {longest} printable characters")
    return text


def _service(text: str) -> str:
    if "/" in text or text in (".", ".."):
        raise ValueError("is used in URLs, so it cannot contain a slash or be only dots")
    return _name(text)


def _url(text: str) -> str:
    try:
        url = httpx.URL(text.strip())
        usable = url.scheme in ("http", "https") and url.host and 0 < (80 if url.port is None else url.port) < 65536
    except (httpx.InvalidURL, UnicodeError):
        usable = False
    if not usable:
        raise ValueError("must be a URL like http://127.0.0.1:9000/health")
    if url.path.rstrip("/").endswith("/health/drain"):
        raise ValueError("asking LiteLLM for /health/drain takes it out of rotation; use /health/readiness")
    return text.strip()


def _header(text: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", text, re.ASCII):
        raise ValueError("is not a header's name")
    return text


def _variable(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", text):
        raise ValueError("must be the name of an environment variable, not the secret itself")
    return text


ConfigName = Annotated[str, AfterValidator(_name)]
Url = Annotated[str, AfterValidator(_url)]
_Header = Annotated[str, AfterValidator(_header)]
_Variable = Annotated[str, AfterValidator(_variable)]


def shown(url: str) -> str:
    """Without the parts that can hold a secret."""
    return str(httpx.URL(url).copy_with(userinfo=b"", query=None, fragment=None))


def address(url: str) -> str:
    return httpx.URL(url).netloc.decode()


class Endpoint(Section):
    # The name of its table in the config file.
    kind: ClassVar[str]

    service: Annotated[str, AfterValidator(_service)]
    # Filled in by `SourceSettings` where the file gives none.
    name: Annotated[str, AfterValidator(lambda text: _name(text, _LONGEST_NAME))] = ""
    interval_s: float = Field(default=10, gt=0, le=86_400)
    timeout_s: float = Field(default=5, gt=0, le=600)
    headers: dict[_Header, str] = Field(default={}, repr=False)
    headers_env: dict[_Header, _Variable] = {}
    token_env: _Variable | None = None
    username: str | None = None
    password_env: _Variable | None = None
    ca_file: Path | None = None

    @model_validator(mode="before")
    @classmethod
    def _no_secret_in_the_file(cls, table: Any) -> Any:
        for key in ("password", "token"):
            if isinstance(table, dict) and key in table:
                raise ValueError(f"put the {key} in an environment variable, and name that in {key}_env")
        return table

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        if (self.username is None) != (self.password_env is None):
            raise ValueError("username and password_env go together")
        if self.username and self.token_env:
            raise ValueError("give token_env or username, not both")
        return self

    @property
    def addresses(self) -> list[str]:
        raise NotImplementedError

    @property
    def variables(self) -> dict[str, str]:
        """The environment variables that hold its secrets, by the key that names each."""
        named = {"token_env": self.token_env, "password_env": self.password_env}
        named |= {f"headers_env.{header}": variable for header, variable in self.headers_env.items()}
        return {key: variable for key, variable in named.items() if variable}

    @property
    def default_name(self) -> str:
        return self.kind


class OneUrl(Endpoint):
    url: Url = Field(repr=False)

    @property
    def addresses(self) -> list[str]:
        return [self.url]


class Replicas(Endpoint):
    """A source with one URL for each replica."""

    url: Url | None = Field(default=None, repr=False)
    urls: list[Url] = Field(default=[], max_length=400, repr=False)

    @model_validator(mode="after")
    def _lists_each_once(self) -> Self:
        if (self.url is None) == (not self.urls):
            raise ValueError("give url, or urls with one for each replica")
        if len(self.replicas) < len(self.addresses):
            raise ValueError("urls lists a replica twice")
        return self

    @property
    def addresses(self) -> list[str]:
        return [self.url] if self.url else self.urls

    @property
    def replicas(self) -> dict[str, str]:
        """Each URL under its host and port, and its path too where those are shared."""
        by_address = {address(url): url for url in self.addresses}
        if len(by_address) == len(self.addresses):
            return by_address
        return {shown(url).partition("://")[2]: url for url in self.addresses}
