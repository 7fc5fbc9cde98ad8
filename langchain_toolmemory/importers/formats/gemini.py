"""Gemini's `contents`, as the REST API or the Python SDK spells them."""

from collections.abc import Iterator, Mapping
from typing import Any

from langchain_toolmemory.core.messages import text_of
from langchain_toolmemory.importers.conversation import answering, conversation_calls
from langchain_toolmemory.importers.imported_call import ImportedCall, first_of, mappings_in

NAME = "Gemini contents"
_KEYS = ("contents", "history", "messages")


def matches(record: Mapping[str, Any]) -> bool:
    contents = mappings_in(first_of(record, *_KEYS))
    return bool(contents) and "parts" in contents[0] and not first_of(contents[0], "content")


def read(record: Mapping[str, Any]) -> Iterator[ImportedCall]:
    messages = (one for content in mappings_in(first_of(record, *_KEYS)) for one in _translated(content))
    return conversation_calls(record, messages, declarations_in(record))


def declarations_in(request: Any) -> list[dict[str, Any]]:
    tools = first_of(request, "tools") or first_of(first_of(request, "config"), "tools")
    return [
        {
            **one,
            "parameters": _as_json_schema(
                first_of(one, "parameters", "parametersJsonSchema", "parameters_json_schema")
            ),
        }
        for tool in mappings_in(tools)
        for one in mappings_in(first_of(tool, "functionDeclarations", "function_declarations"))
    ]


def _translated(content: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    parts = mappings_in(content.get("parts"))
    for part in parts:
        if isinstance(result := first_of(part, "functionResponse", "function_response"), Mapping):
            response = result.get("response")
            if isinstance(response, Mapping) and len(response) == 1:  # a result must be an object, so it is wrapped
                response = next((response[key] for key in ("output", "result", "content") if key in response), response)
            yield answering(result.get("id"), response, name=result.get("name"))
    # Together, since calls with no id are answered in order.
    calls = mappings_in([first_of(part, "functionCall", "function_call") for part in parts])
    if calls:
        yield {"role": "assistant", "tool_calls": [{**call, "args": call.get("args") or {}} for call in calls]}
    elif (text := text_of(parts)) and content.get("role") != "model":
        yield {"role": "user", "content": text}


def _as_json_schema(node: Any) -> Any:
    """Gemini writes types in capitals, and its SDK writes a null for each keyword that is not set."""
    if isinstance(node, list):
        return list(map(_as_json_schema, node))
    if not isinstance(node, Mapping):
        return node
    schema = {key: _as_json_schema(value) for key, value in node.items() if value is not None}
    if isinstance(kind := schema.get("type"), str):
        schema["type"] = [kind.lower(), "null"] if schema.get("nullable") else kind.lower()
    return schema
