"""Finds the calls in a conversation. Each provider's format translates its messages into OpenAI's for this.

A result's message may also have `is_error`, `duration`, and a `uid` that names the call wherever it is copied.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import xxhash

from langchain_toolmemory.core.caller import is_given
from langchain_toolmemory.core.messages import context_value, fields_of, role_of, text_of
from langchain_toolmemory.errors import InputError
from langchain_toolmemory.importers.imported_call import (
    UNIQUE_FROM,
    ImportedCall,
    as_bytes,
    first_of,
    list_in,
    mappings_in,
    specifications_in,
    time_in,
)
from langchain_toolmemory.recording.failure_kinds import UNPARSEABLE
from langchain_toolmemory.recording.returned_errors import as_message


class _Asked(NamedTuple):
    id: Any
    tool: str
    args: Any
    at: float | None


def asking(call_id: Any, name: Any, args: Any) -> dict[str, Any]:
    return {"role": "assistant", "tool_calls": [{"id": call_id, "name": name, "args": args}]}


def answering(call_id: Any, content: Any, failed: bool = False, **more: Any) -> dict[str, Any]:
    return {"role": "tool", "tool_call_id": call_id, "content": content, "is_error": failed, **more}


def conversation_calls(record: Mapping[str, Any], messages: Iterable[Any], tools: Any = None) -> Iterator[ImportedCall]:
    """`record` is what holds the messages, and may name their thread, user and time."""
    name = next(
        (
            record[field]
            for field in ("thread_id", "id", "session_id", "conversation_id")
            if record.get(field) is not None
        ),
        None,
    )
    named = (record.get("user_id"), record.get("user"), context_value(record.get("metadata"), "user_id"))
    caller = next(filter(is_given, named), None)
    so_far, specifications = xxhash.xxh3_128(as_bytes((name, caller))), specifications_in(tools)
    # A bare "id" may name one request of a conversation, so its calls are also known without it.
    history = xxhash.xxh3_128(as_bytes((caller, first_of(record, "thread_id", "session_id", "conversation_id"))))
    at, request = time_in(record), None
    said: list[str] = [text] if (text := text_of(first_of(record, "system", "instructions"))) else []
    asked: list[_Asked] = []
    for position, fields in enumerate(map(fields_of, messages), 1):
        if not (role := role_of(fields)):
            raise InputError(f"message {position} has no role")
        content = fields.get("content")
        so_far.update(message := as_bytes((role, text_of(content))))
        history.update(message)
        at = time_in(fields) or at
        found: list[tuple[_Asked, Any, str | None]] = []
        if role in ("user", "system"):
            said.append(text_of(content))
            request = said[-1] if role == "user" else request
        elif role == "assistant" or fields.get("tool_calls"):
            own = list_in(fields, "tool_calls") or (
                ()
                if fields.get("invalid_tool_calls")
                else mappings_in(first_of(fields.get("additional_kwargs"), "tool_calls"))
            )
            listed = [*own, *filter(None, [fields.get("function_call")])]
            new = [_requested(call, position, at) for call in listed]
            so_far.update(as_bytes([(call.tool, call.args) for call in new]))
            # A call that was never answered must not take the result of a later one.
            ids = [call.id for call in new]
            asked = [*(call for call in asked[-100:] if call.id not in ids), *new]
            broken = (call for call in list_in(fields, "invalid_tool_calls") if fields_of(call).get("name"))
            found = [(_requested(call, position, at), None, UNPARSEABLE) for call in broken]
        elif role == "tool" and (match := _answered(asked, fields)):
            asked.remove(match)
            failed = fields.get("is_error") is True or fields.get("status") == "error"
            found = [(match, None, text_of(content) or as_message(content or "")) if failed else (match, content, None)]
        for call, output, error in found:
            so_far.update(b"call")
            history.update(as_bytes((call.id, call.tool, call.args)))
            name = so_far.hexdigest()[:16] if name is None else name
            yield ImportedCall(
                fingerprint=xxhash.xxh3_128_digest(as_bytes(fields["uid"])) if fields.get("uid") else so_far.digest(),
                copy_key=history.digest() if len(str(call.id)) >= UNIQUE_FROM else None,
                tool=call.tool,
                args=call.args,
                output=output,
                error=error,
                at=call.at or at,
                duration=amount(fields.get("duration")),
                request=request,
                said=said,
                caller=caller,
                thread_id=name,
                specification=specifications.get(call.tool),
                tool_call_id=call.id,
            )
            said = []


def amount(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < 1e15 else None


def _answered(asked: list[_Asked], result: Mapping[str, Any]) -> _Asked | None:
    wanted = result.get("tool_call_id")
    by_name = (call for call in asked if not (wanted and call.id) and result.get("name") in (None, call.tool))
    return next(chain((call for call in asked if wanted and call.id == wanted), by_name), None)


def _requested(call: Any, position: int, at: float | None) -> _Asked:
    function = call.get("function", call.get("custom", call)) if isinstance(call, Mapping) else None
    if not isinstance(function, Mapping) or not isinstance(name := function.get("name"), str) or not name:
        raise InputError(f"message {position} has a tool call with no name")
    args = function.get("args", function.get("arguments", function.get("input")))
    if isinstance(args, str):
        with suppress(ValueError, RecursionError):
            args = json.loads(args or "{}")
    return _Asked(call.get("id"), name, args, at)


def blocks_in(record: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """The content blocks of all its messages, by which providers' formats are told apart."""
    for message in mappings_in(record.get("messages")):
        if type(content := message.get("content")) is list:
            yield from mappings_in(content)
