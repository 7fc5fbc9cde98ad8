"""Who a call belongs to.

A caller is one string. A user's is their plain name; every other kind starts with a tag in angle
brackets, and a name that starts with `<` is escaped, so no name can pose as another kind of caller.
"""

import hashlib
import json
from collections.abc import Callable, Mapping
from functools import lru_cache
from types import NoneType
from typing import Any
from weakref import WeakKeyDictionary

from msgspec import Struct

from langchain_toolmemory.core.errors import InputError, logger
from langchain_toolmemory.core.records import new_id

MAX_NAME = 200
_AUTH_KEYS = frozenset({"langgraph_auth_user", "langgraph_auth_user_id"})
_TAGS = ("<thread>", "<run>", "<pair>", "<user>", "<odd>")

CallerOption = Callable[[Any], object] | str | None
CallerName = str | int | tuple[str, str]

_run_ids: WeakKeyDictionary[Any, str] = WeakKeyDictionary()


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


def label(value: object) -> str:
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
    text = str(name)
    if text.startswith("<"):
        return Caller(f"<user>{label(text)}")
    stored = label(text)
    return Caller(text if stored is text else f"<odd>{stored}")


def pair_prefix(user: str) -> str:
    return f"<pair>{json.dumps(user, ensure_ascii=False)} "


def caller_as_typed(text: str) -> Caller:
    """For an operator, who copies a caller from the log with its tag."""
    return Caller(text) if text.startswith(_TAGS) and text.isprintable() else caller_named(text)


def identity_of(name: object, thread_id: object = None, run: str | None = None) -> Identity:
    """With no name, the thread, or else the run, is its own caller."""
    if type(name) is str and type(thread_id) in (str, NoneType) and (not run or _present(thread_id)):
        return _remembered_identity(name, thread_id, None)
    return _identity(name, thread_id, run)


def _identity(name: object, thread_id: object, run: str | None) -> Identity:
    thread = label(thread_id) if _present(thread_id) else None
    if _present(name):
        caller = caller_named(name)
    elif thread or run:
        caller = Caller(f"<thread>{thread}" if thread else f"<run>{run}")
    else:
        return Identity()
    return Identity(caller, thread, None if thread else run)


_remembered_identity = lru_cache(1024)(_identity)


def identify(config: Mapping[str, Any], option: CallerOption, run: str | None = None) -> Identity:
    """Reads a run's config, taking the most trustworthy source first."""
    configurable = config.get("configurable") or {}
    runtime = configurable.get("__pregel_runtime")
    thread_id = configurable.get("thread_id")
    if runtime is None:
        metadata = config.get("metadata") or {}
        name = configurable.get("user_id")
        if metadata:
            name = name if _present(name) else metadata.get("user_id")
            thread_id = thread_id if _present(thread_id) else metadata.get("thread_id")
    else:
        name = configurable.get("user_id")
        name = name if _present(name) else context_value(runtime.context, "user_id")
        if not _present(thread_id):
            run = _graph_run(runtime) or run

    if (runtime or not _AUTH_KEYS.isdisjoint(configurable)) and (
        authenticated := _authenticated_user(configurable, runtime)
    ):
        # The server copies the real user into configurable, which would hide the context's id.
        if runtime is not None and str(name) == authenticated:
            name = context_value(runtime.context, "user_id")
        name = (authenticated, name) if _present(name) and str(name) != authenticated else authenticated

    if callable(option):
        try:
            chosen = option(config)
        except Exception as error:
            # Any fallback could be shared by two users, so this call stands alone.
            logger.warning("The caller function raised %s; the call has no caller.", type(error).__name__)
            return identity_of(None, None, new_id())
        name = chosen if _present(chosen) else name
    elif option is not None and not _present(name):
        name = option
    return identity_of(name, thread_id, run)


def context_value(context: object, name: str) -> Any:
    if context is None:
        return None
    return context.get(name) if isinstance(context, Mapping) else getattr(context, name, None)


def _present(value: object) -> bool:
    return value is not None and bool(str(value).strip())


def _authenticated_user(configurable: Mapping[str, Any], runtime: Any) -> str | None:
    user = getattr(getattr(runtime, "server_info", None), "user", None)
    name = context_value(user or configurable.get("langgraph_auth_user"), "identity")
    name = name if _present(name) else configurable.get("langgraph_auth_user_id")
    return str(name) if _present(name) else None


def _graph_run(runtime: Any) -> str | None:
    # Nodes are not told their run's id, but LangGraph makes a new stream writer for every run.
    # Its RunControl would not do: hosts share one between runs to drain them together.
    writer = runtime.stream_writer
    if "<locals>" not in getattr(writer, "__qualname__", ""):
        return None
    return _run_ids.get(writer) or _run_ids.setdefault(writer, new_id())
