"""`ToolMemoryMiddleware`: records an agent's tool calls and tells its model what has been learned."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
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
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from langchain_toolmemory.agent import corrections
from langchain_toolmemory.agent.annotation import MAX_DESCRIPTION, additions_in
from langchain_toolmemory.agent.handler import (
    Scene,
    ToolMemoryCallbackHandler,
    attached,
    memory_for,
    request_in,
    scene,
    start_call,
)
from langchain_toolmemory.agent.hooks import Prompt
from langchain_toolmemory.agent.notes import Notes, appended
from langchain_toolmemory.agent.peek import agent_being_built
from langchain_toolmemory.agent.thinking import replayable, stamped
from langchain_toolmemory.core.errors import ErrorBoundary
from langchain_toolmemory.core.records import FAILURES, checked_count
from langchain_toolmemory.core.run_config import context_value, identify
from langchain_toolmemory.core.trail import MAX_TOOLS
from langchain_toolmemory.learning.failures import UNKNOWN_TOOL, UNPARSEABLE
from langchain_toolmemory.memory import ToolMemory
from langchain_toolmemory.parts import Parts
from langchain_toolmemory.store.recorder import Draft

ToolResult = ToolMessage | Command[Any]

_BOUNDARY = ErrorBoundary("the middleware's work")
_MESSAGES_READ = 100


class ToolMemoryMiddleware(AgentMiddleware[Any, Any, Any]):
    """Records every call, appends guidelines to tool descriptions, and appends known fixes to errors.

    Args:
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
        self._memory, self._repair, self._notes = memory, repair, Notes(alternatives, facts)
        self._limit = checked_count(max_description, "max_description")

    @property
    def name(self) -> str:
        # `create_agent` asks for this, which is a middleware's only chance to learn what else the agent has.
        if agent := agent_being_built():
            redactors, (middleware, tools) = self._notes.redactors, agent
            redactors += [one for one in middleware if isinstance(one, PIIMiddleware) and one not in redactors]
            self._notes.note_tools(tools)
        return type(self).__name__

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        prompt = Prompt(self._memory, request.tools, request.messages, self._notes, renew=True).load()
        shown, stamp = self._shown(request, prompt)
        return self._reviewed(handler(shown), request, prompt, stamp)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        prompt = await Prompt(self._memory, request.tools, request.messages, self._notes, renew=True).aload()
        shown, stamp = self._shown(request, prompt)
        return self._reviewed(await handler(shown), request, prompt, stamp)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]) -> ToolResult:
        with self._step(request) as explained:
            return explained(handler(request))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        with self._step(request) as explained:
            return explained(await handler(request))

    def _step(self, request: ToolCallRequest) -> AbstractContextManager[Callable[[ToolResult], ToolResult]]:
        with _BOUNDARY:
            return _ToolStep(self._handler, request, repairs=self._repair)
        return nullcontext(lambda result: result)

    def _shown(self, request: ModelRequest[Any], prompt: Prompt) -> tuple[ModelRequest[Any], str]:
        tools = prompt.tools(self._limit)
        with _BOUNDARY:
            messages, stamp = replayable(prompt.messages(), additions_in(tools))
            return request.override(tools=tools, messages=messages), stamp
        return request, ""

    def _reviewed(
        self, response: ModelResponse[Any], request: ModelRequest[Any], prompt: Prompt, stamp: str
    ) -> ModelResponse[Any]:
        with _BOUNDARY:
            if not isinstance(message := response.result[0] if response.result else None, AIMessage):
                return response
            response = replace(response, result=[message := stamped(message, stamp), *response.result[1:]])
            if message.invalid_tool_calls:
                _record_unparseable(message, request, prompt)
            if self._repair and prompt.guided and message.tool_calls:
                tools = {tool.name: tool for tool in request.tools if isinstance(tool, BaseTool)}
                response.result[0] = corrections.repaired(prompt.parts, message, tools, prompt.identity.caller)
        return response


