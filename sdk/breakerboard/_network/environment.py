"""Makes HTTP clients that follow the environment's proxies and certificates, as far as those can be used.

httpx raises for any such variable that it cannot use, even one that has no bearing on the address.
"""

from __future__ import annotations

import ipaddress
import os
import ssl
import urllib.request
from contextlib import suppress
from functools import cache
from typing import Any

import httpx

from breakerboard._log import Warnings

_TLS_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "SSLKEYLOGFILE")


def open_client(url: str, warnings: Warnings, **options: Any) -> httpx.Client:
    """For requests to `url`. The warnings quote no error, whose text may hold a proxy's password."""
    # The first lookup imports this codec, and a fork in the middle of an import leaves the child stuck on its lock.
    "breakerboard".encode("idna")
    address = httpx.URL(url)
    variables = tuple((name, os.environ[name]) for name in _TLS_VARIABLES if os.environ.get(name))
    trust, problem = _trust(address.scheme == "https", variables)
    if problem:
        warnings.once("certificates", problem)
    try:
        return httpx.Client(verify=trust, **options)
    except Exception as error:
        fix = "install httpx[socks]" if isinstance(error, ImportError) else "check HTTP(S)_PROXY, ALL_PROXY, NO_PROXY"
    client = None
    with suppress(Exception):
        if proxy := _proxy_for(address):
            client = httpx.Client(verify=trust, trust_env=False, proxy=proxy, **options)
    route = "through the proxy that is set for it" if client else "directly"
    warnings.once("proxy", f"httpx cannot use the proxy settings ({fix}), so {address.host} is reached {route}")
    return client or httpx.Client(verify=trust, trust_env=False, **options)


def proxy_advice(client: httpx.Client, url: str) -> str:
    """To add to an error, if the client reaches `url` through a proxy, which may be what failed. It has no password."""
    try:
        address = httpx.URL(url)
        # httpx has no public way to ask, and reads NO_PROXY by rules of its own.
        transport: Any = client._transport_for_url(address)
        proxy = transport._pool._proxy_url.origin
    except Exception:
        return ""
    return f"; the request went by way of the proxy {proxy}, so check that, or add {address.host} to NO_PROXY"


def _proxy_for(address: httpx.URL) -> str | None:
    proxies = urllib.request.getproxies()
    if any(_covers(entry.strip().lower(), address) for entry in proxies.get("no", "").split(",")):
        return None
    proxy = proxies.get(address.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _covers(entry: str, address: httpx.URL) -> bool:
    """Whether one entry of NO_PROXY takes in the address: a name with its subdomains, or a range such as fd00::/8."""
    with suppress(ValueError):
        return ipaddress.ip_address(address.host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    name = entry.removeprefix(f"{address.scheme}://").lstrip("*.")
    return entry == "*" or any(f".{host}".endswith(f".{name}") for host in (address.host, address.netloc.decode()))


@cache
def _trust(needed: bool, variables: tuple[tuple[str, str], ...]) -> tuple[ssl.SSLContext, str | None]:
    """With any warning. Loading certificates takes tens of milliseconds, so do it once, and not for plain HTTP."""
    if not needed:
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), None
    try:
        return httpx.create_ssl_context(), None
    except Exception as error:
        names = ", ".join(name for name, _ in variables) or "certifi"
        problem = f"TLS cannot be set up ({type(error).__name__}; check {names}), so the usual certificates are trusted"
    try:
        context = httpx.create_ssl_context(trust_env=False)
    except Exception:  # Python itself reads SSLKEYLOGFILE.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with suppress(OSError):
        context.load_default_certs()
    return context, problem
