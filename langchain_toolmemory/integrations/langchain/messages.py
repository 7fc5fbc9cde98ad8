"""Translates LangChain's messages for the engine, and puts the engine's words into them."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage

from langchain_toolmemory.core.context import Message, Step
from langchain_toolmemory.core.messages import text_of
from langchain_toolmemory.guidelines.hints import HINT
from langchain_toolmemory.integrations.langchain.tool_spec import OPTIONS
from langchain_toolmemory.recording.outcome import outcome_of
from langchain_toolmemory.recording.recorder import REQUEST_READ

_MESSAGES_READ = 200


def is_request(message: Any) -> bool:
    """LangChain marks the human messages that middleware writes, such as a summary."""
    return getattr(message, "type", None) == "human" and "lc_source" not in message.additional_kwargs


def request_in(messages: Sequence[Any]) -> str | None:
    for message in reversed(messages):
        if is_request(message):
            # A copy that carries our advice keeps the user's own words here.
            return str(message.response_metadata.get(OPTIONS) or text_of(message.content))[:REQUEST_READ]
    return None


def appended(content: str | list[Any], text: str) -> str | list[Any]:
    return f"{content}\n\n{text}" if isinstance(content, str) else [*content, {"type": "text", "text": text}]


def neutral(message: BaseMessage) -> Message:
    if is_request(message):
        return Message("request", text_of(message.content), message.id)
    if message.additional_kwargs.get("lc_source") == "summarization":
        return Message("summary", text_of(message.content))
    return Message("reply" if message.type == "ai" else "other")


def with_note(message: BaseMessage, note: str) -> BaseMessage:
    metadata = {**message.response_metadata, OPTIONS: text_of(message.content)}
    return message.model_copy(update={"content": appended(message.content, note), "response_metadata": metadata})


def steps_in(messages: Sequence[Any]) -> list[Step]:
    steps, asked = [], dict[str | None, ToolCall]()
    for message in messages[-_MESSAGES_READ:]:
        if isinstance(message, AIMessage):  # some providers reuse ids, so only the latest request counts
            asked = {call["id"]: call for call in message.tool_calls}
        elif isinstance(message, ToolMessage) and (call := asked.get(message.tool_call_id)):
            # By its start and end alone, since a long thread has many to look at.
            text = text_of(message.content)
            failed = (
                message.status == "error" or f"\n{HINT}" in text[-1000:] or outcome_of(text[:1000]).status != "success"
            )
            steps.append(Step(call["name"], call["args"], text, failed))
    return steps
