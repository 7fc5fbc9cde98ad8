"""A call as another program recorded it, and what every format needs to read one.

A call's fingerprint depends only on the data up to it, so importing a file again, or a longer version of a
conversation, adds only what is new.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from langchain_toolmemory.core.clock import read_time
from langchain_toolmemory.errors import InputError

_TIME_FIELDS = ("timestamp", "created_at", "create_time", "time")
_encode = msgspec.json.Encoder(order="sorted", enc_hook=str).encode


class ImportedCall(Struct, kw_only=True):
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
    said: Sequence[str] = ()
    """The user's and the system's messages since the call before."""
    caller: object = None
    thread_id: object = None
    metadata: Mapping[str, Any] | None = None
    specification: Mapping[str, Any] | None = None


def list_in(value: Mapping[str, Any], name: str) -> Sequence[Any]:
    if not isinstance(items := value.get(name) or [], list | tuple):
        raise InputError(f'"{name}" is not a list')
    return items


def time_in(fields: Mapping[str, Any]) -> float | None:
    value = next((fields[name] for name in _TIME_FIELDS if fields.get(name)), None)
    return None if value is None else read_time(value)


def as_bytes(value: Any) -> bytes:
    try:
        return _encode(value)
    except (ValueError, TypeError, OverflowError):  # a lone surrogate, or keys that do not sort
        return ascii(value).encode()
