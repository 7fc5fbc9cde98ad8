"""Anthropic's Messages API, where calls and results are content blocks."""

from collections.abc import Iterator, Mapping
from typing import Any

from langchain_toolmemory.core.messages import fields_of, text_of
from langchain_toolmemory.importers.conversation import answering, asking, blocks_in, conversation_calls
from langchain_toolmemory.importers.imported_call import ImportedCall, first_of, list_in, mappings_in, time_in

NAME = "Anthropic messages"


def matches(record: Mapping[str, Any]) -> bool:
    # Not by `tool_use` blocks, which LangChain's messages have too.
    return any("tool_use_id" in block for block in blocks_in(record)) and not any(
        message.get("tool_calls") for message in mappings_in(record["messages"])
    )


def read(record: Mapping[str, Any]) -> Iterator[ImportedCall]:
    messages = (one for message in list_in(record, "messages") for one in translated(fields_of(message)))
    return conversation_calls(record, messages, record.get("tools"))


def translated(message: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    content, when = message.get("content"), {"timestamp": time_in(message)}
    for block in mappings_in(content):
        if "tool_use_id" in block:
            result = block.get("content")
            failed = block.get("is_error") is True or str(first_of(result, "type")).endswith("_error")
            yield answering(block["tool_use_id"], result, failed, **when)
        elif str(block.get("type")).endswith("tool_use"):
            yield asking(block.get("id"), block.get("name"), block.get("input")) | when
    if text := text_of(content):
        yield {"role": message.get("role"), "content": text, **when}
