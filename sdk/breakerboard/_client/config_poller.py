"""Follows the server's config by long poll."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

import msgspec

from breakerboard._client.config_cache import ConfigCache
from breakerboard._client.http import HttpClient, Unavailable
from breakerboard._concurrency.clock import SYSTEM
from breakerboard._log import Warnings
from breakerboard._protocol.live_config import LiveConfig
from breakerboard._settings import LiveSettings

WAIT_S = 25

_decode = msgspec.json.Decoder(LiveConfig).decode


class ConfigPoller:
    def __init__(
        self,
        server: HttpClient,
        settings: LiveSettings,
        disk: ConfigCache,
        warnings: Warnings,
        took_config: Callable[[], None],
    ) -> None:
        self._warnings = warnings
        self._server = server
        self._settings = settings
        self._disk = disk
        self._took_config = took_config
        self._unsaved: list[tuple[LiveConfig, float]] = []
        self._stopping = threading.Event()
        self.tried = threading.Event()
        self.connected = False
        self.error: str | None = None

    def run(self) -> None:
        while not self._stopping.is_set():
            try:
                pause_s = self._poll()
                self._server.recovered()
            except Exception as error:
                # A poll that was merely cut, as by a restart, is no news unless the next one fails too.
                if not (self.connected or self._stopping.is_set() or self._warnings.said("token")):
                    self._warnings.once(
                        "lost", f"no config from the server ({error}); the app keeps serving, and the SDK keeps trying"
                    )
                self.connected, self.error = False, str(error)
                pause_s = self._server.pause_s(error)
            self.tried.set()
            self._stopping.wait(pause_s)
        self.connected, self.error = False, None
        self._server.close()

    def save(self) -> None:
        """Write the newest config to disk. Another thread does, so that this one is back at the poll at once."""
        unsaved, self._unsaved = self._unsaved, []
        if unsaved:
            self._disk.save(*unsaved[-1])

    def stop(self) -> None:
        self._stopping.set()
        self._server.interrupt()

    def _poll(self) -> float:
        # After a break, ask with no fingerprint: the answer comes at once, and corrects the times left.
        known = self._settings.fingerprint if self.connected else None
        asked = SYSTEM.now()
        response = self._server.request(
            "GET",
            f"{self._server.service_route}/live-config",
            params={"fingerprint": known, "wait_s": WAIT_S} if known else None,
            timeout=WAIT_S + 10 if known else 5,
        )
        if not response.is_success:
            raise Unavailable(f"the server answered {response.status_code}: {response.text:.200}")
        if response.status_code != 204 and (config := _decode(response.content)).fingerprint != known:
            self._settings.take(config, "server")
            self.connected, self.error = True, None
            self._unsaved = [(config, time.time())]
            self._took_config()
            return 0
        # A proxy or a server on its way down may answer at once, which must not become a busy loop.
        return max(asked + 0.25 - SYSTEM.now(), 0)