def _record_unparseable(message: AIMessage, request: ModelRequest[Any], prompt: Prompt) -> None:
    """These never reach a tool, so no callback sees them."""
    tools = {tool.name: tool for tool in request.tools if isinstance(tool, BaseTool)}
    others = {tool.get("function", tool).get("name") for tool in request.tools if isinstance(tool, dict)}
    if (schema := getattr(request.response_format, "schema", None)) is not None:
        others |= {spec.name for spec in ToolStrategy(schema).schema_specs}
    for call in message.invalid_tool_calls:
        if (name := call.get("name") or "unknown") not in others:
            error = UNPARSEABLE if name in tools else UNKNOWN_TOOL
            _record_mistake(prompt.parts, tools.get(name, name), call.get("args"), prompt.config, error)


class _ToolStep:
    """Attaches the handler for one tool call, and afterwards adds what the model should know to its result."""

    def __init__(self, handler: ToolMemoryCallbackHandler, request: ToolCallRequest, *, repairs: bool) -> None:
        self._request, self._config = request, request.runtime.config
        memory = memory_for(handler.memory, self._config)
        self._parts, self._handler = (memory.parts, handler if handler.memory else ToolMemoryCallbackHandler(memory))
        self._messages: Sequence[Any] = context_value(request.state, "messages") or ()
        self._repair = corrections.repair_of(request.tool_call, self._messages) if repairs else None
        self._scene = Scene(
            identify(self._config, self._parts.caller).caller,
            request_in(self._messages),
            request.tool_call["id"],
            self._repair and self._repair["original"],
            _succeeded_in(self._messages),
        )

    def __enter__(self) -> Callable[[ToolResult], ToolResult]:
        self._tokens = attached.set(self._handler), scene.set(self._scene)
        return self._explained

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        # No callback hears of it when a tool's own error handler raises.
        if isinstance(error, Exception) and self._scene.run_id:
            with _BOUNDARY:
                self._handler.on_tool_error(error, run_id=self._scene.run_id)
        attached.reset(self._tokens[0])
        scene.reset(self._tokens[1])

    def _explained(self, result: Any) -> Any:
        """The result's own message, wherever it is: alone, in a list or in a `Command`."""
        with _BOUNDARY:
            if isinstance(result, ToolMessage) and result.tool_call_id == self._scene.tool_call_id:
                return self._with_notes(result)
            if isinstance(result, list):
                return [self._explained(item) for item in result]
            if isinstance(result, Command) and isinstance(result.update, dict) and "messages" in result.update:
                return replace(result, update={**result.update, "messages": self._explained(result.update["messages"])})
        return result

    def _with_notes(self, result: ToolMessage) -> ToolMessage:
        request, draft = self._request, self._scene.draft
        told = []
        if draft is None and request.tool is None and result.status == "error":
            draft = _record_mistake(
                self._parts, request.tool_call["name"], request.tool_call["args"], self._config, UNKNOWN_TOOL
            )
            told = corrections.nearest_tool(request.tool_call["name"], [tool.name for tool in request.runtime.tools])
        if draft and draft.status in FAILURES:
            told += corrections.hints(self._parts, draft, request.tool_call, self._messages)
        notes = [corrections.HINT + " ".join(told)] if told else []
        if self._repair:
            notes.append(
                f"Note: the arguments were corrected before the call. {' '.join(self._repair['instructions'])}"
            )
        # A direct result goes to the user, not the model.
        if not notes or (draft and draft.guided is False) or (request.tool and request.tool.return_direct):
            return result
        return result.model_copy(update={"content": appended(result.content, "\n".join(notes))})


def _succeeded_in(messages: Sequence[Any]) -> tuple[str, ...]:
    results = [message for message in messages[-_MESSAGES_READ:] if type(message) is ToolMessage]
    names = [message.name for message in results if message.name and not corrections.looks_failed(message)]
    return tuple(dict.fromkeys(reversed(names)))[:MAX_TOOLS][::-1]


def _record_mistake(parts: Parts, tool: BaseTool | str, args: object, config: Mapping[str, Any], error: str) -> Draft:
    draft = start_call(parts, tool, args, config, None)
    parts.writer.submit(parts.recorder.finish(draft, error=error))
    return draft
