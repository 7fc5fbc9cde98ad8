"""OpenAI's Responses API, and the Agents SDK's lists of items."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from langchain_toolmemory.core.messages import text_of
from langchain_toolmemory.importers.conversation import answering, asking, conversation_calls
from langchain_toolmemory.importers.imported_call import ImportedCall, Part, first_of, mappings_in, time_in

NAME = "OpenAI Responses items"


def is_item(value: Any) -> bool:
    kind = value.get("type") if isinstance(value, Mapping) else None
    return isinstance(kind, str) and kind.endswith(
        ("_call", "_call_output", "reasoning", "mcp_list_tools", "item_reference", "compaction")
    )


def matches(record: Mapping[str, Any]) -> bool:
    return any(map(is_item, _items(record))) or record.get("object") == "response"


def read(record: Mapping[str, Any]) -> Iterator[ImportedCall | Part]:
    messages = [one for item in _items(record) for one in translated(item)]
    thread = first_of(record.get("conversation"), "id") or first_of(record, "conversation")
    about = {"thread_id": thread, "user": record.get("safety_identifier"), **record}
    yield from conversation_calls(about, messages, record.get("tools"))
    # With `previous_response_id`, a call is in one record and its result in the next.
    asked = {str(call["id"]) for message in messages for call in message.get("tool_calls", ())}
    results = {str(message.get("tool_call_id")): message for message in messages if message["role"] == "tool"}
    if record.get("id") and not asked <= results.keys():
        waiting = [
            message
            for message in messages
            if message["role"] != "tool" and not any(str(c["id"]) in results for c in message.get("tool_calls", ()))
        ]
        yield Part(str(record["id"]), (about, waiting), time_in(record))
    late = [message for call_id, message in results.items() if call_id not in asked]
    if late and (previous := record.get("previous_response_id")):
        yield Part(str(previous), (None, late))


def assemble(halves: Iterable[tuple[Any, list[dict[str, Any]]]]) -> Iterator[ImportedCall]:
    """The calls of one response, with the results that later requests gave them."""
    parts = list(halves)
    results = [message for about, messages in parts if about is None for message in messages]
    for about, messages in parts:
        if about is not None:
            yield from conversation_calls(about, [*messages, *results], about.get("tools"))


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
