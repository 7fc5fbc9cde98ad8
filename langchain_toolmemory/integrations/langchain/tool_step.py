"""One tool call under the middleware: attaches the handler, then adds what the model should know to the result."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from langchain_core.messages import ToolMessage
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from langchain_toolmemory.core.context import CallContext
from langchain_toolmemory.core.messages import context_value
from langchain_toolmemory.core.tool_spec import ToolSpec
from langchain_toolmemory.engine import Engine
from langchain_toolmemory.errors import ErrorBoundary
from langchain_toolmemory.guidelines.hints import hinted, repair_note
from langchain_toolmemory.integrations.langchain.callback import (
    MiddlewareCall,
    ToolMemoryCallbackHandler,
    call_context,
    middleware_call,
)
from langchain_toolmemory.integrations.langchain.config import identify
from langchain_toolmemory.integrations.langchain.memory_lookup import attached, memory_for
from langchain_toolmemory.integrations.langchain.messages import request_in, steps_in
from langchain_toolmemory.integrations.langchain.repairs import repair_for, repair_of
from langchain_toolmemory.integrations.langchain.tool_spec import spec_of
from langchain_toolmemory.memory import engine_of
from langchain_toolmemory.recording.failure_kinds import UNKNOWN_TOOL
from langchain_toolmemory.recording.recorder import PendingCall

ToolResult = ToolMessage | Command[Any]
Explain = Callable[[ToolResult], ToolResult]
_BOUNDARY = ErrorBoundary("the middleware's work")


class ToolStep:
    def __init__(
        self, handler: ToolMemoryCallbackHandler, request: ToolCallRequest, *, repairs: bool, already_repaired: bool
    ) -> None:
        self._config = request.runtime.config
        memory = memory_for(handler.memory, self._config)
        self._engine = engine = engine_of(memory)
        self._handler = handler if handler.memory else ToolMemoryCallbackHandler(memory)
        messages = request.state if isinstance(request.state, list) else context_value(request.state, "messages") or ()
        context = CallContext(identify(self._config, engine.naming), request_in(messages), steps=steps_in(messages))
        self._repair = repair_of(request.tool_call, messages) if repairs else None
        if repairs and not already_repaired:
            self._repair = repair_for(engine, request.tool, request.tool_call["args"], context)
            if self._repair:
                request = request.override(tool_call={**request.tool_call, "args": self._repair["repaired"]})
        self._request = request
        self._call = MiddlewareCall(context, request.tool_call["id"], self._repair and self._repair["original"])

    def __enter__(self) -> tuple[ToolCallRequest, Explain]:
        self._tokens = attached.set(self._handler), middleware_call.set(self._call)
        return self._request, self._explained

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
        request, pending, call = self._request, self._call.pending, self._request.tool_call
        if pending is None and request.tool is None and result.status == "error":
            pending = record_mistake(self._engine, call["name"], call, self._config, UNKNOWN_TOOL)
        real = {tool.name: spec_of(tool) for tool in request.runtime.tools} if pending and pending.failure_kind else {}
        hint = pending and self._engine.hints(pending, call["args"], self._call.context, real)
        notes = [hint] if hint else []
        notes += [repair_note(self._repair["instructions"])] if self._repair else []
        # A direct result goes to the user, not the model.
        if not notes or (request.tool and request.tool.return_direct):
            return result
        return result.model_copy(update={"content": hinted(result.content, "\n".join(notes))})


def record_mistake(
    engine: Engine, tool: ToolSpec | str, call: Mapping[str, Any], config: Mapping[str, Any], error: str
) -> PendingCall:
    """For a call that never reaches a tool, so that no callback sees it."""
    pending = engine.start(tool, call.get("args"), call_context(engine, config))
    pending.tool_call_id = call.get("id")
    engine.finish(pending, error=error)
    return pending
