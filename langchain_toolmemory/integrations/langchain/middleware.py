"""`ToolMemoryMiddleware`: records an agent's tool calls and tells its model what has been learned."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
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

from langchain_toolmemory.core.context import CallContext
from langchain_toolmemory.core.messages import context_value
from langchain_toolmemory.core.tool_spec import ToolSpec
from langchain_toolmemory.core.validation import checked_count
from langchain_toolmemory.engine import Engine
from langchain_toolmemory.errors import ErrorBoundary
from langchain_toolmemory.guidelines.description import MAX_DESCRIPTION
from langchain_toolmemory.integrations.langchain._compat import agent_being_built
from langchain_toolmemory.integrations.langchain.annotation import additions_in
from langchain_toolmemory.integrations.langchain.callback import (
    MiddlewareCall,
    ToolMemoryCallbackHandler,
    call_context,
    middleware_call,
)
from langchain_toolmemory.integrations.langchain.config import identify
from langchain_toolmemory.integrations.langchain.memory_lookup import attached, memory_for
from langchain_toolmemory.integrations.langchain.messages import hinted, request_in, steps_in
from langchain_toolmemory.integrations.langchain.prompt import NoteOptions, Prompt
from langchain_toolmemory.integrations.langchain.repairs import repair_of, with_repairs
from langchain_toolmemory.integrations.langchain.thinking import replayable, stamped
from langchain_toolmemory.integrations.langchain.tool_spec import spec_of
from langchain_toolmemory.memory import ToolMemory, engine_of
from langchain_toolmemory.recording.failure_kinds import UNKNOWN_TOOL, UNPARSEABLE
from langchain_toolmemory.recording.recorder import PendingCall

ToolResult = ToolMessage | Command[Any]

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
            messages, stamp = replayable(prompt.messages, additions_in(tools))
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
            if self._repair and message.tool_calls:
                tools = {tool.name: tool for tool in request.tools if isinstance(tool, BaseTool)}
                response.result[0] = with_repairs(prompt.engine, message, tools, prompt.context)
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
            _record_mistake(prompt.engine, spec_of(tools[name]) if name in tools else name, call, prompt.config, error)


class _ToolStep:
    """Attaches the handler for one tool call, and afterwards adds what the model should know to its result."""

    def __init__(self, handler: ToolMemoryCallbackHandler, request: ToolCallRequest, *, repairs: bool) -> None:
        self._request, self._config = request, request.runtime.config
        memory = memory_for(handler.memory, self._config)
        self._engine, self._handler = (
            engine_of(memory),
            handler if handler.memory else ToolMemoryCallbackHandler(memory),
        )
        messages = context_value(request.state, "messages") or ()
        self._repair = repair_of(request.tool_call, messages) if repairs else None
        context = CallContext(
            identify(self._config, self._engine.naming), request_in(messages), steps=steps_in(messages)
        )
        self._call = MiddlewareCall(context, request.tool_call["id"], self._repair and self._repair["original"])

    def __enter__(self) -> Callable[[ToolResult], ToolResult]:
        self._tokens = attached.set(self._handler), middleware_call.set(self._call)
        return self._explained

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        # No callback hears of it when a tool's own error handler raises.
        if isinstance(error, Exception) and self._call.run_id:
            with _BOUNDARY:
                self._handler.on_tool_error(error, run_id=self._call.run_id)
        attached.reset(self._tokens[0])
        middleware_call.reset(self._tokens[1])

    def _explained(self, result: Any) -> Any:
        """The result's own message, wherever it is: alone, in a list or in a `Command`."""
        with _BOUNDARY:
            if isinstance(result, ToolMessage) and result.tool_call_id == self._call.tool_call_id:
                return self._with_notes(result)
            if isinstance(result, list):
                return [self._explained(item) for item in result]
            if isinstance(result, Command) and isinstance(result.update, dict) and "messages" in result.update:
                return replace(result, update={**result.update, "messages": self._explained(result.update["messages"])})
        return result

    def _with_notes(self, result: ToolMessage) -> ToolMessage:
        request, pending, args = self._request, self._call.pending, self._request.tool_call["args"]

        if pending is None and request.tool is None and result.status == "error":
            pending = _record_mistake(
                self._engine, request.tool_call["name"], request.tool_call, self._config, UNKNOWN_TOOL
            )
        real = [tool.name for tool in request.runtime.tools] if pending and pending.failure_kind else []
        hint = pending and self._engine.hints(pending, args, self._call.context, real)
        notes = [hint] if hint else []
        if self._repair:
            notes.append(
                f"Note: the arguments were corrected before the call. {' '.join(self._repair['instructions'])}"
            )
        # A direct result goes to the user, not the model.
        if not notes or (request.tool and request.tool.return_direct):
            return result
        return result.model_copy(update={"content": hinted(result.content, "\n".join(notes))})


def _record_mistake(
    engine: Engine, tool: ToolSpec | str, call: Mapping[str, Any], config: Mapping[str, Any], error: str
) -> PendingCall:
    pending = engine.start(tool, call.get("args"), call_context(engine, config))
    pending.tool_call_id = call.get("id")
    engine.finish(pending, error=error)
    return pending
