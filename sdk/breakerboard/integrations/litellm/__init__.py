"""Reports a LiteLLM router's requests, and has it obey forced breakers and live deadlines.

In an app, call `attach(router)`. In the proxy's config, set `callbacks: breakerboard.integrations.litellm.callback`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from breakerboard.integrations.litellm._attachment import Attachment, attach

if TYPE_CHECKING:
    from breakerboard.integrations.litellm._proxy import callback

__all__ = ["Attachment", "attach", "callback"]


def __getattr__(name: str) -> object:
    """Loading the callback starts the search for the proxy's router, so it waits until it is asked for."""
    if name != "callback":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from breakerboard.integrations.litellm._proxy import callback

    return callback
