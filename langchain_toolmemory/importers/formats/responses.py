"""OpenAI's Responses API, and the Agents SDK's lists of items."""

from collections.abc import Iterator, Mapping
from typing import Any

from langchain_toolmemory.core.messages import text_of
from langchain_toolmemory.importers.conversation import answering, asking, conversation_calls
from langchain_toolmemory.importers.imported_call import ImportedCall, first_of, mappings_in

NAME = "OpenAI Responses items"


def is_item(value: Any) -> bool:
    kind = value.get("type") if isinstance(value, Mapping) else None
    return isinstance(kind, str) and kind.endswith(
        ("_call", "_call_output", "reasoning", "mcp_list_tools", "item_reference", "compaction")
    )


def matches(record: Mapping[str, Any]) -> bool:
    return any(map(is_item, _items(record))) or record.get("object") == "response"


def read(record: Mapping[str, Any]) -> Iterator[ImportedCall]:
    messages = (one for item in _items(record) for one in translated(item))
    thread = first_of(record.get("conversation"), "id") or first_of(record, "conversation")
    about = {"thread_id": thread, "user": record.get("safety_identifier"), **record}
    return conversation_calls(about, messages, record.get("tools"))


def translated(item: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    kind, call_id = str(item.get("type")), first_of(item, "call_id", "id")
    if kind in ("function_call", "custom_tool_call", "mcp_call"):
        yield asking(call_id, item.get("name"), item.get("arguments", item.get("input")))
    elif kind.endswith("_call") and "call_id" in item:  # a built-in tool that the client runs
        yield asking(call_id, kind.removesuffix("_call"), first_of(item, "action", "operation"))
    if kind == "mcp_call" and (item.get("error") or item.get("output") is not None):
        yield answering(call_id, item.get("error") or item["output"], bool(item.get("error")))
    elif kind.endswith("_call_output"):
        output = item.get("output")
        exited = any(first_of(part.get("outcome"), "exit_code") for part in mappings_in(output))
        yield answering(call_id, text_of(output) or output, exited or item.get("status") == "failed")
    elif "role" in item:
        yield {"role": item["role"], "content": item.get("content")}


def _items(record: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    if "messages" in record:
        return mappings_in(record["messages"])
    asked = [{"role": "user", "content": record["input"]}] if isinstance(record.get("input"), str) else []
    return [
        *asked,
        *(item for key in ("input", "output", "items") for item in mappings_in(record.get(key))),
    ]
