"""Record, cache and learn from the tool calls of LangChain and LangGraph agents.

Names are imported on first use, so that the command line starts without LangChain.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from langchain_toolmemory.errors import (
        EmbeddingError,
        IncompatibleStoreError,
        InputError,
        ModelError,
        RejectedError,
        StoreUnavailableError,
        ToolMemoryError,
    )
    from langchain_toolmemory.integrations.langchain.callback import ToolMemoryCallbackHandler
    from langchain_toolmemory.integrations.langchain.fact_tools import create_memory_tools
    from langchain_toolmemory.integrations.langchain.middleware import ToolMemoryMiddleware, tool_node_hooks
    from langchain_toolmemory.integrations.langchain.nodes import create_ingest_node, create_summary_node
    from langchain_toolmemory.integrations.langchain.prompt import (
        aannotate_messages,
        aannotate_tools,
        annotate_messages,
        annotate_tools,
    )
    from langchain_toolmemory.integrations.langchain.retriever import ToolMemoryRetriever
    from langchain_toolmemory.integrations.langchain.with_memory import with_memory
    from langchain_toolmemory.memory import ToolMemory
    from langchain_toolmemory.types import (
        Advice,
        Alert,
        CacheAdvice,
        CallRecord,
        Comparison,
        EditResult,
        Erased,
        Fact,
        Finding,
        Guideline,
        GuidelineLine,
        Health,
        Impact,
        Imported,
        Proposal,
        RememberResult,
        Retried,
        SearchResult,
        ToolChoice,
        ToolStats,
    )

__all__ = [
    "Advice", "Alert", "CacheAdvice", "CallRecord", "Comparison", "EditResult", "EmbeddingError", "Erased", "Fact",
    "Finding", "Guideline", "GuidelineLine", "Health", "Impact", "Imported", "IncompatibleStoreError", "InputError",
    "ModelError", "Proposal", "RejectedError", "RememberResult", "Retried", "SearchResult", "StoreUnavailableError",
    "ToolChoice",
    "ToolMemory", "ToolMemoryCallbackHandler", "ToolMemoryError", "ToolMemoryMiddleware", "ToolMemoryRetriever",
    "ToolStats", "aannotate_messages", "aannotate_tools", "annotate_messages", "annotate_tools", "create_ingest_node",
    "create_memory_tools", "create_summary_node", "tool_node_hooks", "with_memory",
]  # fmt: skip

# Lightest first.
_ADAPTERS = ("callback", "with_memory", "prompt", "fact_tools", "nodes", "retriever", "middleware")
_HOMES = ("errors", "types", "memory", *(f"integrations.langchain.{name}" for name in _ADAPTERS))


def _load(name: str) -> Any:
    for home in _HOMES if name in __all__ else ():
        if found := getattr(import_module(f"{__name__}.{home}"), name, None):
            return globals().setdefault(name, found)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


if not TYPE_CHECKING:  # so that a type checker still catches a misspelt name
    __getattr__ = _load


def __dir__() -> list[str]:
    return __all__
