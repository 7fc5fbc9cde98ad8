"""The prompt hooks, for hand-built graphs. The middleware goes through the same `Prompt`."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.tools import BaseTool

from langchain_toolmemory.agent.annotation import MAX_DESCRIPTION, annotated
from langchain_toolmemory.agent.handler import checked_memory, current_config, memory_for, request_in
from langchain_toolmemory.agent.notes import Notes
from langchain_toolmemory.core.run_config import identify
from langchain_toolmemory.core.twins import on_event_loop
from langchain_toolmemory.learning.threads import Thread
from langchain_toolmemory.memory import ToolMemory
from langchain_toolmemory.store.database import DEADLINE

T = TypeVar("T")


class Prompt:
    """What one model call is to be shown. `load` is the only step that may wait, and is seldom needed."""

    def __init__(
        self, memory: ToolMemory | None, tools: Iterable[Any], messages: Sequence[Any] = (), notes: Notes | None = None
    ) -> None:
        self.config = current_config()
        self.parts = memory_for(memory, self.config).parts
        self.parts.start()
        self.identity = identify(self.config, self.parts.caller)
        self.guided = self.parts.threads.guided(self.identity) is not False
        self._tools, self._messages = list(tools), messages
        self._notes = notes.for_call(messages, self._tools, self.config) if notes else None
        self._thread = self.parts.threads.known(self.identity)

    @property
    def loaded(self) -> bool:
        return self._thread is not None and (not self._notes or self._notes.known(self._thread))

    def load(self) -> "Prompt":
        if not self.loaded and not on_event_loop():
            self._thread = thread = self.parts.threads.find(self.identity)
            if self._notes:
                self._notes.learn(self.parts, self.identity, thread)
        return self

    async def aload(self) -> "Prompt":
        return self if self.loaded else await asyncio.to_thread(self.load)

    def tools(self, limit: int) -> list[Any]:
        return annotated(self._tools, self._shown().guidelines if self.guided else {}, limit)

    def messages(self) -> list[Any]:
        return self._notes.added(self._shown()) if self._notes else list(self._messages)

    def _shown(self) -> Thread:
        self._thread = self._thread or self.parts.threads.start(self.identity)
        return self._thread


def annotate_tools(
    tools: Iterable[T], memory: ToolMemory | None = None, *, max_description: int = MAX_DESCRIPTION
) -> list[T]:
    """The tools with their guidelines, to bind to a model. In an async node, await `aannotate_tools`."""
    checked_memory(memory)
    if not current_config() and not on_event_loop():  # outside any run, no agent is kept waiting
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
    return _for_messages(messages, tools, memory, Notes(alternatives, facts)).load().messages()


async def aannotate_messages(
    messages: Sequence[Any],
    tools: Iterable[Any],
    memory: ToolMemory | None = None,
    *,
    alternatives: Iterable[Iterable[str | BaseTool]] = (),
    facts: bool = False,
) -> list[BaseMessage]:
    """`annotate_messages`, for async nodes."""
    return (await _for_messages(messages, tools, memory, Notes(alternatives, facts)).aload()).messages()


def _for_messages(messages: Sequence[Any], tools: Iterable[Any], memory: ToolMemory | None, notes: Notes) -> Prompt:
    converted = convert_to_messages(messages)
    prompt = Prompt(checked_memory(memory), tools, converted, notes)
    if prompt.identity.caller and (request := request_in(converted)):
        prompt.parts.recorder.requests[prompt.identity] = request  # a wrapped tool sees no messages
    return prompt
