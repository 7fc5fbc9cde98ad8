"""Amazon Bedrock's Converse API."""

from collections.abc import Iterator, Mapping
from typing import Any

from langchain_toolmemory.core.messages import text_of
from langchain_toolmemory.importers.conversation import answering, asking, blocks_in, conversation_calls
from langchain_toolmemory.importers.imported_call import ImportedCall, first_of, mappings_in
from langchain_toolmemory.recording.returned_errors import as_message

NAME = "Bedrock Converse messages"


def matches(record: Mapping[str, Any]) -> bool:
    return any("toolUse" in block for block in blocks_in(record))


def read(record: Mapping[str, Any]) -> Iterator[ImportedCall]:
    messages = (one for message in mappings_in(record["messages"]) for one in _translated(message))
    about = {"metadata": record.get("requestMetadata"), **record}
    return conversation_calls(about, messages, first_of(record.get("toolConfig"), "tools"))


def _translated(message: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for block in mappings_in(message.get("content")):
        if isinstance(use := block.get("toolUse"), Mapping):
            yield asking(use.get("toolUseId"), use.get("name"), use.get("input"))
        elif isinstance(result := block.get("toolResult"), Mapping):
            parts = [part.get("json", part.get("text")) for part in mappings_in(result.get("content"))]
            content = parts[0] if len(parts) == 1 else "\n".join(as_message(part) for part in parts if part)
            yield answering(result.get("toolUseId"), content, result.get("status") == "error")
    if text := text_of(message.get("content")):
        yield {"role": message.get("role"), "content": text}
