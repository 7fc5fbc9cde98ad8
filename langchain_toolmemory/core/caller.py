"""Who a call belongs to.

A caller is one string. A user's is their plain name; every other kind starts with a tag in angle
brackets, and a name that starts with `<` is escaped, so no name can pose as another kind of caller.
"""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from types import NoneType
from typing import Any

from msgspec import Struct

from langchain_toolmemory.core.keys import UnkeyableError, digest
from langchain_toolmemory.errors import InputError

MAX_NAME = 200
_TAGS = ("<thread>", "<run>", "<pair>", "<user>", "<odd>")

CallerOption = Callable[[Any], object] | str | None
CallerName = str | int | tuple[str, str]


class Caller(str):
    """A caller as stored. Passing `record.caller` back to any method names the same caller."""

    __slots__ = ()

    @property
    def named(self) -> bool:
        return not self.startswith(("<thread>", "<run>"))


class Identity(Struct, frozen=True, gc=False):
    caller: Caller | None = None
    thread_id: str | None = None
    run: str | None = None

    @property
    def conversation(self) -> tuple[str | None, str | None]:
        return self.caller, self.thread_id or self.run


def safe_name(value: object) -> str:
    """A name that any database can index. Different names stay different."""
    text = str(value)
    if len(text) <= MAX_NAME and text.isprintable():
        return text
    escaped = ascii(text)
    return f"{escaped[1:40]}#{hashlib.sha256(escaped.encode()).hexdigest()}"


def caller_named(name: object) -> Caller:
    if isinstance(name, Caller):
        return name
    if name is None or not str(name).strip():
        raise InputError("The caller is empty. Pass the id of the user that this concerns.")
    if isinstance(name, tuple):
        return Caller(f"{pair_prefix(caller_named(name[0]))}{caller_named(name[1:] if len(name) > 2 else name[-1])}")
    if (text := _text_of(name)) is None:
        return _by_contents(name)
    if text.startswith("<"):
        return Caller(f"<user>{safe_name(text)}")
    stored = safe_name(text)
    return Caller(text if stored is text else f"<odd>{stored}")


def pair_prefix(user: str) -> str:
    return f"<pair>{json.dumps(user, ensure_ascii=False)} "


def caller_as_typed(text: str) -> Caller:
    """For an operator, who copies a caller from the log with its tag."""
    return Caller(text) if text.startswith(_TAGS) and text.isprintable() else caller_named(text)


def identity_of(name: object, thread_id: object = None, run: str | None = None) -> Identity:
    """With no name, the thread, or else the run, is its own caller."""
    if type(name) is str and type(thread_id) in (str, NoneType) and (not run or is_given(thread_id)):
        return _remembered_identity(name, thread_id, None)
    return _identity(name, thread_id, run)


def _identity(name: object, thread_id: object, run: str | None) -> Identity:
    thread = safe_name(thread_id) if is_given(thread_id) else None
    if is_given(name):
        caller = caller_named(name)
    elif thread or run:
        caller = Caller(f"<thread>{thread}" if thread else f"<run>{run}")
    else:
        return Identity()
    return Identity(caller, thread, None if thread else run)


_remembered_identity = lru_cache(1024)(_identity)


def is_given(value: object) -> bool:
    return value is not None and bool(str(value).strip())


def _text_of(name: object) -> str | None:
    """Two objects can print alike, as two SecretStrs do. An id, such as a UUID, can be rebuilt from its text."""
    if isinstance(name, str):
        return str.__str__(name)
    with suppress(Exception):
        if type(name)(str(name)) == name:  # type: ignore[call-arg]
            return str(name)
    return None


def _by_contents(name: object) -> Caller:
    try:
        return Caller(f"<odd>{digest(name).hex()}")
    except UnkeyableError:
        raise InputError(f"A {type(name).__name__} cannot name a caller exactly. Pass the user's id.") from None
