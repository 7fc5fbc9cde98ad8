"""A call as another program recorded it, and what every format needs to read one.

A call's fingerprint depends only on the data up to it, so importing a file again, or a longer version of a
conversation, adds only what is new.
"""

import ast
import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from langchain_toolmemory.core.call import Status
from langchain_toolmemory.core.clock import DAY, read_time
from langchain_toolmemory.errors import InputError

UNIQUE_FROM = 16  # characters; a shorter id, such as "call_0", is unique only within its thread

_TIME_FIELDS = ("timestamp", "created_at", "create_time", "time")
_encode = msgspec.json.Encoder(order="sorted", enc_hook=str).encode


class ImportedCall(Struct, kw_only=True):
    fingerprint: bytes
    copy_key: bytes | None = None
    """The same for every copy of this call in a log that repeats the history with each request."""
    tool: str
    args: Any
    output: Any = None
    error: str | None = None
    status: Status | None = None
    """What the source says, whatever the output looks like."""
    at: float | None = None
    duration: float | None = None
    tokens: int | None = None
    score: float | None = None
    summary: str | None = None
    evaluation: str | None = None
    request: str | None = None
    said: Sequence[str] = ()
    """The user's and the system's messages since the call before."""
    caller: object = None
    thread_id: object = None
    metadata: Mapping[str, Any] | None = None
    specification: Mapping[str, Any] | None = None
    agent: str | None = None
    tool_call_id: object = None
    run_id: object = None
    trace_id: object = None


class Part(NamedTuple):
    """A piece of a trace or a session, which can be read only once all the pieces are together."""

    group: str | None
    """None for the file that it is in."""
    value: Any
    at: float | None = None


def first_of(fields: Any, *names: str) -> Any:
    """The first of these that is given. Formats spell one field in several ways."""
    if isinstance(fields, Mapping):
        for name in names:
            if (value := fields.get(name)) is not None and value != "" and not _is_nan(value):
                return value
    return None


def _is_nan(value: object) -> bool:
    """A data frame writes it for a missing value."""
    return type(value) is float and math.isnan(value)


def mappings_in(value: Any) -> list[Mapping[str, Any]]:
    return [item for item in value if isinstance(item, Mapping)] if isinstance(value, list | tuple) else []


def decoded(value: Any) -> Any:
    """Exports keep objects as JSON text, sometimes twice over, or as Python's `str` of them."""
    if not isinstance(value, str) or value.lstrip()[:1] not in ("{", "[", '"'):
        return value
    with suppress(ValueError, RecursionError):
        return decoded(json.loads(value))
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(value) if value.startswith("{'") and len(value) < 100_000 else value
    return value


def specifications_in(tools: Any) -> dict[str, Mapping[str, Any]]:
    """Each tool's description and parameters, from any provider's list of tools."""
    found: dict[str, Mapping[str, Any]] = {}
    for tool in mappings_in([decoded(one) for one in tools] if isinstance(tools, list | tuple) else None):
        inner = first_of(tool, "function", "toolSpec") or tool
        if (name := first_of(inner, "name")) is not None:
            schema = decoded(first_of(inner, "parameters", "input_schema", "inputSchema", "parameters_json_schema"))
            found[str(name)] = {
                "description": inner.get("description"),
                "parameters": first_of(schema, "json") or schema,
            }
    return found


def list_in(value: Mapping[str, Any], name: str) -> Sequence[Any]:
    if not isinstance(items := value.get(name) or [], list | tuple):
        raise InputError(f'"{name}" is not a list')
    return items


def time_in(fields: Mapping[str, Any]) -> float | None:
    value = next((fields[name] for name in _TIME_FIELDS if fields.get(name)), None)
    took = isinstance(value, int | float) and value == fields.get("time") and value < DAY  # a duration, not a date
    return None if value is None or took else read_time(value)


def as_bytes(value: Any) -> bytes:
    try:
        return _encode(value)
    except (ValueError, TypeError, OverflowError):  # a lone surrogate, or keys that do not sort
        return ascii(value).encode()
