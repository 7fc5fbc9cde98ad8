"""Graph nodes. They add nothing to the state, and our trouble never fails the graph."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda

from langchain_toolmemory.agent.handler import checked_memory, is_request, memory_for, request_in
from langchain_toolmemory.agent.notes import hosts_project
from langchain_toolmemory.core.clock import MINUTE, Duration, seconds
from langchain_toolmemory.core.errors import ErrorBoundary, InputError
from langchain_toolmemory.core.records import checked_count, checked_fraction
from langchain_toolmemory.core.run_config import context_value, identify
from langchain_toolmemory.facts.projects import thread_project
from langchain_toolmemory.learning.due import RECENT, Due
from langchain_toolmemory.memory import ToolMemory
from langchain_toolmemory.parts import Parts
from langchain_toolmemory.store.background import Workers

_WAIT_FOR_STORE = 2.0
_WAIT_FOR_MODEL = 10 * MINUTE
_DEFAULT = Due()


def create_summary_node(
    memory: ToolMemory | None = None,
    *,
    calls: int = _DEFAULT.calls,
    age: Duration = _DEFAULT.age,
    drop: float = _DEFAULT.drop,
    recent: int = RECENT,
) -> Runnable[Any, dict[str, Any]]:
    """Summarises each tool that has this many new `calls`, or any at this `age` or this `drop` in success."""
    due = Due(checked_count(calls, "calls"), seconds(age, "age"), checked_fraction(drop, "drop"))

    def summarize(parts: Parts, state: Any, config: RunnableConfig) -> None:
        if parts.writer.nudge(_WAIT_FOR_STORE / 2):
            parts.reviewer.summarize(None, due, recent)
            parts.shelf.refresh()

    return _node("summarize_tools", checked_memory(memory), summarize)


def create_ingest_node(memory: ToolMemory | None = None) -> Runnable[Any, dict[str, Any]]:
    """Has the memory's model remember the durable facts of the latest turn in `state["messages"]`."""
    if checked_memory(memory) and memory and not memory.parts.model:
        raise InputError("create_ingest_node needs a model. Pass one as ToolMemory(model=...).")

    def ingest(parts: Parts, state: Any, config: RunnableConfig) -> None:
        identity, messages = identify(config, parts.caller), context_value(state, "messages") or []
        if not (identity.caller and identity.caller.named):
            raise InputError('Facts need a named caller. Pass {"configurable": {"user_id": ...}}.')
        asked = [position for position, message in enumerate(messages) if is_request(message)]
        # From the reply before the request, since "yes, do that" settles what was proposed there.
        turn = messages[max(asked[-1] - 1, 0) :] if asked else messages
        project = hosts_project(config) or thread_project(parts.db, identity)
        parts.facts.ingest_conversation(turn, caller=identity.caller, project=project, request=request_in(messages))

    return _node("ingest_conversation", memory, ingest)


def _node(
    name: str, memory: ToolMemory | None, job: Callable[[Parts, Any, RunnableConfig], None]
) -> Runnable[Any, dict[str, Any]]:
    workers = Workers(f"toolmemory-{name}", 8)

    def run(state: Any, config: RunnableConfig) -> dict[str, Any]:
        with ErrorBoundary(name), suppress(TimeoutError):  # it then finishes in the background
            parts = memory_for(memory, config).parts
            workers.attempt(lambda: job(parts, state, config), _WAIT_FOR_MODEL if parts.model else _WAIT_FOR_STORE)
        return {}

    return RunnableLambda(run, name=name)
