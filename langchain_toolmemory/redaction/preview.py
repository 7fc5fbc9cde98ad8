"""Turns any value into a bounded copy made of JSON types. The value itself is never changed.

What is stored under a secret's name is left out. The texts are only collected: `Masker` must read them before
a preview is stored or shown.
"""

import dataclasses
import math
from collections.abc import Collection, Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from itertools import islice
from pathlib import PurePath
from typing import Any, NamedTuple
from uuid import UUID

from langchain_toolmemory.redaction.scanner import MASK
from langchain_toolmemory.redaction.secret_names import announces_secret, is_secret, secrecy

MAX_CHARACTERS = 2000
MAX_VALUES = 300
MAX_ITEMS = 100
MAX_DEPTH = 10
CUT = "…"
LONG_NUMBER = 10**13
"""From here on, a number could be a card's."""

_SHORTEST_TEXT = 80  # even past the budget, a text keeps enough to show its format
_LOOKAHEAD = 512  # read past a cut, so that a secret across it is still recognised


class Cut(NamedTuple):
    shown: str
    head: str
    limit: int


class Previewer:
    """Previews the parts of one call."""

    __slots__ = ("_characters", "_declared", "_values", "cuts", "secrets", "texts", "whole")

    def __init__(self, declared: Collection[str] = ()) -> None:
        """`declared` are the names that the tool's schema marks as secret."""
        self._declared = declared
        self.texts: list[str] = []
        self.cuts: tuple[Cut, ...] = ()
        self.secrets: tuple[str, ...] = ()

    def preview(self, value: object) -> Any:
        """Afterwards, `whole` says whether it visited everything in the value."""
        self._characters, self._values, self.whole = MAX_CHARACTERS, MAX_VALUES, True
        try:
            return self._copy(value, 0)
        except Exception:  # a hostile repr, or a container that another thread is changing
            self.whole = False
            return f"<{type(value).__name__}>"

    def text(self, text: str, limit: int = MAX_CHARACTERS, *, sized: bool = True) -> str:
        self.texts.append(head := text[: limit + _LOOKAHEAD])
        if len(text) <= limit:
            return text
        shown = text[:limit] + (f"{CUT}[{len(text):,} characters]" if sized else CUT)
        self.cuts += (Cut(shown, head, limit),)
        return shown

    def _copy(self, value: Any, depth: int) -> Any:
        self._values -= 1
        kind = type(value)
        if kind is str:
            room = self._characters
            self._characters = left = room - len(value)
            if left < 0:
                return self.text(value, max(room, _SHORTEST_TEXT))
            self.texts.append(value)
            return value
        if kind is int:
            return value if -LONG_NUMBER < value < LONG_NUMBER else self._long_number(value)
        if kind is float:
            return value if math.isfinite(value) else str(value)
        if value is None or kind is bool:
            return value
        if kind is dict or (kind is not list and isinstance(value, Mapping)):
            return self._mapping(value, depth)
        if isinstance(value, (list, tuple, set, frozenset)):
            return self._items(value, depth)
        if hasattr(kind, "get_secret_value"):
            return self._leave_out(value, 0)
        return self._copy(_simplified(value), depth + 1) if depth < MAX_DEPTH else CUT

    def _long_number(self, value: int) -> int | str:
        if value.bit_length() > 256:
            return f"<integer of {value.bit_length()} bits>"
        self.texts.append(str(value))
        return value

    def _mapping(self, value: Mapping[Any, Any], depth: int) -> dict[str, Any]:
        copy: dict[str, Any] = {}
        for name, item in islice(value.items(), MAX_ITEMS if depth < MAX_DEPTH else 0):
            # Top-level names are the tool's parameters; learning must see them all.
            if depth and self._values <= 0:
                break
            if type(name) is not str or len(name) > _SHORTEST_TEXT:
                name = self.text(str(name), _SHORTEST_TEXT)
            label = _label_in(value) if name == "value" else name
            secret = (secrecy(label) and is_secret(label, item)) or (name in self._declared and item is not None)
            copy[name] = self._leave_out(item, 0) if secret else self._copy(item, depth + 1)
        self.texts += copy
        if len(copy) < len(value):
            self.whole = False
            copy[CUT] = f"{len(value) - len(copy):,} more"
        return copy

    def _items(self, value: Any, depth: int) -> list[Any]:
        copy: list[Any] = []
        in_pair, announced = len(value) == 2, False
        for item in islice(value, MAX_ITEMS if depth < MAX_DEPTH else 0):
            if self._values <= 0:
                break
            copy.append(self._leave_out(item, 0) if announced else self._copy(item, depth + 1))
            announced = type(item) is str and announces_secret(item[:_SHORTEST_TEXT], in_pair=in_pair)
        if len(copy) < len(value):
            self.whole = False
            copy.append(f"{CUT}[{len(value) - len(copy):,} more]")
        return copy

    def _leave_out(self, secret: Any, depth: int) -> str:
        secret = secret.get_secret_value() if hasattr(secret, "get_secret_value") else secret
        if isinstance(secret, str | int):
            self.secrets += (str(secret)[:_LOOKAHEAD],)
            return MASK
        self.whole = False
        if depth < 2 and isinstance(secret, dict | list):
            for item in islice(secret.values() if isinstance(secret, dict) else secret, 8):
                self._leave_out(item, depth + 1)
        return MASK


def _label_in(pair: Mapping[Any, Any]) -> str:
    label = pair.get("name") or pair.get("key")
    return label[:_SHORTEST_TEXT] if isinstance(label, str) else ""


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
