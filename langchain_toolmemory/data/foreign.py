"""Finds the tool calls in what other software wrote: conversations, and ReMe's records.

A call's fingerprint depends only on the data up to it, so importing a file again, or a longer version of a
conversation, adds only what is new.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import xxhash
from msgspec import Struct

from langchain_toolmemory.core.clock import read_time
from langchain_toolmemory.core.errors import InputError
from langchain_toolmemory.core.identity import is_given
from langchain_toolmemory.core.messages import fields_of, role_of, text_of
from langchain_toolmemory.core.outcome import UNEXPLAINED
from langchain_toolmemory.core.preview import json_type
from langchain_toolmemory.core.run_config import context_value
from langchain_toolmemory.learning.failures import UNPARSEABLE

_TIME_FIELDS = ("timestamp", "created_at", "create_time", "time")
_UNREAD_CALLS = ("tool_use", "function_call", "toolUse", "functionCall")
_encode = msgspec.json.Encoder(order="sorted", enc_hook=str).encode


class ForeignCall(Struct, kw_only=True):
    fingerprint: bytes
    tool: str
    args: Any
    output: Any = None
    error: str | None = None
    succeeded: bool = False
    """The source says so, whatever the output looks like."""
    at: float | None = None
    duration: float | None = None
    tokens: int | None = None
    score: float | None = None
    summary: str | None = None
    evaluation: str | None = None
    request: str | None = None
    caller: object = None
    thread_id: object = None
    metadata: Mapping[str, Any] | None = None
    specification: Mapping[str, Any] | None = None


def is_message(value: Any) -> bool:
    return role_of(fields_of(value)) in ("user", "assistant", "tool", "system")


def calls_in(value: Any) -> Iterator[ForeignCall]:
    if isinstance(value, Mapping) and "messages" in value:
        yield from _conversation(value, _listed(value, "messages"))
    elif isinstance(value, Mapping) and "tool_call_results" in value:
        for record in _listed(value, "tool_call_results"):
            yield _reme_call(record, value.get("when_to_use"))
    elif isinstance(value, Mapping) and "tool_name" in value:
        yield _reme_call(value, None)
    elif not (isinstance(value, Mapping) and "memory_type" in value):  # ReMe's other memories hold no calls
        keys = ", ".join(repr(str(key)[:30]) for key in list(value)[:6]) if isinstance(value, Mapping) else ""
        found = f"an object with {keys}" if keys else f"a JSON {json_type(value)}"
        raise InputError(f'it is {found}, not a conversation with "messages", a ReMe record, or part of a dump')


def _listed(value: Mapping[str, Any], name: str) -> Sequence[Any]:
    if not isinstance(items := value.get(name) or [], list | tuple):
        raise InputError(f'"{name}" is not a list')
    return items


def _conversation(record: Mapping[str, Any], messages: Sequence[Any]) -> Iterator[ForeignCall]:
    name = next((record[field] for field in ("thread_id", "id") if record.get(field) is not None), None)
    named = (record.get("user_id"), record.get("user"), context_value(record.get("metadata"), "user_id"))
    caller = next(filter(is_given, named), None)
    so_far = xxhash.xxh3_128(_bytes((name, caller)))
    tools = [tool.get("function", tool) for tool in _listed(record, "tools") if isinstance(tool, Mapping)]
    specifications = {str(tool.get("name")): tool for tool in tools if isinstance(tool, Mapping)}
    at, request = _time_in(record), None
    asked: list[tuple[Any, str, Any]] = []
    for position, fields in enumerate(map(fields_of, messages), 1):
        if not (role := role_of(fields)):
            raise InputError(f"message {position} has no role")
        content = fields.get("content")
        so_far.update(_bytes((role, text_of(content))))
        at = _time_in(fields) or at
        found: list[tuple[str, Any, Any, str | None]] = []
        if role == "user":
            request = text_of(content)
        elif role == "assistant" or fields.get("tool_calls"):
            new = [
                _requested(call, position)
                for call in [*_listed(fields, "tool_calls"), *filter(None, [fields.get("function_call")])]
            ]
            if not new and not fields.get("invalid_tool_calls") and (block := _unread_call(content)):
                raise InputError(f"message {position} has its calls in {block} blocks, a format that is not read")
            so_far.update(_bytes([call[1:] for call in new]))
            asked = [*new, *asked[:100]]
            broken = [
                _requested(call, position)
                for call in _listed(fields, "invalid_tool_calls")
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
            yield ForeignCall(
                fingerprint=so_far.digest(),
                tool=tool,
                args=args,
                output=output,
                error=error,
                at=at,
                request=request,
                caller=caller,
                thread_id=name,
                specification=specifications.get(tool),
            )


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


def _reme_call(record: Any, tool: Any) -> ForeignCall:
    name = (record.get("tool_name") or tool) if isinstance(record, Mapping) else None
    if not isinstance(name, str) or not name:
        raise InputError('a ReMe record has no "tool_name"')
    if not isinstance(success := record.get("success"), bool | None):
        raise InputError(f'"success" is {success!r}, not true or false')
    at, args, output = _time_in(record), record.get("input"), record.get("output")
    duration, tokens, score = (_amount(record, field) for field in ("time_cost", "token_cost", "score"))
    if score and score > 1:
        raise InputError(f'"score" is {score}, not from 0 to 1')
    summary, evaluation = (str(record.get(field) or "") or None for field in ("summary", "evaluation"))
    return ForeignCall(
        fingerprint=xxhash.xxh3_128_digest(_bytes((name, at, args, output, success, duration))),
        tool=name,
        args=args,
        output=None if success is False else output,
        error=str(output or UNEXPLAINED) if success is False else None,
        succeeded=success is True,
        at=at,
        duration=duration,
        tokens=None if tokens is None else int(tokens),
        score=score if score or summary or evaluation else None,  # ReMe writes 0 until it has judged
        summary=summary,
        evaluation=evaluation,
        metadata=metadata if isinstance(metadata := record.get("metadata"), Mapping) else None,
    )


def _amount(record: Mapping[str, Any], field: str) -> float | None:
    if (value := record.get(field)) in (None, ""):
        return None
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(amount := float(value)) and amount < 1e15:
            return amount if amount >= 0 else None  # -1 is ReMe's "unknown"
    raise InputError(f'"{field}" is {value!r}, not a number')


def _time_in(fields: Mapping[str, Any]) -> float | None:
    value = next((fields[name] for name in _TIME_FIELDS if fields.get(name)), None)
    return None if value is None else read_time(value)


def _bytes(value: Any) -> bytes:
    try:
        return _encode(value)
    except (ValueError, TypeError, OverflowError):  # a lone surrogate, or keys that do not sort
        return ascii(value).encode()
