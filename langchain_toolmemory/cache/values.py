"""Keeps a result so that every hit gets an equal copy of its own."""

import copy
import sys
from collections.abc import AsyncIterator, Awaitable, Collection, Iterator
from enum import Enum
from typing import Any, NamedTuple

import msgspec

from langchain_toolmemory.core.messages import is_command
from langchain_toolmemory.redaction.scanner import Scanner
from langchain_toolmemory.redaction.secret_names import is_secret

MAX_VALUES = 2_000_000

_SCALARS = frozenset({str, int, float, bool, type(None)})


class CachedValue(NamedTuple):
    size: int
    json: bytes | None = None
    value: Any = None
    pair: bool = False
    """Content and artifact, which JSON holds as a list."""

    def copy(self) -> Any:
        if self.json is None:
            return self.value if type(self.value) is str else copy.deepcopy(self.value)
        value = msgspec.json.decode(self.json)
        return tuple(value) if self.pair else value

    def as_json(self) -> bytes | None:
        return _exact_json(self.value) if type(self.value) is str else self.json


def keep(result: Any, *, pair: bool) -> CachedValue | None:
    """None if a copy could differ from the result, or if replaying it would do more than return data."""
    if type(result) is str:
        return CachedValue(sys.getsizeof(result), value=result)
    size, plain = _survey(list(result) if pair else result)
    if size is None:
        return None
    if plain and (json := _exact_json(list(result) if pair else result)):
        return CachedValue(len(json), json, pair=pair)
    try:
        return CachedValue(size, value=copy.deepcopy(result))
    except Exception:
        return None


def from_json(json: bytes, *, pair: bool) -> CachedValue:
    return (
        CachedValue(len(json), value=msgspec.json.decode(json))
        if json[:1] == b'"'
        else CachedValue(len(json), json, pair=pair)
    )


def holds_secret(json: bytes, scanner: Scanner, known: Collection[str]) -> bool:
    """Reads all of a value, unlike a preview. `known` are the secrets among the call's arguments."""
    # The JSON text shows what stands beside what, as a header's name beside its value.
    texts, level = [json.decode()], [msgspec.json.decode(json)]
    for item in level:
        if isinstance(item, dict):
            if any(is_secret(key, inner) for key, inner in item.items()):
                return True
            level += [*item, *item.values()]
        elif isinstance(item, list | tuple):
            level += item
        else:
            texts.append(str(item))
    text = "\n".join(texts)
    return bool(scanner.find(text)) or any(secret in text for secret in known)


def _exact_json(value: Any) -> bytes | None:
    try:
        json = msgspec.json.encode(value)
        return json if msgspec.json.decode(json) == value else None
    except (ValueError, OverflowError, RecursionError):
        return None


def _survey(result: Any) -> tuple[int | None, bool]:
    """The size in bytes, and whether it is all JSON's own types."""
    size, plain, seen, level = 0, True, set(), [result]
    for item in level:
        size += sys.getsizeof(item)
        if (kind := type(item)) in _SCALARS:
            continue
        if id(item) in seen:
            plain = False  # shared or cyclic, which only a deep copy preserves
            continue
        seen.add(id(item))
        plain = plain and kind in (dict, list)
        if isinstance(item, dict):
            level += [*item, *item.values()]
        elif isinstance(item, list | tuple | set | frozenset):
            level += item
        elif _acts(item):
            return None, False
        elif hasattr(kind, "model_fields") or hasattr(kind, "__dataclass_fields__"):
            level += getattr(item, "__dict__", {}).values()
        if len(level) > MAX_VALUES:
            return None, False
    return size, plain


def _acts(item: object) -> bool:
    if isinstance(item, Iterator | AsyncIterator | Awaitable) or is_command(item):
        return True
    # With no equality of its own, a copy would not equal it.
    return type(item).__eq__ is object.__eq__ and not isinstance(item, Enum)
