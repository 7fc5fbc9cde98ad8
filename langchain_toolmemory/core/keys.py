"""Exact keys. Two values get one key only if they are equal and of the same types throughout."""

import dataclasses
import hashlib
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

MAX_VALUES = 200_000
MAX_DEPTH = 64
_OPAQUE_DEPTH = 4

_CONTAINERS = frozenset({dict, list, tuple, set, frozenset})
_EXACT_REPR = frozenset({str, int, float, bool, bytes, type(None), Decimal, UUID, date, datetime, time, timedelta})


class UnkeyableError(Exception):
    """A value's state cannot be read exactly, or there is too much of it."""


def digest(*parts: object) -> bytes:
    try:
        return hashlib.sha256(_spelled(parts, 0, [MAX_VALUES]).encode()).digest()
    except ValueError as error:  # an integer too long to spell
        raise UnkeyableError from error


def state_of(value: object, opaque: list[object], depth: int = 0) -> object:
    """For a tool's fields. What cannot be read exactly, such as a client, goes to `opaque`, to be told by identity."""
    if type(value) in _EXACT_REPR:
        return value
    with suppress(UnkeyableError):
        return digest(value)
    with suppress(UnkeyableError):
        if depth < _OPAQUE_DEPTH and isinstance(value, list | tuple):
            return [state_of(item, opaque, depth + 1) for item in value]
        if depth < _OPAQUE_DEPTH:
            fields = value if isinstance(value, Mapping) else exact_fields(value)
            return {repr(name): state_of(item, opaque, depth + 1) for name, item in fields.items()}
    opaque.append(value)
    return _class_name(type(value))


def _spelled(value: Any, depth: int, budget: list[int]) -> str:
    kind = type(value)
    if kind in _EXACT_REPR:
        return repr(value)
    if kind not in _CONTAINERS:
        if isinstance(value, Enum):
            return f"{_class_name(kind)}.{value.name}={_spelled(value.value, depth + 1, budget)}"
        if isinstance(value, PurePath):
            return repr(value)
        return _class_name(kind) + _spelled(exact_fields(value), depth + 1, budget)
    budget[0] -= len(value)
    if budget[0] < 0 or depth > MAX_DEPTH:
        raise UnkeyableError
    if kind is dict:
        parts = [
            f"{_spelled(key, depth + 1, budget)}:{_spelled(item, depth + 1, budget)}" for key, item in value.items()
        ]
    else:
        parts = [_spelled(item, depth + 1, budget) for item in value]
    return f"{kind.__name__}({','.join(parts if kind in (list, tuple) else sorted(parts))})"


def exact_fields(value: Any) -> Mapping[str, Any]:
    if hasattr(type(value), "model_fields"):
        # To a tool that reads only the fields that were set, a null is not the same as an omission.
        fields = {name: item for name, item in value if item is not None or name in value.model_fields_set}
        return {**fields, **(value.__pydantic_private__ or {})}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)} | getattr(
            value, "__dict__", {}
        )
    raise UnkeyableError


def _class_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"
