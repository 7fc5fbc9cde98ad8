"""The prompt hooks, for hand-built graphs. The middleware goes through the same `Prompt`."""

import asyncio
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from langchain.agents.middleware import PIIDetectionError, PIIMiddleware
from langchain_core.messages import BaseMessage, HumanMessage, convert_to_messages
from langchain_core.tools import BaseTool

from langchain_toolmemory.core.context import CallContext
from langchain_toolmemory.core.messages import context_value
from langchain_toolmemory.core.validation import names_in
from langchain_toolmemory.errors import ErrorBoundary, InputError, warn_once
from langchain_toolmemory.guidelines.description import MAX_DESCRIPTION
from langchain_toolmemory.guidelines.notes import NoteRequest
from langchain_toolmemory.guidelines.thread_pins import SENT, PinnedThread
from langchain_toolmemory.integrations.langchain._compat import has_checkpointer_of_its_own
from langchain_toolmemory.integrations.langchain.annotation import Shown, annotated, as_shown
from langchain_toolmemory.integrations.langchain.config import current_config, hosts_project, identify
from langchain_toolmemory.integrations.langchain.memory_lookup import checked_memory, engine_for
from langchain_toolmemory.integrations.langchain.messages import neutral, request_in, with_note
from langchain_toolmemory.integrations.langchain.thinking import replayable, thinks
from langchain_toolmemory.integrations.langchain.tool_spec import spec_of
from langchain_toolmemory.memory import ToolMemory
from langchain_toolmemory.store.database import DEADLINE

T = TypeVar("T")


_BOUNDARY = ErrorBoundary("guidance")


class NoteOptions:
    def __init__(self, alternatives: Iterable[Iterable[str | BaseTool]], facts: bool) -> None:
        listed = list(alternatives)
        if any(isinstance(group, str | BaseTool) or len(names_in(group)) < 2 for group in listed):
            raise InputError('alternatives is a list of groups of two or more tools, like [["search_a", "search_b"]].')
        self._groups, self._facts = [names_in(group) for group in listed], facts
        self._unseen = {name for group in self._groups for name in group}
        self.redactors: list[PIIMiddleware] = []
        """The agent's own. They redact its state, which notes never enter."""

    def note_tools(self, tools: Iterable[Any]) -> None:
        self._unseen -= {tool.name for tool in tools if isinstance(tool, BaseTool)}

    def request(self, messages: Sequence[Any], tools: Sequence[Any], context: CallContext) -> NoteRequest | None:
        if not (self._groups or self._facts):
            return None
        self.note_tools(tools if self._unseen else ())
        for name in self._unseen:
            warn_once(f"alternatives names {name!r}, which is not among the agent's tools. Check its spelling.")
        offered = {tool.name: tool for tool in tools if isinstance(tool, BaseTool)} if self._groups else {}
        groups = [[spec_of(offered[name]).key for name in group if name in offered] for group in self._groups]
        groups = [group for group in groups if len(group) > 1]
        return NoteRequest(map(neutral, messages), context, groups=groups, facts=self._facts, redact=self._redacted)

    def _redacted(self, text: str) -> str:
        for redactor in self.redactors:
            try:
                update = redactor.before_model({"messages": [HumanMessage(text)]}, None)  # type: ignore[arg-type]
            except PIIDetectionError:
                return ""
            text = update["messages"][0].content if update and "messages" in update else text
        return text


