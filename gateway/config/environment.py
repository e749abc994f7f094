"""What the config takes from the environment: keys, and the proxy to each provider."""

import ipaddress
import os
import re
import urllib.request
from urllib.parse import urlsplit

from gateway.config.tables import GatewayConfigError


def key_from(setting: str, variable: str) -> str:
    if key := os.environ.get(variable, "").strip():
        if not (key.isascii() and key.isprintable()):
            raise GatewayConfigError(f"{variable} holds characters that no key has; set it to the key alone")
        return key
    # Anything else may be the key itself, which must not be printed.
    if re.fullmatch(r"[A-Z][A-Z_]*[A-Z0-9_]{0,12}", variable):
        raise GatewayConfigError(f"{setting} names {variable}, which is not set; export it before the gateway starts")
    raise GatewayConfigError(f"{setting} names no variable that is set; give the variable's name, not the key")


def proxy_to(url: str) -> str | None:
    """By HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY. Read once, since aiohttp would read them for every call."""
    parts = urlsplit(url)
    proxies = urllib.request.getproxies()
    scheme = parts.scheme if parts.scheme in proxies else "all"
    if scheme not in proxies or is_loopback(parts.hostname) or urllib.request.proxy_bypass(parts.netloc):
        return None
    proxy = proxies[scheme] if "://" in proxies[scheme] else f"http://{proxies[scheme]}"
    if not proxy.lower().startswith(("http://", "https://")):
        raise GatewayConfigError(
            f"{scheme.upper()}_PROXY is not an HTTP proxy; set {parts.scheme.upper()}_PROXY to one,"
            f" or add {parts.hostname} to NO_PROXY"
        )
    return proxy


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False
