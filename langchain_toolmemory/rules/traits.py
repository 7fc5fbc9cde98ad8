"""A call is reduced to traits: for each parameter, short labels such as `type:array`. Successes are counted by trait.

The parameter `""` stands for the call as a whole.
"""

import math
from typing import Any

import xxhash
from msgspec import Struct

from langchain_toolmemory.core.tool_spec import MAX_PATHS, ToolSchema, parent_path, values_by_path
from langchain_toolmemory.redaction.preview import CUT, json_type
from langchain_toolmemory.redaction.scanner import MASK

PRESENT = "present"
SEEN_ONLY = "word:"
"""Traits with this prefix are too many to count. A Bloom filter says whether one has ever worked."""
MANY = "*"
"""After a prefix, it counts the traits that no longer fitted."""

_PER_PREFIX = 24
_FILTER_BITS = 1 << 14
SHAPES = {f"<{name}>": name for name in ("string", "integer", "number", "boolean", "array", "object", "null")}


class Value(Struct, gc=False):
    path: str
    value: Any
    type: str
    """Empty if it was masked."""
    text: str | None = None
    """Set if it is a string that the log holds whole."""
    size: float | None = None
    """A number itself, or the length of a list or a text."""


class Traits(Struct, omit_defaults=True, gc=False):
    of: dict[str, list[str]] = {}
    sizes: dict[str, tuple[float, float]] = {}
    """The least and the greatest."""

    def has(self, path: str, trait: str = PRESENT) -> bool:
        return trait in self.of.get(path, ())

    def named(self, path: str, prefix: str) -> list[str]:
        return [trait[len(prefix) :] for trait in self.of.get(path, ()) if trait.startswith(prefix)]

    def lacks(self, path: str) -> bool:
        """Whether an object that could hold this parameter does not."""
        holders = self.of.get(parent, []).count("type:object") if (parent := parent_path(path)) else 1
        return holders > self.of.get(path, []).count(PRESENT)


class Worked(Struct, omit_defaults=True):
    """The traits of a tool's successes."""

    successes: int = 0
    counts: dict[str, dict[str, int]] = {}
    sizes: dict[str, tuple[float, float]] = {}
    filter: bytearray = bytearray()

    def times(self, path: str, trait: str = PRESENT) -> int:
        return self.counts.get(path, {}).get(trait, 0)

    def named(self, path: str, prefix: str) -> dict[str, int]:
        return {
            trait[len(prefix) :]: count
            for trait, count in self.counts.get(path, {}).items()
            if trait.startswith(prefix)
        }

    def times_absent(self, path: str) -> int:
        return (self.times(parent, "type:object") if (parent := parent_path(path)) else self.successes) - self.times(
            path
        )

    def never(self, path: str, trait: str) -> bool:
        """False wherever it cannot tell."""
        if trait.startswith(SEEN_ONLY):
            return not (self.filter and all(self.filter[bit >> 3] & 1 << (bit & 7) for bit in _bits(path, trait)))
        untracked = path not in self.counts and len(self.counts) > MAX_PATHS
        return not (untracked or self.times(path, trait) or self.times(path, f"{trait.partition(':')[0]}:{MANY}"))

    def add(self, traits: Traits) -> None:
        self.successes += 1
        for path, own in traits.of.items():
            if (counts := self.counts.get(path)) is None:
                if len(self.counts) > MAX_PATHS:
                    continue
                counts = self.counts[path] = {}
            for trait in own:
                if trait in counts:
                    counts[trait] += 1
                elif trait.startswith(SEEN_ONLY):
                    seen, (low, high) = self.filter or bytearray(_FILTER_BITS >> 3), _bits(path, trait)
                    seen[low >> 3] |= 1 << (low & 7)
                    seen[high >> 3] |= 1 << (high & 7)
                    self.filter = seen
                else:
                    prefix = f"{trait.partition(':')[0]}:"
                    if prefix + MANY in counts or sum(other.startswith(prefix) for other in counts) >= _PER_PREFIX:
                        trait = prefix + MANY
                    counts[trait] = counts.get(trait, 0) + 1
        for path, (smallest, largest) in traits.sizes.items():
            least, greatest = self.sizes.get(path) or (math.inf, -math.inf)
            if (smallest < least or largest > greatest) and path in self.counts:
                self.sizes[path] = min(least, smallest), max(greatest, largest)


def values_of(args: Any, definition: ToolSchema | None) -> list[Value]:
    values = []
    for path, value in values_by_path(args, definition):
        if type(value) is not str:
            kind = json_type(value)
            values.append(
                Value(
                    path,
                    value,
                    kind,
                    None,
                    len(value) if kind == "array" else value if kind in ("integer", "number") else None,
                )
            )
        elif value == MASK or value.startswith(CUT) or value in SHAPES:
            values.append(Value(path, value, SHAPES.get(value, "")))
        elif value.endswith(" characters]") or MASK in value:
            values.append(Value(path, value, "string"))
        else:
            values.append(Value(path, value, "string", value, len(value)))
    return values


def hashed(text: str) -> str:
    return xxhash.xxh32_hexdigest(text.encode(errors="replace"))


def _bits(path: str, trait: str) -> tuple[int, int]:
    number = xxhash.xxh32_intdigest(f"{path} {trait}".encode())
    return number % _FILTER_BITS, (number >> 16) % _FILTER_BITS
