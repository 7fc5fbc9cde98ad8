"""Translates LangChain's messages for the engine, and puts the engine's words into them."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage, ToolCall, ToolMessage

from langchain_toolmemory.core.call import FailureKind
from langchain_toolmemory.core.context import Message, Step
from langchain_toolmemory.core.messages import appended, text_of, tool_result
from langchain_toolmemory.guidelines.hints import HINT
from langchain_toolmemory.integrations.langchain.tool_spec import OPTIONS
from langchain_toolmemory.recording.failure_kinds import failure_kind_of
from langchain_toolmemory.recording.outcome import outcome_of
from langchain_toolmemory.recording.recorder import REQUEST_READ

_MESSAGES_READ = 200
_REPLY, _OTHER = Message("reply"), Message("other")


def is_request(message: Any) -> bool:
    """LangChain marks the human messages that middleware writes, such as a summary."""
    return getattr(message, "type", None) == "human" and "lc_source" not in message.additional_kwargs


def request_in(messages: Sequence[Any]) -> str | None:
    for message in reversed(messages):
        if is_request(message):
            # A copy that carries our advice keeps the user's own words here.
            return str(message.response_metadata.get(OPTIONS) or text_of(message.content))[:REQUEST_READ]
    return None


def neutral(message: BaseMessage) -> Message:
    if (kind := message.type) != "human":
        return _REPLY if kind == "ai" else _OTHER
    if (source := message.additional_kwargs.get("lc_source")) is None:
        return Message("request", text_of(message.content), message.id)
    return Message("summary", text_of(message.content)) if source == "summarization" else _OTHER


def with_note(message: BaseMessage, note: str) -> BaseMessage:
    metadata = {**message.response_metadata, OPTIONS: text_of(message.content)}
    return message.model_copy(update={"content": appended(message.content, note), "response_metadata": metadata})


def steps_in(messages: Sequence[Any]) -> list[Step | str | None]:
    steps: list[Step | str | None] = [None] if len(messages) > _MESSAGES_READ else []
    asked = dict[str | None, ToolCall]()
    for message in messages[-_MESSAGES_READ:]:
        kind = getattr(message, "type", None)  # quicker than `isinstance` on pydantic's classes
        if kind in ("ai", "AIMessageChunk"):  # some providers reuse ids, so only the latest request counts
            asked = {call["id"]: call for call in message.tool_calls} if message.tool_calls else {}
        elif kind in ("tool", "ToolMessageChunk"):
            call, text = asked.get(message.tool_call_id), text_of(message.content)
            steps.append(Step(call["name"], call["args"], text, _failure(message, text)) if call else None)
        elif kind:
            # A summary has lost what it replaced, and a picture may hold any value.
            said = tool_result(message.content)[0]
            steps.append(said if isinstance(said, str) and "lc_source" not in message.additional_kwargs else None)
    return steps


def _failure(message: ToolMessage, text: str) -> FailureKind | None:
    # By its start and end alone, since a long thread has many to look at.
    head, hint, _ = text.rpartition(f"\n\n{HINT}") if HINT in text[-1500:] else ("", "", "")
    read = head if hint else text
    read = read if len(read) <= 2000 else f"{read[:1500]}\n{read[-500:]}"
    return failure_kind_of(read) if hint or message.status == "error" else outcome_of(read).kind
