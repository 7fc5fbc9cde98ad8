"""Who a call belongs to.

A caller is one string. A user's is their plain name; every other kind starts with a tag in angle
brackets, and a name that starts with `<` is escaped, so no name can pose as another kind of caller.
A tenant goes in front, ended by a tab, which no stored name can hold. With nothing after it, it stands for the tenant.
"""

import hashlib
import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from types import NoneType
from typing import Any, NamedTuple
from uuid import uuid4

from msgspec import Struct

from langchain_toolmemory.core.keys import UnkeyableError, digest
from langchain_toolmemory.errors import InputError

MAX_NAME = 200
TENANT = "<tenant>"
_is_alone = re.compile(r'(<pair>".*" )?<alone>[^"]*').fullmatch
_TAGS = ("<alone>", "<thread>", "<run>", "<pair>", "<user>", "<odd>")

CallerOption = Callable[[Any], object] | str | None
CallerName = str | int | tuple[str, str]


class Caller(str):
    """A caller as stored. Passing `record.caller` and `record.tenant` back to any method names the same caller."""

    __slots__ = ()

    @property
    def named(self) -> bool:
        return not (self.rpartition("\t")[2].startswith(("<thread>", "<run>")) or is_alone(self))


class Exact(Caller):
    """In a search: this caller alone, with none of their namesakes in tenants."""

    __slots__ = ()


class Naming(NamedTuple):
    """How the host names a run's caller and tenant: by a function of its config, or by a constant."""

    caller: CallerOption
    tenant: CallerOption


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
    tenant, tab, name = user.rpartition("\t")
    return f"{tenant}{tab}<pair>{json.dumps(name, ensure_ascii=False)} "


def tenant_named(name: object) -> Caller:
    if not is_given(name):
        raise InputError("The tenant is empty. Pass the id of the organisation that this concerns.")
    return caller_named(name)


def caller_in(tenant: object, name: object) -> Caller:
    """The stored form of a caller in a tenant, of one with none, or with no name of the tenant itself."""
    if tenant is None:
        return caller_named(name)
    return Caller(f"{TENANT}{tenant_named(tenant)}\t{'' if name is None else caller_named(name)}")


def tenant_of(caller: str | None) -> Caller | None:
    return Caller(caller[len(TENANT) : caller.index("\t")]) if caller and "\t" in caller else None


def name_in(caller: str | None) -> Caller | None:
    return Caller(caller.rpartition("\t")[2]) if caller else None


def whole_tenant(caller: str) -> str:
    """What this caller's colleagues share. A caller with no tenant is a tenant of their own."""
    return caller[: caller.index("\t") + 1] if "\t" in caller else caller


def is_alone(caller: str) -> bool:
    return "<alone>" in caller and bool(_is_alone(caller))


def in_tenant(identity: Identity, tenant: object) -> Identity:
    if tenant is None:
        return identity
    return Identity(
        caller_in(tenant, identity.caller or Caller(f"<run>{uuid4().hex}")), identity.thread_id, identity.run
    )


def alone(identity: Identity, run: str) -> Identity:
    """For a run whose tenant is unknown. Its user may be anybody's namesake, so it is a caller of its own."""
    user = pair_prefix(identity.caller) if identity.caller and identity.caller.named else ""
    return Identity(Caller(f"{user}<alone>{run}"), identity.thread_id, identity.run)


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