class Prompt:
    """What one model call is to be shown. `load` is the only step that may wait, and seldom does.

    Whatever goes wrong, the tools and the messages come out as they went in.
    """

    def __init__(
        self,
        memory: ToolMemory | None,
        tools: Iterable[Any],
        messages: Sequence[Any] = (),
        notes: NoteOptions | None = None,
        *,
        state: Mapping[str, Any] | None = None,
    ) -> None:
        """Only the middleware has the agent's `state`. It also sees replies, so it may renew an idle thread."""
        renew = state is not None
        self._tools, self.messages, self._renew = list(tools), list(messages), renew
        self._thread: PinnedThread | None = None
        self._wanted: NoteRequest | None = None
        self._waits = False
        with _BOUNDARY:
            self.config = config = current_config()
            self.engine = engine = engine_for(memory, config)
            agent = (config.get("metadata") or {}).get("lc_agent_name")
            project = hosts_project(config) if notes else None
            self.context = CallContext(identify(config, engine.naming), request_in(messages), agent, project)
            engine.note_request(self.context)
            self._wanted = notes.request(messages, self._tools, self.context) if notes else None
            new = len(context_value(state, "messages") or ()) == 1 and has_checkpointer_of_its_own(config)
            self._thread = thread = engine.thread(self.context, renew=renew, wait=False, new=new)
            self._waits = thread is None or bool(self._wanted and not self._wanted.ready(thread))

    def load(self) -> "Prompt":
        with _BOUNDARY:
            if self._waits and self._thread is None:
                self._thread = self.engine.thread(self.context, renew=self._renew, wait=True)
            if self._thread and self._wanted:
                for position, note in self.engine.notes(self._wanted, self._thread).items():
                    self.messages[position] = with_note(self.messages[position], note)
        return self

    async def aload(self) -> "Prompt":
        return await asyncio.to_thread(self.load) if self._waits else self.load()

    def tools(self, limit: int, *, sent: bool = True) -> Shown:
        with _BOUNDARY:
            if self._thread and self.engine.guided(self.context):
                shown = annotated(self.engine, self._tools, self._thread.guidelines, limit)
                self.engine.note_described(shown.added if sent else 0)
                return shown
        return as_shown(self._tools)

    def unstamped_messages(self) -> list[Any]:
        """For a graph whose replies we never see: the thread keeps each stamp, and the position that it holds from."""
        messages, thread = self.messages, self._thread
        with _BOUNDARY:
            noted = thread and self.engine.thread_note(self.context, thread, SENT, reload=any(map(thinks, messages)))
            sent = [(start, stamp) for start, stamp in json.loads(noted or "[]") if start < len(messages)]
            messages, stamp = replayable(
                messages,
                self.tools(MAX_DESCRIPTION, sent=False).digest,
                lambda position: next((stamp for start, stamp in reversed(sent) if start <= position), None),
            )
            if thread and (not sent or sent[-1][1] != stamp):
                self.engine.set_thread_note(self.context, thread, SENT, json.dumps([*sent, (len(messages), stamp)]))
        return messages


def annotate_tools(
    tools: Iterable[T], memory: ToolMemory | None = None, *, max_description: int = MAX_DESCRIPTION
) -> list[T]:
    """Adds guidelines to tools, for a graph that binds them to its model itself. Call it in the model's node.

    Args:
        memory: By default, the one attached to the run.
        max_description: Our additions keep a description within this many characters.

    Returns:
        Copies to bind, in the same order. A tool with no guideline comes back as it is.
    """
    checked_memory(memory)
    if not current_config():  # outside any run, no agent is kept waiting
        engine_for(memory, {}).try_flush(DEADLINE)
    return Prompt(memory, tools).load().tools(max_description).tools


async def aannotate_tools(
    tools: Iterable[T], memory: ToolMemory | None = None, *, max_description: int = MAX_DESCRIPTION
) -> list[T]:
    """`annotate_tools`, for async nodes."""
    return (await Prompt(checked_memory(memory), tools).aload()).tools(max_description).tools


def annotate_messages(
    messages: Sequence[Any],
    tools: Iterable[Any],
    memory: ToolMemory | None = None,
    *,
    alternatives: Iterable[Iterable[str | BaseTool]] = (),
    facts: bool = False,
) -> list[BaseMessage]:
    """Adds the notes that the middleware would, and keeps Claude's thinking blocks valid.

    Args:
        tools: Those that the model is offered.
        alternatives: Groups of tools that can do the same job. Each request is told which to use.
        facts: Put the caller's relevant facts at the end of each request.

    Returns:
        The messages to send to the model. Do not store them in the state.
    """
    prompt = Prompt(checked_memory(memory), tools, convert_to_messages(messages), NoteOptions(alternatives, facts))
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
