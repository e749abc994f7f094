"""Makes the service and its chat model from the app's models."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from functools import partial
from typing import Any

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import BaseMessage, message_chunk_to_message
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.outputs.chat_generation import merge_chat_generation_chunks
from langchain_core.runnables import Runnable

from breakerboard import _validate as validate
from breakerboard._errors import exceeds_context
from breakerboard._log import Warnings
from breakerboard._runtime.path import Path
from breakerboard._service import Service
from breakerboard.integrations.langchain._member import ChatMember, is_a
from breakerboard.integrations.langchain._model import FallbackChatModel
from breakerboard.integrations.langchain._replies import is_answer
from breakerboard.integrations.langchain._turn import take_turn

_PATH_OPTIONS = {field.name for field in fields(Path)} - {"name", "function", "stages", "commit_on", "is_empty"}


def with_fallbacks(
    name: str,
    models: Mapping[str, Runnable[LanguageModelInput, Any]],
    *,
    deadline_ms: float | Mapping[str, float],
    **options: Any,
) -> FallbackChatModel:
    """A chat model that tries `models` in order, as the paths of the service `name`. Make it once, and share it.

    `deadline_ms` and the other keywords of `Path`, such as `retry`, `breaker` and `hedge_after_ms`, take one value for
    all the models or a dict by path name. Further keywords go to `Service`, which is the result's `service`.

    A reply has its `path`, `request_id`, `degraded` and `notice` in `response_metadata["breakerboard"]`. The options
    of `Service.call` go in the config: `{"configurable": {"breakerboard": {"labels": {"tenant": "acme"}}}}`.
    """
    owner = f"with_fallbacks {name!r:.60}"
    members, warnings = _members(owner, models), Warnings(name)
    for_paths = {option: options.pop(option) for option in _PATH_OPTIONS & options.keys()}
    paths: list[Path[Any, Any]] = [
        Path(path, partial(take_turn, path, warnings), is_empty=_is_empty, **own)
        for path, own in _by_path(owner, list(members), for_paths | {"deadline_ms": deadline_ms}).items()
    ]
    is_callers = validate.error_test(owner, "passthrough", options.pop("passthrough", None) or ())
    validate.function(owner, "scorer", scorer := options.pop("scorer", None))
    service = Service(
        name,
        paths,
        passthrough=lambda error: _is_no_failure(error) or is_callers(error),
        scorer=scorer and partial(_score, scorer),
        **options,
    )
    if retrying := [repr(path) for path, member in members.items() if member.client_retries]:
        warnings.once(
            "retries",
            f"the client of {' and of '.join(retrying)} retries by itself, which hides errors such as 429s and uses up "
            "the deadline; set max_retries=0 on the model, and pass retry=bb.Retry() to with_fallbacks instead",
        )
    return _model(name, service, members)


def _members(owner: str, models: object) -> dict[str, ChatMember]:
    example = '{"primary": big, "fallback": small}'
    if not isinstance(models, Mapping):
        raise TypeError(f"{owner}: models must be a dict by path name, as in {example}, not a {type(models).__name__}")
    if not models:
        raise ValueError(f"{owner}: models is empty; give it at least one, as in {example}")
    members = {}
    for path, model in models.items():
        if (member := ChatMember.of(path, model)) is None:
            raise TypeError(
                f"{owner}: {path!r} must be a chat model, or what its bind, bind_tools or with_config gave, not a "
                f"{type(model).__name__}. Add prompts, parsers and with_structured_output to the result, "
                "and pass retry=bb.Retry() in place of with_retry"
            )
        if isinstance(member.model, FallbackChatModel):
            raise TypeError(f"{owner}: {path!r} already has fallbacks; list its models here instead")
        members[path] = member
    return members


def _by_path(owner: str, paths: list[str], options: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    own: dict[str, dict[str, Any]] = {path: {} for path in paths}
    only_for = {"hedge_after_ms": paths[:-1], "hedge": paths[:-1], "shadow_rate": paths[1:]}
    for option, given in options.items():
        takers = only_for.get(option) or paths
        for path, value in (given if isinstance(given, Mapping) else dict.fromkeys(takers, given)).items():
            if path not in own:
                raise ValueError(f"{owner}: {option} names {path!r}, but the models are {', '.join(map(repr, paths))}")
            own[path][option] = value
    for path in paths:
        if "deadline_ms" not in own[path]:
            raise ValueError(f"{owner}: deadline_ms has nothing for {path!r}; add it, or give one number for all")
    return own


def _is_empty(result: ChatResult | None) -> bool:
    return result is None or not any(is_answer(each.message) for each in result.generations)


def _is_no_failure(error: Exception) -> bool:
    """LangGraph's interrupts and commands, a provider's filter, and a prompt that is too long.

    The chain tries the next model with such a prompt, and at last raises the error, which agents catch to summarize.
    """
    return is_a(error, "GraphBubbleUp", "ContentFilterFinishReasonError") or exceeds_context(error)


def _score(
    scorer: Callable[..., Any], messages: list[BaseMessage], value: ChatResult | list[ChatGenerationChunk]
) -> Any:
    """The app's scorer gets one message, whether or not it was streamed."""
    whole = value.generations[0] if isinstance(value, ChatResult) else merge_chat_generation_chunks(value)
    return whole and scorer(messages, message_chunk_to_message(whole.message))


def _model(name: str, service: Service[Any, Any], members: Mapping[str, ChatMember]) -> FallbackChatModel:
    """It stands where the primary stood, so it takes over the settings that its callers can see."""
    primary = next(iter(members.values()))
    taken: dict[str, Any] = {"streaming": True} if getattr(primary.model, "streaming", None) is True else {}
    if profile := _shared_profile([getattr(member.model, "profile", None) or {} for member in members.values()]):
        taken["profile"] = profile
    return FallbackChatModel(
        name=name,
        service=service,
        members=members,
        tags=list(primary.tags) or None,
        metadata=dict(primary.metadata),
        output_version=primary.model.output_version,
        # Each model has the cache under its own key. Here, it would keep a fallback's answer as the primary's.
        cache=False,
        **taken,
    )


def _shared_profile(profiles: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """What an agent may count on, whichever model answers: the abilities that all have, and the lowest known limits."""
    shared: dict[str, Any] = {}
    for key, value in (item for profile in profiles for item in profile.items()):
        if isinstance(value, bool):
            shared[key] = all(profile.get(key) for profile in profiles)
        elif isinstance(value, int):
            shared[key] = min(value, shared.get(key, value))
    return shared
