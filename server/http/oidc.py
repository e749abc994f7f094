"""Turns the `[oidc]` settings into what Streamlit's sign-in and the dashboard need."""

import secrets as random
from typing import Any

from controlplane.auth import Grant
from model.errors import SettingsError
from server.config_file import Environment, Settings
from server.runtime import Runtime


def grants(settings: Settings) -> tuple[Grant, ...]:
    return tuple(
        Grant(each.claim, each.value, each.role, None if each.services is None else frozenset(each.services))
        for each in (settings.oidc.roles if settings.oidc else ())
    )


def secrets(runtime: Runtime, environment: Environment) -> dict[str, Any]:
    oidc = runtime.settings.oidc
    if oidc is None:
        return {}
    if environment.oidc_client_secret is None:
        raise SettingsError("[oidc] needs the client's secret in the variable BREAKERBOARD_OIDC_CLIENT_SECRET")
    # A random key signs everyone out at a restart, and is not shared between servers.
    cookie_secret = environment.cookie_secret.get_secret_value() if environment.cookie_secret else random.token_hex()
    return {
        "auth": {
            "redirect_uri": f"{runtime.url}/oauth2callback",
            "cookie_secret": cookie_secret,
            "client_id": oidc.client_id,
            "client_secret": environment.oidc_client_secret.get_secret_value(),
            "server_metadata_url": oidc.metadata_url,
            "client_kwargs": {"scope": oidc.scope},
        }
    }
