"""Record, cache and learn from the tool calls of LangChain and LangGraph agents.

Names are imported on first use, so that the command line starts without LangChain.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from langchain_toolmemory.agent.fact_tools import create_memory_tools
    from langchain_toolmemory.agent.handler import ToolMemoryCallbackHandler
    from langchain_toolmemory.agent.hooks import aannotate_messages, aannotate_tools, annotate_messages, annotate_tools
    from langchain_toolmemory.agent.middleware import ToolMemoryMiddleware
    from langchain_toolmemory.agent.nodes import create_ingest_node, create_summary_node
    from langchain_toolmemory.agent.retriever import ToolMemoryRetriever
    from langchain_toolmemory.agent.wrapper import with_memory
    from langchain_toolmemory.core.errors import ToolMemoryError
    from langchain_toolmemory.core.records import CallRecord
    from langchain_toolmemory.facts.fact import Fact, RememberResult
    from langchain_toolmemory.learning.checks import Finding
    from langchain_toolmemory.learning.choice import ToolChoice
    from langchain_toolmemory.learning.guideline import Guideline
    from langchain_toolmemory.learning.totals import ToolStats
    from langchain_toolmemory.memory import ToolMemory

_HOMES = {
    "CallRecord": "core.records",
    "Fact": "facts.fact",
    "Finding": "learning.checks",
    "Guideline": "learning.guideline",
    "RememberResult": "facts.fact",
    "ToolChoice": "learning.choice",
    "ToolMemory": "memory",
    "ToolMemoryCallbackHandler": "agent.handler",
    "ToolMemoryError": "core.errors",
    "ToolMemoryMiddleware": "agent.middleware",
    "ToolMemoryRetriever": "agent.retriever",
    "ToolStats": "learning.totals",
    "aannotate_messages": "agent.hooks",
    "aannotate_tools": "agent.hooks",
    "annotate_messages": "agent.hooks",
    "annotate_tools": "agent.hooks",
    "create_ingest_node": "agent.nodes",
    "create_memory_tools": "agent.fact_tools",
    "create_summary_node": "agent.nodes",
    "with_memory": "agent.wrapper",
}

__all__ = [
    "CallRecord", "Fact", "Finding", "Guideline", "RememberResult", "ToolChoice", "ToolMemory",
    "ToolMemoryCallbackHandler", "ToolMemoryError", "ToolMemoryMiddleware", "ToolMemoryRetriever", "ToolStats",
    "aannotate_messages", "aannotate_tools", "annotate_messages", "annotate_tools", "create_ingest_node",
    "create_memory_tools", "create_summary_node", "with_memory",
]  # fmt: skip


def _load(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, getattr(import_module(f"{__name__}.{_HOMES[name]}"), name))


if not TYPE_CHECKING:  # so that a type checker still catches a misspelt name
    __getattr__ = _load


def __dir__() -> list[str]:
    return __all__
