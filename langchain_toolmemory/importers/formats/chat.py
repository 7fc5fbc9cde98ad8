"""Conversations, as OpenAI's or LangChain's messages."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import xxhash

from langchain_toolmemory.core.caller import is_given
from langchain_toolmemory.core.messages import context_value, fields_of, role_of, text_of
from langchain_toolmemory.errors import InputError
from langchain_toolmemory.importers.imported_call import ImportedCall, as_bytes, list_in, time_in
from langchain_toolmemory.recording.failure_kinds import UNPARSEABLE
from langchain_toolmemory.recording.returned_errors import UNEXPLAINED

NAME = 'a conversation with "messages"'

_UNREAD_CALLS = ("tool_use", "function_call", "toolUse", "functionCall")


def matches(record: Mapping[str, Any]) -> bool:
    return "messages" in record


def calls(record: Mapping[str, Any]) -> Iterator[ImportedCall]:
    name = next((record[field] for field in ("thread_id", "id") if record.get(field) is not None), None)
    named = (record.get("user_id"), record.get("user"), context_value(record.get("metadata"), "user_id"))
    caller = next(filter(is_given, named), None)
    so_far = xxhash.xxh3_128(as_bytes((name, caller)))
    tools = [tool.get("function", tool) for tool in list_in(record, "tools") if isinstance(tool, Mapping)]
    specifications = {str(tool.get("name")): tool for tool in tools if isinstance(tool, Mapping)}
    at, request = time_in(record), None
    said: list[str] = []
    asked: list[tuple[Any, str, Any]] = []
    for position, fields in enumerate(map(fields_of, list_in(record, "messages")), 1):
        if not (role := role_of(fields)):
            raise InputError(f"message {position} has no role")
        content = fields.get("content")
        so_far.update(as_bytes((role, text_of(content))))
        at = time_in(fields) or at
        found: list[tuple[str, Any, Any, str | None]] = []
        if role in ("user", "system"):
            said.append(text_of(content))
            request = said[-1] if role == "user" else request
        elif role == "assistant" or fields.get("tool_calls"):
            new = [
                _requested(call, position)
                for call in [*list_in(fields, "tool_calls"), *filter(None, [fields.get("function_call")])]
            ]
            if not new and not fields.get("invalid_tool_calls") and (block := _unread_call(content)):
                raise InputError(f"message {position} has its calls in {block} blocks, a format that is not read")
            so_far.update(as_bytes([call[1:] for call in new]))
            asked = [*new, *asked[:100]]
            broken = [
                _requested(call, position)
                for call in list_in(fields, "invalid_tool_calls")
                if fields_of(call).get("name")
            ]
            found = [(tool, args, None, UNPARSEABLE) for _, tool, args in broken]
        elif role == "tool":
            wanted = fields.get("tool_call_id")
            if match := next((call for call in asked if call[0] == wanted or not wanted), None):
                asked.remove(match)
                failed = fields.get("is_error") is True or fields.get("status") == "error"
                found = [(*match[1:], None, text_of(content) or UNEXPLAINED) if failed else (*match[1:], content, None)]
        for tool, args, output, error in found:
            so_far.update(b"call")
            name = so_far.hexdigest()[:16] if name is None else name
            yield ImportedCall(
                fingerprint=so_far.digest(),
                tool=tool,
                args=args,
                output=output,
                error=error,
                at=at,
                request=request,
                said=said,
                caller=caller,
                thread_id=name,
                specification=specifications.get(tool),
            )
            said = []


def _unread_call(content: Any) -> str | None:
    blocks = [block for block in content if isinstance(block, Mapping)] if isinstance(content, list) else []
    return next(
        (kind for block in blocks for kind in _UNREAD_CALLS if kind in block or block.get("type") == kind), None
    )


def _requested(call: Any, position: int) -> tuple[Any, str, Any]:
    function = call.get("function", call) if isinstance(call, Mapping) else None
    if not isinstance(function, Mapping) or not isinstance(name := function.get("name"), str) or not name:
        raise InputError(f"message {position} has a tool call with no name")
    args = function.get("args", function.get("arguments"))
    if isinstance(args, str):
        with suppress(ValueError, RecursionError):
            args = json.loads(args or "{}")
    return call.get("id"), name, args
