"""The callback for the proxy's config. The proxy loads it before it has a router, and may make a new one later."""

from __future__ import annotations

import asyncio
import sys
import threading
from typing import Any

from litellm.integrations.custom_logger import CustomLogger

from breakerboard._concurrency.clock import SYSTEM
from breakerboard.integrations.litellm._attachment import Attachment, attach, attachment_of
from breakerboard.integrations.litellm._safety import warnings

_PROXY = "litellm.proxy.proxy_server"
_LOOK_EVERY_S = 0.1


class ProxyCallback(CustomLogger):  # type: ignore[misc]
    """Attaches the proxy's router as soon as there is one, so that its controls are there before any request is."""

    def __init__(self) -> None:
        super().__init__()
        self._router: object = None
        self._attachment: Attachment | None = None
        if _PROXY in sys.modules:
            threading.Thread(target=self._await_router, name="breakerboard litellm", daemon=True).start()
        else:
            warnings.once("proxy", "the callback is for LiteLLM's proxy; in an app, call attach(router)")

    async def async_pre_call_hook(self, *args: Any, **kwargs: Any) -> None:
        if _proxys_router() is not self._router:
            await asyncio.to_thread(self._attach)

    def _await_router(self) -> None:
        while _proxys_router() is None:
            SYSTEM.sleep(_LOOK_EVERY_S)
        self._attach()

    def _attach(self) -> None:
        router, before = _proxys_router(), self._attachment
        try:
            self._attachment = router and (attachment_of(router) or attach(router))
        except Exception as error:
            warnings.once("attach", f"the proxy runs without Breakerboard: {error}")
        self._router = router
        if before and before is not self._attachment:
            threading.Thread(target=before.close, name="breakerboard litellm", daemon=True).start()


def _proxys_router() -> Any:
    return getattr(sys.modules.get(_PROXY), "llm_router", None)


callback = ProxyCallback()
