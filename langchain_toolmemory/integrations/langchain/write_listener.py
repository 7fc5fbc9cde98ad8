"""Notices every run of a tool that some cache is `invalidated_by`, whether or not that tool is wrapped."""

import asyncio
from collections.abc import Collection
from contextvars import ContextVar
from functools import cache
from typing import Any
from uuid import UUID
from weakref import WeakSet

from cachebox import LRUCache
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook

from langchain_toolmemory.core.asyncs import on_event_loop
from langchain_toolmemory.core.tool_names import ToolNames
from langchain_toolmemory.engine import Engine
from langchain_toolmemory.integrations.langchain._compat import running_tool
from langchain_toolmemory.integrations.langchain.config import current_config
from langchain_toolmemory.integrations.langchain.memory_lookup import engine_for
from langchain_toolmemory.memory import ToolMemory, engine_of

_MAX_WRITING = 10_000


class _Watcher(BaseCallbackHandler):
    run_inline = True
    ignore_chain = ignore_llm = ignore_chat_model = ignore_retriever = ignore_retry = ignore_custom_event = True

    def __init__(self) -> None:
        self.watched: WeakSet[Engine] = WeakSet()
        self.kept: dict[tuple[str, str], Engine] = {}
        """One memory for each database and writer, since a process that only writes may hold on to none."""
        self.names = ToolNames("invalidated_by")
        self.wrapped: set[str] = set()
        """Real tools that nobody meant to name."""
        self.unbound: set[str] = set()
        """Writers declared with `memory=None`: they concern whichever memory the writing run has."""
        self._writing: LRUCache[UUID, set[tuple[str, Engine]]] = LRUCache(_MAX_WRITING)

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **kwargs: Any) -> None:
        tool, concerned = (serialized or {}).get("name") or "", set()
        for name in self.names.meant_for(tool) if tool in self.names.patterns or tool not in self.wrapped else ():
            concerned |= {(name, engine) for engine in list(self.watched) if name in engine.cache.writers.patterns}
            if name in self.unbound:
                frame = running_tool()
                concerned.add(
                    (name, engine_for(None, current_config(), frame and frame.f_locals.get("callback_manager")))
                )
        if concerned:
            self._writing[run_id] = concerned
        for name, engine in concerned:  # LangChain reports no ending at all if the tool's own error handler raises
            engine.cache.expect_write(name, (name, run_id))
            engine.start_background_work()

    @property
    def on_tool_end(self) -> Any:
        # LangChain awaits a coroutine function and calls any other; the event loop must not wait for the store.
        return self._aannounce if self._writing and on_event_loop() else self._announce

    on_tool_error = on_tool_end

    def _announce(self, ending: object, *, run_id: UUID, **kwargs: Any) -> None:
        for name, engine in self._writing.pop(run_id, ()):
            engine.cache.end_write(name, (name, run_id), ending)

    async def _aannounce(self, ending: object, *, run_id: UUID, **kwargs: Any) -> None:
        if run_id in self._writing:
            await asyncio.to_thread(self._announce, ending, run_id=run_id)


@cache
def _watcher() -> _Watcher:
    watcher = _Watcher()
    register_configure_hook(ContextVar("toolmemory_writes", default=watcher), inheritable=False)
    return watcher


def watch_writers(names: Collection[str], real: set[str], memory: ToolMemory | None) -> None:
    _watcher().wrapped |= real
    _watcher().names.add(real.intersection(names), real=True)
    _watcher().names.add(names)
    if memory is None:
        _watcher().unbound.update(names)
    else:
        watch_for(engine_of(memory), names)


def watch_for(engine: Engine, names: Collection[str]) -> None:
    engine.cache.writers.add(names)
    _watcher().watched.add(engine)
    _watcher().kept.update({(engine.address, name): engine for name in names})
