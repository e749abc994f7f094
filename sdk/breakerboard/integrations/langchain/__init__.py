"""A LangChain chat model that falls back between other chat models, as a service of Breakerboard."""

try:
    import langchain_core  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "langchain_core":
        raise
    raise ModuleNotFoundError(
        "breakerboard.integrations.langchain needs LangChain: pip install langchain-core", name=error.name
    ) from None

from breakerboard.integrations.langchain._build import with_fallbacks
from breakerboard.integrations.langchain._model import FallbackChatModel

__all__ = ["FallbackChatModel", "with_fallbacks"]
