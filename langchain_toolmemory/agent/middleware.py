"""`ToolMemoryMiddleware`: records an agent's tool calls and tells its model what has been learned."""

from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, TracePolicy, omit_payload
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from langchain_toolmemory.agent import corrections
from langchain_toolmemory.agent.annotation import MAX_DESCRIPTION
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
from langchain_toolmemory.core.records import FAILURES, checked_count
from langchain_toolmemory.core.run_config import context_value, identify
from langchain_toolmemory.core.trail import MAX_TOOLS
from langchain_toolmemory.learning.failures import UNKNOWN_TOOL, UNPARSEABLE
from langchain_toolmemory.memory import ToolMemory
from langchain_toolmemory.parts import Parts
from langchain_toolmemory.store.recorder import Draft

ToolResult = ToolMessage | Command[Any]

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

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        prompt = Prompt(self._memory, request.tools, request.messages, self._notes).load()
        return self._reviewed(handler(self._shown(request, prompt)), request, prompt)

    # The async hooks return a coroutine instead of being one. LangChain's tracing, even when it is off, takes a
    # coroutine function to a worker thread and back twice, which makes a whole turn a third slower.
    def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> Coroutine[Any, Any, ModelResponse[Any]]:
        async def run() -> ModelResponse[Any]:
            prompt = await Prompt(self._memory, request.tools, request.messages, self._notes).aload()
            return self._reviewed(await handler(self._shown(request, prompt)), request, prompt)

        return run()

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]) -> ToolResult:
        with _ToolStep(self._handler, request, repairs=self._repair) as step:
            return step.explained(handler(request))

    def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> Coroutine[Any, Any, ToolResult]:
        async def run() -> ToolResult:
            with _ToolStep(self._handler, request, repairs=self._repair) as step:
                return step.explained(await handler(request))

        return run()

    def _shown(self, request: ModelRequest[Any], prompt: Prompt) -> ModelRequest[Any]:
        return request.override(tools=prompt.tools(self._limit), messages=prompt.messages())

    def _reviewed(self, response: ModelResponse[Any], request: ModelRequest[Any], prompt: Prompt) -> ModelResponse[Any]:
        message = response.result[0] if response.result else None
        repairs = self._repair and prompt.guided
        if not isinstance(message, AIMessage) or not (message.invalid_tool_calls or (repairs and message.tool_calls)):
            return response
        tools = {tool.name: tool for tool in request.tools if isinstance(tool, BaseTool)}
        token = scene.set(Scene(prompt.identity.caller, request_in(request.messages)))
        for call in message.invalid_tool_calls:  # these never reach a tool, so no callback sees them
            name = call.get("name") or "unknown"
            _record_mistake(
                prompt.parts,
                tools.get(name, name),
                call.get("args"),
                prompt.config,
                UNPARSEABLE if name in tools else UNKNOWN_TOOL,
            )
        scene.reset(token)
        if not repairs:
            return response
        return replace(
            response,
            result=[corrections.repaired(prompt.parts, message, tools, prompt.identity.caller), *response.result[1:]],
        )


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

    def __enter__(self) -> "_ToolStep":
        self._tokens = attached.set(self._handler), scene.set(self._scene)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        # No callback hears of it when a tool's own error handler raises.
        if isinstance(error, Exception) and self._scene.run_id:
            self._handler.on_tool_error(error, run_id=self._scene.run_id)
        attached.reset(self._tokens[0])
        scene.reset(self._tokens[1])

    def explained(self, result: ToolResult) -> ToolResult:
        if not isinstance(result, ToolMessage):
            return result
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
