"""Turns any value into a bounded, masked copy made of JSON types. The value itself is never changed."""

import dataclasses
import json
import math
import re
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from itertools import islice
from pathlib import PurePath
from typing import Any
from uuid import UUID

from langchain_toolmemory.core.redaction import MASK, Match, Scanner, is_secret_header, is_secret_name, masked, storable

MAX_CHARACTERS = 2000
MAX_VALUES = 300
MAX_ITEMS = 100
MAX_DEPTH = 10
CUT = "…"
SHORTEST_DISTINCTIVE = 6
"""A shorter secret turns up by chance too often to be masked outside its own call."""

_SHORTEST_TEXT = 80  # even past the budget, a text keeps enough to show its format
_LOOKAHEAD = 512  # read past a cut, so that a secret across it is still recognised
_SHORTEST_ECHO = 4
_MAX_SECRETS = 50


class Previewer:
    """Previews the parts of one call. A secret met in one part is masked where a later part echoes it."""

    __slots__ = ("_characters", "_unscanned", "_values", "scanner", "secrets", "whole")

    def __init__(self, scanner: Scanner) -> None:
        self.scanner = scanner
        self._characters = self._values = 0
        self._unscanned: list[str] | None = None
        self.secrets: set[str] = set()
        self.whole = True
        """Whether the last preview visited everything in its value."""

    def preview(self, value: object) -> Any:
        if type(value) is str:
            self.whole = True
            return self.text(value)
        try:
            # Nearly every value is clean, so first copy it as it is, and scan all of its texts in one go.
            unscanned: list[str] = []
            copy = self._pass(value, unscanned)
            lines = "\n".join(unscanned)
            if self.secrets or storable(lines) != lines or self.scanner.suspects(lines):
                return self._pass(value, None)
            return copy
        except Exception:  # a hostile repr, or a container that another thread is changing
            self.whole = False
            return f"<{type(value).__name__}>"

    def _pass(self, value: object, unscanned: list[str] | None) -> Any:
        self._characters, self._values, self.whole, self._unscanned = (MAX_CHARACTERS, MAX_VALUES, True, unscanned)
        return self._copy(value, 0)

    def _string(self, text: str, limit: int) -> str:
        if self._unscanned is None or len(text) > limit:
            return self.text(text, limit)
        self._unscanned.append(text)
        return text

    def text(self, text: str, limit: int = MAX_CHARACTERS, *, sized: bool = True) -> str:
        head = storable(text[: limit + _LOOKAHEAD])
        matches = self.scanner.find(head)
        for start, end, _ in matches:
            if not head[start:end].isalpha() and end - start >= SHORTEST_DISTINCTIVE:
                self._remember(head[start:end], 0)
        if self.secrets:
            matches = sorted([*matches, *self._echoes(head)])
        if len(text) <= limit:
            return masked(head, matches) if matches else head
        return masked(head, matches, limit) + (f"{CUT}[{len(text):,} characters]" if sized else CUT)

    def _echoes(self, text: str) -> list[Match]:
        found = []
        for secret in self.secrets:
            start = text.find(secret)
            while start >= 0:
                found.append(Match(start, start + len(secret), "secret"))
                start = text.find(secret, start + len(secret))
        return found

    def _copy(self, value: Any, depth: int) -> Any:
        self._values -= 1
        kind = type(value)
        if kind is str:
            room, self._characters = self._characters, self._characters - len(value)
            return self._string(value, room if room > _SHORTEST_TEXT else _SHORTEST_TEXT)
        if value is None or kind is bool:
            return value
        if kind is int:
            return value if -(10**13) < value < 10**13 else self._long_number(value)
        if kind is float:
            return value if math.isfinite(value) else str(value)
        if kind is dict or isinstance(value, Mapping):
            return self._mapping(value, depth)
        if isinstance(value, (list, tuple, set, frozenset)):
            return self._items(value, depth)
        return self._copy(_simplified(value), depth + 1) if depth < MAX_DEPTH else CUT

    def _long_number(self, value: int) -> int | str:
        if value.bit_length() > 256:
            return f"<integer of {value.bit_length()} bits>"
        return MASK if self.scanner.find(str(value)) else value

    def _mapping(self, value: Mapping[Any, Any], depth: int) -> dict[str, Any]:
        copy: dict[str, Any] = {}
        for key, item in islice(value.items(), MAX_ITEMS if depth < MAX_DEPTH else 0):
            # Top-level names are the tool's parameters; learning must see them all.
            if self._values <= 0 and depth:
                break
            name = self._string(str(key), _SHORTEST_TEXT)
            label = value.get("name") or value.get("key") if name == "value" else name
            secret = isinstance(label, str) and is_secret_name(label[:_SHORTEST_TEXT])
            if secret and item is not None and not isinstance(item, bool) and not _empty(item):
                self._remember(item, 0)
                copy[name] = MASK
            else:
                copy[name] = self._copy(item, depth + 1)
        if len(copy) < len(value):
            self.whole = False
            copy[CUT] = f"{len(value) - len(copy):,} more"
        return copy

    def _items(self, value: Any, depth: int) -> list[Any]:
        if len(value) == 2 and type(name := next(iter(value))) is str and is_secret_header(name[:_SHORTEST_TEXT]):
            self._remember(list(value)[1], 0)
            return [self._copy(name, depth + 1), MASK]
        copy = []
        for item in islice(value, MAX_ITEMS if depth < MAX_DEPTH else 0):
            if self._values <= 0:
                break
            copy.append(self._copy(item, depth + 1))
        if len(copy) < len(value):
            self.whole = False
            copy.append(f"{CUT}[{len(value) - len(copy):,} more]")
        return copy

    def _remember(self, secret: object, depth: int) -> None:
        if isinstance(secret, str | int):
            text = str(secret)[:_LOOKAHEAD]
            bare = re.sub(r"(?i)^(bearer|basic|token) +", "", text)
            if len(bare) >= _SHORTEST_ECHO and len(self.secrets) < _MAX_SECRETS and text != MASK:
                self.secrets |= {bare, repr(bare)[1:-1], json.dumps(bare)[1:-1]}
            return
        self.whole = False
        if depth < 2 and isinstance(secret, dict | list):
            for item in islice(secret.values() if isinstance(secret, dict) else secret, 8):
                self._remember(item, depth + 1)


def _empty(value: object) -> bool:
    return isinstance(value, str) and not value


def _simplified(value: Any) -> object:
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, bytes | bytearray | memoryview):
        return f"<{len(value):,} bytes>"
    if isinstance(value, str):
        return str.__str__(value[: 100 * MAX_CHARACTERS])
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal | UUID | PurePath):
        return str(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
    if hasattr(type(value), "model_fields"):
        return dict(value)
    return repr(value)


def json_type(value: object) -> str:
    return _JSON_TYPES.get(type(value), "string")


_JSON_TYPES: dict[type, str] = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    tuple: "array",
    dict: "object",
}


def shape_of(preview: Any, depth: int = 0) -> Any:
    """Keeps parameter names and types. Deeper keys go too, since they may be values."""
    if isinstance(preview, dict) and depth == 0:
        return {name: shape_of(value, 1) for name, value in preview.items()}
    return f"<{json_type(preview)}>"
