"""What one call asks of the cache, and the tags by which its entry can be invalidated."""

from collections.abc import Iterator, Mapping
from datetime import date
from enum import Enum
from typing import Any, NamedTuple

from msgspec import Struct

from langchain_toolmemory.cache.invalidation import Tags
from langchain_toolmemory.cache.values import CachedValue
from langchain_toolmemory.core.caller import tenant_of, whole_tenant
from langchain_toolmemory.core.keys import UnkeyableError, digest

DEFAULT_TTL = 300.0
EVERYONE = ""
"""Stands for the caller of an entry that all callers share."""


class CachePolicy(NamedTuple):
    tool: str
    ttl: float
    persist: bool
    writers: tuple[str, ...]
    pair: bool
    """The tool returns content and an artifact."""

    @property
    def confirmed(self) -> bool:
        """Whether a hit needs the database's word that no other worker has invalidated it."""
        return self.persist or bool(self.writers)


class Lookup(NamedTuple):
    policy: CachePolicy
    digest: bytes
    code: tuple[object, ...]
    """The objects that do the tool's work. An entry holds on to them, so their ids stay theirs."""
    owner: str
    caller: str
    args: Mapping[str, Any]

    @property
    def key(self) -> tuple[object, ...]:
        return self.digest, self.policy.writers, *map(id, self.code)

    def tags(self) -> Iterator[str]:
        yield from (f"entry {self.digest.hex()}", *selection(self.policy.tool, self.owner, self.args))
        if tenant := tenant_of(self.owner):
            yield of_tenant(tenant)
        yield from map(written, self.policy.writers)


def of_tenant(tenant: str) -> str:
    return f"tenant {tenant}"


def owners_for(caller: str) -> set[str]:
    """Of the entries that this caller may have made, or may be given."""
    return {str(caller), whole_tenant(caller), EVERYONE}


def written(tool: str) -> str:
    return f"written {tool}"


def selection(tool: str | None, caller: str | None, args: Mapping[str, Any]) -> Iterator[str]:
    if tool is not None:
        yield f"tool {tool}"
    if caller is not None:
        yield f"caller {caller}"
    for name, value in args.items():
        if (text := _loosely(value)) is not None:
            yield f"argument {name} {text}"


def _loosely(value: Any) -> str | None:
    # People name an argument as they sent it, not as it was validated. Matching too much is only a miss.
    value = value.value if isinstance(value, Enum) else value
    if isinstance(value, dict | list | tuple | set) or hasattr(type(value), "model_fields"):
        return None
    try:
        digest(value)
    except UnkeyableError:
        return None
    if isinstance(value, date):
        return value.isoformat()[:10]
    text = str(value).lower()
    return text[:10] if text[4:5] == text[7:8] == "-" else text.removesuffix(".0")


class CacheEntry(Struct):
    """Made before the tool runs, so that a write which overlaps the call invalidates its result."""

    code: tuple[object, ...]
    caller: str
    tags: Tags
    clock: int
    serial: int
    created_at: float
    expires_at: float
    duration: float = 0.0
    value: CachedValue | None = None
