"""What a chat model's reply holds: whether it is an answer, and what it used."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.messages.ai import UsageMetadata, add_usage
from langchain_core.outputs import ChatGenerationChunk

from breakerboard._runtime.context import report_usage

_THOUGHT_BLOCKS = ("reasoning", "thinking", "reasoning_content", "redacted_thinking")
_ANSWER_FIELDS = ("refusal", "function_call", "tool_calls", "audio", "parsed", "tool_outputs")
_FINISH_FIELDS = ("finish_reason", "normalized_finish_reason", "finish_state", "stop_reason", "done_reason")
_REFUSALS = ("content_filter", "refusal")


def is_answer(message: BaseMessage) -> bool:
    """Text, a tool call, an image or the like. So is a refusal, which no other model should be asked to get around."""
    if getattr(message, "tool_calls", None) or getattr(message, "invalid_tool_calls", None):
        return True
    if getattr(message, "tool_call_chunks", None) or any(map(message.additional_kwargs.get, _ANSWER_FIELDS)):
        return True
    if any(message.response_metadata.get(key) in _REFUSALS for key in _FINISH_FIELDS):
        return True
    return any(
        str(block.get("text", "")).strip() if block.get("type") == "text" else block.get("type") not in _THOUGHT_BLOCKS
        for block in _blocks(message)
    )


def commits(chunk: ChatGenerationChunk) -> bool:
    """Whether there is something to show. Reasoning counts once it has words, since apps stream those too."""
    message = chunk.message
    if is_answer(message) or message.additional_kwargs.get("reasoning_content"):
        return True
    return any(block.get(key) for block in _blocks(message) for key in (*_THOUGHT_BLOCKS, "summary"))


def has_finish_reason(chunk: ChatGenerationChunk) -> bool:
    return any(map(chunk.message.response_metadata.get, _FINISH_FIELDS))


def is_closing_usage(chunk: ChatGenerationChunk) -> bool:
    return bool(getattr(chunk.message, "usage_metadata", None)) and not commits(chunk)


def as_chunk(message: BaseMessage) -> ChatGenerationChunk:
    """A whole reply as a stream's only chunk."""
    calls = [{**call, "args": json.dumps(call["args"])} for call in getattr(message, "tool_calls", ())]
    calls += getattr(message, "invalid_tool_calls", ())
    pieces: list[Any] = [
        {"name": call["name"], "args": call["args"], "id": call["id"], "index": index}
        for index, call in enumerate(calls)
    ]
    kept = ("content", "additional_kwargs", "response_metadata", "usage_metadata", "id", "name")
    fields: dict[str, Any] = {name: getattr(message, name, None) for name in kept}
    return ChatGenerationChunk(message=AIMessageChunk(**fields, tool_call_chunks=pieces))


def stamped(message: BaseMessage, *, path: str | None, request_id: str, degraded: bool, notice: str | None) -> Any:
    """A copy that says where it came from. The message itself may be in LangChain's cache."""
    origin = {"path": path, "request_id": request_id, "degraded": degraded, "notice": notice}
    return message.model_copy(update={"response_metadata": message.response_metadata | {"breakerboard": origin}})


def report_parts(parts: Sequence[BaseMessage]) -> bool:
    """Report a whole reply, or all the chunks of one. False if they do not say what was used."""
    usage: UsageMetadata | None = None
    model = None
    for part in parts:
        model = part.response_metadata.get("model_name") or part.response_metadata.get("model") or model
        if more := getattr(part, "usage_metadata", None):
            if more.get("total_cost") == 0:  # How LangChain marks a reply from its cache.
                report_usage(input_tokens=0, output_tokens=0, cost_usd=0)
                return True
            usage = more if usage is None else add_usage(usage, more)
    if usage is not None:
        report_usage({"model": model, "usage": _in_openai_style(usage)})
    return usage is not None


def report_rejected(error: Exception) -> None:
    """OpenAI's client raises for a reply that does not fit the schema. The reply is billed all the same."""
    with suppress(Exception):
        report_usage(getattr(error, "completion", None) or getattr(error, "response").json())  # noqa: B009


def _in_openai_style(usage: UsageMetadata) -> dict[str, Any]:
    details: dict[str, Any] = dict(usage.get("input_token_details") or {})

    def total(*endings: str) -> int | None:
        # A service tier prefixes the names, as in priority_cache_read.
        return sum(count or 0 for name, count in details.items() if name.endswith(endings)) or None

    written = total("cache_creation") or total("ephemeral_5m_input_tokens", "ephemeral_1h_input_tokens")
    return {
        "prompt_tokens": usage["input_tokens"],
        "completion_tokens": usage["output_tokens"],
        "total_tokens": usage.get("total_tokens"),
        "prompt_tokens_details": {"cached_tokens": total("cache_read"), "cache_write_tokens": written},
        "cache_creation": {"ephemeral_1h_input_tokens": total("ephemeral_1h_input_tokens")},
    }


def _blocks(message: BaseMessage) -> list[dict[str, Any]]:
    blocks = [message.content] if isinstance(message.content, str) else message.content
    return [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
