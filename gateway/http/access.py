"""Who is calling, and whether they may."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from gateway.config.environment import is_loopback
from gateway.config.schema import ClientConfig
from gateway.http.errors import ErrorReply


class GatewayClient(NamedTuple):
    key_digest: bytes
    name: str | None = None
    priority: Literal["normal", "high"] = "normal"


class ClientKeys:
    """Keys are looked up by their digests, so the time that takes says nothing about them."""

    def __init__(self, clients: Sequence[ClientConfig]) -> None:
        known = (GatewayClient(_digest(each.key.encode()), each.name, each.priority) for each in clients)
        self._clients = {client.key_digest: client for client in known}

    def identify(self, headers: Mapping[bytes, bytes]) -> GatewayClient:
        """With no clients in the config, any local program may call, and whatever key it sends tells it apart."""
        given = headers.get(b"authorization", b"")
        digest = _digest(given[7:].strip() if given[:7].lower() == b"bearer " else given)
        if not self._clients:
            _refuse_web_pages(headers)
            return GatewayClient(digest)
        if client := self._clients.get(digest):
            return client
        message = "Send one of the gateway's client keys, as 'Authorization: Bearer KEY'."
        raise ErrorReply(401, "invalid_api_key", message).with_header("www-authenticate", "Bearer")


def _refuse_web_pages(headers: Mapping[bytes, bytes]) -> None:
    """Any site can have a browser post to loopback, and can read the reply once its own name resolves there."""
    origin = headers.get(b"origin")
    if not _is_local(b"//" + headers.get(b"host", b"localhost")) or not (origin is None or _is_local(origin)):
        message = "Without [[clients]] in its config, the gateway takes only requests with a loopback Host and Origin."
        raise ErrorReply(403, "not_local", message)


@lru_cache(maxsize=16)
def _is_local(url: bytes) -> bool:
    try:
        return is_loopback(urlsplit(url.decode()).hostname)
    except ValueError:
        return False


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
