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

from langchain_toolmemory.agent.handler import current_config, memory_for
from langchain_toolmemory.agent.peek import running_tool
from langchain_toolmemory.core.outcome import outcome_of
from langchain_toolmemory.core.records import FAILURES
from langchain_toolmemory.core.tool_names import ToolNames
from langchain_toolmemory.core.twins import on_event_loop
from langchain_toolmemory.learning.failures import category_of
from langchain_toolmemory.memory import ToolMemory
from langchain_toolmemory.parts import Parts

_MAX_WRITING = 10_000


class _Watcher(BaseCallbackHandler):
    run_inline = True
    ignore_chain = ignore_llm = ignore_chat_model = ignore_retriever = ignore_retry = ignore_custom_event = True

    def __init__(self) -> None:
        self.watched: WeakSet[Parts] = WeakSet()
        self.kept: dict[tuple[str, ...], Parts] = {}
        """One memory for each database and writer, since a process that only writes may hold on to none."""
        self.names = ToolNames("invalidated_by")
        self.wrapped: set[str] = set()
        """Real tools that nobody meant to name."""
        self.unbound: set[str] = set()
        """Writers declared with `memory=None`: they concern whichever memory the writing run has."""
        self._writing: LRUCache[UUID, set[tuple[str, Parts]]] = LRUCache(_MAX_WRITING)

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **kwargs: Any) -> None:
        tool, concerned = (serialized or {}).get("name") or "", set()
        for name in self.names.meant_for(tool) if tool in self.names.patterns or tool not in self.wrapped else ():
            concerned |= {(name, parts) for parts in list(self.watched) if name in parts.results.writers}
            if name in self.unbound:
                frame = running_tool()
                memory = memory_for(None, current_config(), frame and frame.f_locals.get("callback_manager"))
                concerned.add((name, memory.parts))
        if concerned:
            self._writing[run_id] = concerned
        for name, parts in concerned:  # LangChain reports no ending at all if the tool's own error handler raises
            parts.results.expect_write(name, (name, run_id))
            parts.start()

    @property
    def on_tool_end(self) -> Any:
        # LangChain awaits a coroutine function and calls any other; the event loop must not wait for the store.
        return self._aannounce if self._writing and on_event_loop() else self._announce

    on_tool_error = on_tool_end

    def _announce(self, ending: object, *, run_id: UUID, **kwargs: Any) -> None:
        for name, parts in self._writing.pop(run_id, ()):
            if _may_yet_land(ending):
                parts.results.expect_write(name, name)
            parts.results.note_write(name, (name, run_id))

    async def _aannounce(self, ending: object, *, run_id: UUID, **kwargs: Any) -> None:
        if run_id in self._writing:
            await asyncio.to_thread(self._announce, ending, run_id=run_id)


def _may_yet_land(ending: object) -> bool:
    outcome = outcome_of(error=ending) if isinstance(ending, BaseException) else outcome_of(ending)
    return outcome.status == "cancelled" or (outcome.status in FAILURES and category_of(outcome) == "timeout")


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
        watch_for(memory.parts, names)


def watch_for(parts: Parts, names: Collection[str]) -> None:
    parts.results.writers.update(names)
    parts.writer_names.add(names)
    _watcher().watched.add(parts)
    _watcher().kept.update({(str(parts.db.backend), parts.db.workspace, name): parts for name in names})
