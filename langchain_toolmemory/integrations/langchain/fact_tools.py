"""The fact tools, as LangChain tools."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool, ToolException

from langchain_toolmemory.errors import InputError
from langchain_toolmemory.facts.fact import USER
from langchain_toolmemory.facts.tools import FactToolContext, answer_of, fact_functions
from langchain_toolmemory.integrations.langchain.callback import call_context
from langchain_toolmemory.integrations.langchain.config import current_config, hosts_project
from langchain_toolmemory.integrations.langchain.memory_lookup import checked_memory, engine_for
from langchain_toolmemory.integrations.langchain.tool_spec import OPTIONS
from langchain_toolmemory.memory import ToolMemory, engine_of


def create_memory_tools(memory: ToolMemory | None = None, *, agent: str | None = None) -> list[BaseTool]:
    """Makes the tools with which an agent keeps facts about its user. The run's config says who that is.

    Args:
        memory: By default, the one attached to the run.
        agent: The owner of the agent's own notes. By default, the name given to `create_agent`.

    Returns:
        `remember`, `recall`, `browse_memory`, `edit_memory` and `forget`. If the memory has a model,
        `ingest_conversation` and `search_memory` too.

    Raises:
        InputError: `agent` is `"user"`.
    """
    if agent == USER:
        raise InputError(f"An agent cannot be named {USER!r}: that is the owner of the user's own facts.")
    checked_memory(memory)

    def current() -> FactToolContext:
        engine = engine_for(memory, config := current_config())
        context = call_context(engine, config)
        context.agent, context.project = agent or context.agent, hosts_project(config)
        context.request = engine.request_of(context)[0]
        return engine.fact_tools(context)

    return list(map(_as_tool, fact_functions(current, has_model=bool(memory and engine_of(memory).has_model))))


def _as_tool(function: Callable[..., object]) -> BaseTool:
    @wraps(function)
    def run(*args: Any, **kwargs: Any) -> str:
        text, failed = answer_of(lambda: function(*args, **kwargs))
        if failed:
            raise ToolException(text)
        return text

    # Only shapes are logged, so that the log never holds a second copy of a fact.
    return StructuredTool.from_function(
        run,
        description=" ".join((function.__doc__ or "").split()),
        handle_tool_error=True,
        metadata={OPTIONS: {"shape_only": True}},
    )
