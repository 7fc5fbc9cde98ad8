"""`ToolMemoryRetriever`: tool search that learns, for LangChain's `ToolSearchMiddleware`."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from langchain_core.tools import BaseTool

from langchain_toolmemory.core.validation import checked_count
from langchain_toolmemory.errors import InputError
from langchain_toolmemory.guidelines.description import MAX_DESCRIPTION
from langchain_toolmemory.integrations.langchain.config import current_config
from langchain_toolmemory.integrations.langchain.memory_lookup import checked_memory, memory_for
from langchain_toolmemory.integrations.langchain.prompt import Prompt
from langchain_toolmemory.integrations.langchain.tool_spec import spec_of
from langchain_toolmemory.memory import ToolMemory, engine_of

if TYPE_CHECKING:
    from langchain.agents.middleware.tool_search import SearchHit


class ToolMemoryRetriever:
    """Ranks tools by description, by the requests that they served well, and by reliability.

    Args:
        memory: By default, the one attached to the run.
        k: How many tools a search returns.
        max_description: Our additions keep a description within this many characters.

    Raises:
        InputError: This LangChain has no `ToolSearchMiddleware`.
    """

    def __init__(self, memory: ToolMemory | None = None, *, k: int = 5, max_description: int = MAX_DESCRIPTION) -> None:
        try:
            from langchain.agents.middleware.tool_search import SearchHit
        except ImportError:
            raise InputError(
                "ToolMemoryRetriever needs a LangChain that has ToolSearchMiddleware. Upgrade langchain."
            ) from None
        self._hit, self._memory = SearchHit, checked_memory(memory)
        self.k, self._limit = checked_count(k, "k"), max_description

    def retrieve(self, query: str, tools: Sequence[BaseTool], runtime: Any = None) -> "list[SearchHit]":
        """In an agent, history may be a moment behind. With no `runtime`, this waits until it is not."""
        if not tools or not self.k:
            return []
        memory = memory_for(self._memory, current_config())
        ranked = engine_of(memory).rank(query, map(spec_of, tools), self.k, wait=runtime is None)
        found = Prompt(memory, [tools[position] for position, _ in ranked]).load().tools(self._limit).tools
        return [self._hit(tool, score) for tool, (_, score) in zip(found, ranked, strict=True)]

    async def aretrieve(self, query: str, tools: Sequence[BaseTool], runtime: Any = None) -> "list[SearchHit]":
        """`retrieve`, without blocking the event loop."""
        return await asyncio.to_thread(self.retrieve, query, tools, runtime)
