"""Graph nodes. They add nothing to the state, and our trouble never fails the graph."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda

from langchain_toolmemory.core.clock import MINUTE, Duration, seconds
from langchain_toolmemory.core.context import CallContext
from langchain_toolmemory.core.messages import context_value
from langchain_toolmemory.core.validation import checked_count, checked_fraction
from langchain_toolmemory.engine import Engine
from langchain_toolmemory.errors import ErrorBoundary, InputError
from langchain_toolmemory.guidelines.due import RECENT, Due
from langchain_toolmemory.integrations.langchain.config import hosts_project, identify
from langchain_toolmemory.integrations.langchain.memory_lookup import checked_memory, engine_for
from langchain_toolmemory.integrations.langchain.messages import is_request, request_in
from langchain_toolmemory.memory import ToolMemory, engine_of
from langchain_toolmemory.runtime.background import DaemonPool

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
    """Makes a graph node that publishes the guidelines that are due, with the model's summaries if there is one.

    Args:
        calls: A tool is due after this many new calls.
        age: Or with any new call, this long after its last summary.
        drop: Or when its success rate has fallen by this much.
        recent: How many calls the model reads.
    """
    due = Due(checked_count(calls, "calls"), seconds(age, "age"), checked_fraction(drop, "drop"))

    def summarize(engine: Engine, state: Any, config: RunnableConfig) -> None:
        if engine.try_flush(_WAIT_FOR_STORE / 2):
            engine.summarize_due(due, recent)

    return _node("summarize_tools", checked_memory(memory), summarize)


def create_ingest_node(memory: ToolMemory | None = None) -> Runnable[Any, dict[str, Any]]:
    """Makes a graph node in which the memory's model remembers the facts of the latest turn in `state["messages"]`.

    Raises:
        InputError: The memory has no `model`.
    """
    if checked_memory(memory) and memory and not engine_of(memory).has_model:
        raise InputError("create_ingest_node needs a model. Pass one as ToolMemory(model=...).")

    def ingest(engine: Engine, state: Any, config: RunnableConfig) -> None:
        user = engine.fact_tools(CallContext(identify(config, engine.naming), project=hosts_project(config)))
        messages = context_value(state, "messages") or []
        asked = [position for position, message in enumerate(messages) if is_request(message)]
        # From the reply before the request, since "yes, do that" settles what was proposed there.
        turn = messages[max(asked[-1] - 1, 0) :] if asked else messages
        user.facts.ingest_conversation(
            turn, caller=user.caller, project=user.settled_project(), request=request_in(messages)
        )

    return _node("ingest_conversation", memory, ingest)


def _node(
    name: str, memory: ToolMemory | None, job: Callable[[Engine, Any, RunnableConfig], None]
) -> Runnable[Any, dict[str, Any]]:
    workers = DaemonPool(f"toolmemory-{name}", 8)

    def run(state: Any, config: RunnableConfig) -> dict[str, Any]:
        with ErrorBoundary(name), suppress(TimeoutError):  # it then finishes in the background
            engine = engine_for(memory, config)
            workers.attempt(
                lambda: job(engine, state, config), _WAIT_FOR_MODEL if engine.has_model else _WAIT_FOR_STORE
            )
        return {}

    return RunnableLambda(run, name=name)
