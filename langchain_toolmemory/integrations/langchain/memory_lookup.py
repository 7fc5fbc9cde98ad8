"""Finds the memory that a run uses: the one given, else the one attached to the run, else the default."""

from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook

from langchain_toolmemory.engine import Engine
from langchain_toolmemory.memory import ToolMemory, engine_of
from langchain_toolmemory.runtime import forking
from langchain_toolmemory.store.backends import backend_for

attached: ContextVar["MemoryHandler | None"] = ContextVar("toolmemory_handler", default=None)
register_configure_hook(attached, inheritable=True)

_default: list[ToolMemory] = []
_opening_default = forking.Lock()


class MemoryHandler(BaseCallbackHandler):
    """A handler that brings its memory to the runs that it is attached to."""

    memory: ToolMemory | None


def engine_for(given: ToolMemory | None, config: Mapping[str, Any], manager: Any = None) -> Engine:
    return engine_of(given or memory_for(None, config, manager))


def memory_for(given: ToolMemory | None, config: Mapping[str, Any], manager: Any = None) -> ToolMemory:
    if given is not None:
        return given
    callbacks = manager or config.get("callbacks") or ()
    for handler in (attached.get(), *getattr(callbacks, "handlers", callbacks)):
        if isinstance(handler, MemoryHandler) and handler.memory is not None:
            return handler.memory
    with _opening_default:
        if not _default:
            _default.append(ToolMemory())
        return _default[0]


def checked_memory(memory: ToolMemory | None) -> ToolMemory | None:
    if memory is None and not _default:
        backend_for(None)  # a malformed $TOOLMEMORY_URL is refused now, not in the middle of a run
    if not isinstance(memory, ToolMemory | None):
        raise TypeError(f"memory must be a ToolMemory or None, not {type(memory).__name__}.")
    return memory
