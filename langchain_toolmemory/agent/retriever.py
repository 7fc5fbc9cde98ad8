"""`ToolMemoryRetriever`: tool search that learns, for LangChain's `ToolSearchMiddleware`."""

import asyncio
from collections.abc import Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from cachebox import LRUCache
from langchain_core.tools import BaseTool

from langchain_toolmemory.agent.annotation import MAX_DESCRIPTION
from langchain_toolmemory.agent.handler import checked_memory, current_config, memory_for
from langchain_toolmemory.agent.hooks import Prompt
from langchain_toolmemory.agent.profile import profile_of
from langchain_toolmemory.core.errors import InputError
from langchain_toolmemory.core.records import checked_count
from langchain_toolmemory.learning.ranking import Listing, Ranker
from langchain_toolmemory.memory import ToolMemory
from langchain_toolmemory.store.backends import PATIENCE

if TYPE_CHECKING:
    from langchain.agents.middleware.tool_search import SearchHit

_CATALOGUES_KEPT = 16
_listed_as = attrgetter("name", "description")


class ToolMemoryRetriever:
    """Ranks tools by description, by the requests that they served well, and by reliability."""

    def __init__(self, memory: ToolMemory | None = None, *, k: int = 5, max_description: int = MAX_DESCRIPTION) -> None:
        try:
            from langchain.agents.middleware.tool_search import SearchHit
        except ImportError:
            raise InputError(
                "ToolMemoryRetriever needs a LangChain that has ToolSearchMiddleware. Upgrade langchain."
            ) from None
        self._hit, self._memory = SearchHit, checked_memory(memory)
        self.k, self._limit = checked_count(k, "k"), max_description
        self._rankers: LRUCache[object, Ranker] = LRUCache(_CATALOGUES_KEPT)

    def retrieve(self, query: str, tools: Sequence[BaseTool], runtime: Any = None) -> "list[SearchHit]":
        """In an agent, history may be a moment behind. With no `runtime`, this waits until it is not."""
        if not tools or not self.k:
            return []
        memory = memory_for(self._memory, current_config())
        parts, catalogue = memory.parts, (memory, *map(_listed_as, tools))
        ranker = self._rankers.get(catalogue)
        if ranker is None:
            listings = [Listing(profile.key, profile.description) for profile in map(profile_of, tools)]
            ranker = self._rankers[catalogue] = Ranker(listings, parts.db, parts.log, parts.embedder, parts.workers)
        if runtime is None:
            parts.writer.nudge(PATIENCE)
        ranked = ranker.rank(parts.recorder.logged_request(query), self.k, patient=runtime is None)
        found = Prompt(memory, [tools[position] for position, _ in ranked]).load().tools(self._limit)
        return [self._hit(tool, score) for tool, (_, score) in zip(found, ranked, strict=True)]

    async def aretrieve(self, query: str, tools: Sequence[BaseTool], runtime: Any = None) -> "list[SearchHit]":
        return await asyncio.to_thread(self.retrieve, query, tools, runtime)
