"""The prompt hooks, for hand-built graphs. The middleware goes through the same `Prompt`."""

import asyncio
import json
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.tools import BaseTool

from langchain_toolmemory.agent.annotation import MAX_DESCRIPTION, additions_in, annotated
from langchain_toolmemory.agent.handler import checked_memory, current_config, memory_for, note_request
from langchain_toolmemory.agent.notes import Notes
from langchain_toolmemory.agent.thinking import replayable, thinks
from langchain_toolmemory.core.errors import ErrorBoundary
from langchain_toolmemory.core.run_config import identify
from langchain_toolmemory.learning.threads import SENT, Thread
from langchain_toolmemory.memory import ToolMemory
from langchain_toolmemory.store.database import DEADLINE

T = TypeVar("T")


_BOUNDARY = ErrorBoundary("guidance")


class Prompt:
    """What one model call is to be shown. `load` is the only step that may wait, and is seldom needed.

    Whatever goes wrong, the tools and the messages come out as they went in.
    """

    def __init__(
        self,
        memory: ToolMemory | None,
        tools: Iterable[Any],
        messages: Sequence[Any] = (),
        notes: Notes | None = None,
        *,
        renew: bool = False,
    ) -> None:
        self._tools, self._messages, self._renew = list(tools), messages, renew
        self._thread: Thread | None = None
        self.guided, self.loaded = False, True
        with _BOUNDARY:
            self.config = current_config()
            self.parts = memory_for(memory, self.config).parts
            self.parts.start()
            self.identity = identify(self.config, self.parts.caller)
            note_request(self.parts, self.identity, messages)
            self._notes = notes.for_call(messages, self._tools, self.config) if notes else None
            self.guided = self.parts.threads.guided(self.identity) is not False
            self._thread = thread = self.parts.threads.known(self.identity, renew=renew)
            self.loaded = thread is not None and (not self._notes or self._notes.known(thread))

    def load(self) -> "Prompt":
        if not self.loaded:
            with _BOUNDARY:
                self._thread = thread = self.parts.threads.find(self.identity, renew=self._renew)
                if self._notes:
                    self._notes.learn(self.parts, self.identity, thread)
        return self

    async def aload(self) -> "Prompt":
        return self if self.loaded else await asyncio.to_thread(self.load)

    def tools(self, limit: int) -> list[Any]:
        with _BOUNDARY:
            if self._thread and self.guided:
                return annotated(self._tools, self._thread.guidelines, limit)
        return self._tools

    def messages(self) -> list[Any]:
        with _BOUNDARY:
            if self._thread and self._notes:
                return self._notes.added(self._thread)
        return list(self._messages)

    def unstamped_messages(self) -> list[Any]:
        """For a graph whose replies we never see: the thread keeps each stamp, and the position that it holds from."""
        messages, thread = self.messages(), self._thread
        with _BOUNDARY:
            if thread and (SENT not in thread.notes or any(map(thinks, messages))):
                self.parts.threads.load_notes(self.identity, thread)
            sent = json.loads(thread.notes.get(SENT) or "[]") if thread else []
            sent = [(start, stamp) for start, stamp in sent if start < len(messages)]
            messages, stamp = replayable(
                messages,
                additions_in(self.tools(MAX_DESCRIPTION)),
                lambda position: next((stamp for start, stamp in reversed(sent) if start <= position), None),
            )
            if thread and (not sent or sent[-1][1] != stamp):
                self.parts.threads.add_note(self.identity, thread, SENT, json.dumps([*sent, (len(messages), stamp)]))
        return messages


def annotate_tools(
    tools: Iterable[T], memory: ToolMemory | None = None, *, max_description: int = MAX_DESCRIPTION
) -> list[T]:
    """The tools with their guidelines, to bind to a model. In an async node, await `aannotate_tools`."""
    checked_memory(memory)
    if not current_config():  # outside any run, no agent is kept waiting
        memory_for(memory, {}).parts.writer.nudge(DEADLINE)
    return Prompt(memory, tools).load().tools(max_description)


async def aannotate_tools(
    tools: Iterable[T], memory: ToolMemory | None = None, *, max_description: int = MAX_DESCRIPTION
) -> list[T]:
    """`annotate_tools`, for async nodes."""
    return (await Prompt(checked_memory(memory), tools).aload()).tools(max_description)


def annotate_messages(
    messages: Sequence[Any],
    tools: Iterable[Any],
    memory: ToolMemory | None = None,
    *,
    alternatives: Iterable[Iterable[str | BaseTool]] = (),
    facts: bool = False,
) -> list[BaseMessage]:
    """The messages to send to a model, with the notes that the middleware would add. Do not store them."""
    prompt = Prompt(checked_memory(memory), tools, convert_to_messages(messages), Notes(alternatives, facts))
    return prompt.load().unstamped_messages()


async def aannotate_messages(
    messages: Sequence[Any],
    tools: Iterable[Any],
    memory: ToolMemory | None = None,
    *,
    alternatives: Iterable[Iterable[str | BaseTool]] = (),
    facts: bool = False,
) -> list[BaseMessage]:
    """`annotate_messages`, for async nodes."""
    return await asyncio.to_thread(annotate_messages, messages, tools, memory, alternatives=alternatives, facts=facts)
