"""One of the chat models that a service falls back between, and what is bound to it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager, Callbacks
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable, RunnableBinding, RunnableSequence


@dataclass
class StreamHabits:
    """What a model's streams have shown so far. Its bound copies share it."""

    gives_finish_reason: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class ChatMember:
    path: str
    model: BaseChatModel
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    handlers: tuple[BaseCallbackHandler, ...] = ()
    """Those that were given to this model itself, and not to a call."""
    tags: tuple[str, ...] = ()
    metadata: Mapping[str, Any] = field(default_factory=dict)
    habits: StreamHabits = field(default_factory=StreamHabits)

    def __repr__(self) -> str:
        return f"<{self.path}: {type(self.model).__name__}>"

    @staticmethod
    def of(path: str, runnable: object) -> ChatMember | None:
        """None for anything but a chat model, or what its `bind`, `bind_tools` or `with_config` gave."""
        if isinstance(runnable, BaseChatModel):
            handlers, tags = handlers_in(runnable.callbacks), tuple(runnable.tags or ())
            return ChatMember(path, runnable, {}, handlers, tags, runnable.metadata or {})
        if not isinstance(runnable, RunnableBinding) or runnable.config_factories:
            return None
        if (inner := ChatMember.of(path, runnable.bound)) is None:
            return None
        config = runnable.config
        added = [each for each in handlers_in(config.get("callbacks")) if each not in inner.handlers]
        return ChatMember(
            path,
            inner.model,
            {**inner.kwargs, **runnable.kwargs},
            (*inner.handlers, *added),
            (*inner.tags, *config.get("tags", ())),
            {**inner.metadata, **config.get("metadata", {})},
        )

    def with_tools(self, tools: object, options: Mapping[str, Any]) -> ChatMember:
        return self._rebound("bind_tools", self._ask_model("bind_tools", tools, options))

    def with_schema(self, schema: object, options: Mapping[str, Any]) -> tuple[ChatMember, list[Runnable[Any, Any]]]:
        """The model as its provider binds it for `schema`, and the steps that parse its reply."""
        made = self._ask_model("with_structured_output", schema, options)
        first, *parsers = made.steps if isinstance(made, RunnableSequence) else [made]
        return self._rebound("with_structured_output", first), parsers

    @property
    def client_retries(self) -> int:
        """How often its client repeats a failed call unseen. `ChatOpenAI` leaves the default to its `root_client`."""
        for holder in (self.model, getattr(self.model, "root_client", None)):
            if isinstance(retries := getattr(holder, "max_retries", None), int):
                return retries
        return 0

    def _ask_model(self, method: str, argument: object, options: Mapping[str, Any]) -> Any:
        try:
            return getattr(self.model, method)(argument, **options)
        except NotImplementedError as error:
            raise NotImplementedError(f"{self._title} has no {method}; every model needs it") from error
        except Exception as error:
            error.add_note(f"From {method} of {self._title}.")
            raise

    def _rebound(self, method: str, made: object) -> ChatMember:
        if (bound := ChatMember.of(self.path, made)) is None:
            raise TypeError(f"{method} of {self._title} must begin with a chat model, not a {type(made).__name__}")
        return replace(self, model=bound.model, kwargs={**self.kwargs, **bound.kwargs})

    @property
    def _title(self) -> str:
        return f"the model {self.path!r} ({type(self.model).__name__})"


def handlers_in(callbacks: Callbacks) -> tuple[BaseCallbackHandler, ...]:
    return tuple(callbacks.handlers if isinstance(callbacks, BaseCallbackManager) else callbacks or ())


def is_a(value: object, *class_names: str) -> bool:
    """`isinstance` for the classes of packages, or of versions, that an app may not have."""
    return any(kind.__name__ in class_names for kind in type(value).__mro__)
