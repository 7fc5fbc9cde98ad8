"""`ToolMemoryMiddleware`: records an agent's tool calls and tells its model what has been learned."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import (
    AgentMiddleware,
    ModelRequest,
    ModelResponse,
    PIIMiddleware,
    TracePolicy,
    omit_payload,
)
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest

from langchain_toolmemory.core.validation import checked_count
from langchain_toolmemory.errors import ErrorBoundary
from langchain_toolmemory.guidelines.description import MAX_DESCRIPTION
from langchain_toolmemory.integrations.langchain._compat import add_to_subagents, agent_being_built
from langchain_toolmemory.integrations.langchain.callback import (
    ToolMemoryCallbackHandler,
)
from langchain_toolmemory.integrations.langchain.prompt import NoteOptions, Prompt
from langchain_toolmemory.integrations.langchain.repairs import with_repairs
from langchain_toolmemory.integrations.langchain.thinking import replayable, stamped
from langchain_toolmemory.integrations.langchain.tool_spec import spec_of
from langchain_toolmemory.integrations.langchain.tool_step import Explain, ToolResult, ToolStep, record_mistake
from langchain_toolmemory.memory import ToolMemory
from langchain_toolmemory.recording.failure_kinds import UNKNOWN_TOOL, UNPARSEABLE

_BOUNDARY = ErrorBoundary("the middleware's work")


class ToolMemoryMiddleware(AgentMiddleware[Any, Any, Any]):
    """Records every call, appends guidelines to tool descriptions, and appends known fixes to errors.

    Args:
        memory: By default, one at `$TOOLMEMORY_URL` or in `.toolmemory/memory.db`.
        repair: Rewrite a call before it runs, where its meaning is certain.
        alternatives: Groups of tools that can do the same job. Each request is told which to use.
        facts: Put the caller's relevant facts at the end of each request.
        max_description: Our additions keep a description within this many characters.
    """

    # The model's and the tool's own spans hold all of this already.
    trace_policy = TracePolicy(process_inputs=omit_payload, process_outputs=omit_payload)

    def __init__(
        self,
        memory: ToolMemory | None = None,
        *,
        repair: bool = False,
        alternatives: Iterable[Iterable[str | BaseTool]] = (),
        facts: bool = False,
        max_description: int = MAX_DESCRIPTION,
    ) -> None:
        self._handler = ToolMemoryCallbackHandler(memory)
        self._memory, self._repair, self._notes = memory, repair, NoteOptions(alternatives, facts)
        self._limit = checked_count(max_description, "max_description")
        self._in_agent = False
        self._tools: dict[str, BaseTool | None] = {}
        """Those that a model may call without being offered them. None if agents that share us differ."""

    @property
    def name(self) -> str:
        # `create_agent` asks for this, which is a middleware's only chance to learn what else the agent has.
        self._in_agent = True
        if agent := agent_being_built():
            redactors, (middleware, tools) = self._notes.redactors, agent
            redactors += [one for one in middleware if isinstance(one, PIIMiddleware) and one not in redactors]
            self._notes.note_tools(tools)
            for tool in (tool for tool in tools if self._repair and isinstance(tool, BaseTool)):
                self._tools[tool.name] = tool if self._tools.get(tool.name, tool) is tool else None
            with _BOUNDARY:
                add_to_subagents(self, middleware)
        return type(self).__name__

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        prompt = Prompt(self._memory, request.tools, request.messages, self._notes, state=request.state).load()
        shown, stamp = self._shown(request, prompt)
        return self._reviewed(handler(shown), request, prompt, stamp)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        prompt = await Prompt(self._memory, request.tools, request.messages, self._notes, state=request.state).aload()
        shown, stamp = self._shown(request, prompt)
        return self._reviewed(await handler(shown), request, prompt, stamp)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]) -> ToolResult:
        with self._step(request) as (request, explained):
            return explained(handler(request))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        with self._step(request) as (request, explained):
            return explained(await handler(request))

    def _step(self, request: ToolCallRequest) -> AbstractContextManager[tuple[ToolCallRequest, Explain]]:
        with _BOUNDARY:
            # An agent's calls were repaired in the model's reply. A lone ToolNode sees no reply.
            return ToolStep(self._handler, request, repairs=self._repair, already_repaired=self._in_agent)
        return nullcontext((request, lambda result: result))

    def _shown(self, request: ModelRequest[Any], prompt: Prompt) -> tuple[ModelRequest[Any], str]:
        shown = prompt.tools(self._limit)
        with _BOUNDARY:
            messages, stamp = replayable(prompt.messages, shown.digest)
            return request.override(tools=shown.tools, messages=messages), stamp
        return request, ""

    def _reviewed(
        self, response: ModelResponse[Any], request: ModelRequest[Any], prompt: Prompt, stamp: str
    ) -> ModelResponse[Any]:
        with _BOUNDARY:
            if not isinstance(message := response.result[0] if response.result else None, AIMessage):
                return response
            response = _with_reply(response, message := stamped(message, stamp))
            if message.invalid_tool_calls:
                _record_unparseable(message, request, prompt)
            if self._repair and message.tool_calls:
                tools = {tool.name: tool for tool in request.tools if isinstance(tool, BaseTool)}
                return _with_reply(response, with_repairs(prompt.engine, message, self._tools | tools, prompt.context))
        return response


def tool_node_hooks(memory: ToolMemory | None = None, *, repair: bool = False) -> dict[str, Any]:
    """Records a hand-built graph's calls and appends hints to failures: `ToolNode(tools, **tool_node_hooks(memory))`.

    Args:
        memory: By default, the one attached to the run.
        repair: Rewrite a call as it enters the node, where its meaning is certain.

    Returns:
        `ToolNode`'s keyword arguments, for sync and async graphs alike.
    """
    middleware = ToolMemoryMiddleware(memory, repair=repair)
    return {"wrap_tool_call": middleware.wrap_tool_call, "awrap_tool_call": middleware.awrap_tool_call}


def _with_reply(response: ModelResponse[Any], reply: AIMessage) -> ModelResponse[Any]:
    return response if reply is response.result[0] else replace(response, result=[reply, *response.result[1:]])


def _record_unparseable(message: AIMessage, request: ModelRequest[Any], prompt: Prompt) -> None:
    """These never reach a tool, so no callback sees them."""
    tools = {tool.name: tool for tool in request.tools if isinstance(tool, BaseTool)}
    others = {tool.get("function", tool).get("name") for tool in request.tools if isinstance(tool, dict)}
    if (schema := getattr(request.response_format, "schema", None)) is not None:
        others |= {spec.name for spec in ToolStrategy(schema).schema_specs}
    for call in message.invalid_tool_calls:
        if (name := call.get("name") or "unknown") not in others:
            error = UNPARSEABLE if name in tools else UNKNOWN_TOOL
            record_mistake(prompt.engine, spec_of(tools[name]) if name in tools else name, call, prompt.config, error)
