"""The callback handler. The middleware and the wrapper record through it too.

A run is claimed once for each memory, so an execution makes one record however many of them are attached.
It runs on the event loop, and only ever enqueues.
"""

import time
from collections.abc import Mapping
from contextvars import ContextVar
from types import FrameType
from typing import Any
from uuid import UUID

from langchain_core.messages import BaseMessage
from msgspec import Struct

from langchain_toolmemory.core.context import CallContext
from langchain_toolmemory.core.messages import text_of
from langchain_toolmemory.engine import Engine
from langchain_toolmemory.errors import ErrorBoundary
from langchain_toolmemory.integrations.langchain._compat import handled_an_error, running_tool, trace_of
from langchain_toolmemory.integrations.langchain.config import current_config, identify, is_user_key, secrets_in_config
from langchain_toolmemory.integrations.langchain.memory_lookup import MemoryHandler, checked_memory, engine_for
from langchain_toolmemory.integrations.langchain.messages import request_in
from langchain_toolmemory.integrations.langchain.tool_spec import OPTIONS, spec_of
from langchain_toolmemory.memory import ToolMemory
from langchain_toolmemory.recording.recorder import PendingCall
from langchain_toolmemory.recording.returned_errors import UNEXPLAINED

_MAX_RUNNING = 100_000
_TRACING = ErrorBoundary("finding the trace")


class MiddlewareCall(Struct):
    """What the middleware knows about the call that it is about to run, and learns from it."""

    context: CallContext
    tool_call_id: str | None = None
    original_args: Any = None
    pending: PendingCall | None = None
    run_id: UUID | None = None


class ActiveRun(Struct):
    engine: Engine
    pending: PendingCall
    parent: str | None
    tool_call_id: str | None
    frame: FrameType | None
    started: float
    exact: bool
    """Whether the pending call's identity came from the call's own config, rather than an enclosing run's."""
    claimed: bool = False
    """By the cache, which must act once however the tool's own methods call each other."""


middleware_call: ContextVar[MiddlewareCall | None] = ContextVar("toolmemory_call", default=None)
running: dict[UUID, list[ActiveRun]] = {}


class ToolMemoryCallbackHandler(MemoryHandler):
    """Records every tool call of any runnable that it is passed to, nested ones included. It changes nothing.

    Args:
        memory: By default, one at `$TOOLMEMORY_URL` or in `.toolmemory/memory.db`.
    """

    run_inline = True
    ignore_chain = ignore_llm = ignore_retriever = ignore_retry = ignore_custom_event = True

    def __init__(self, memory: ToolMemory | None = None) -> None:
        self.memory = checked_memory(memory)

    def on_chat_model_start(
        self,
        serialized: dict[str, Any],
        messages: list[list[BaseMessage]],
        *,
        parent_run_id: UUID | None = None,
        metadata: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        config = current_config() or {"metadata": metadata}
        engine = engine_for(self.memory, config)
        identity = identify(config, engine.naming, parent_run_id.hex if parent_run_id else None)
        if messages and not (metadata or {}).get("lc_source"):  # that marks a middleware's own model call
            engine.note_request(CallContext(identity, request_in(messages[0])))

    def on_tool_start(
        self,
        serialized: dict[str, Any],
        input_str: str,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        metadata: dict[str, Any] | None = None,
        inputs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        claims = running.get(run_id, ())
        if claims and self.memory is None:
            return
        frame = running_tool()
        scope = frame.f_locals if frame else {}
        tool, config = scope.get("self"), scope.get("config") or current_config() or {"metadata": metadata}
        engine = engine_for(self.memory, config, scope.get("callback_manager"))
        if claims and any(claim.engine is engine for claim in claims):
            return
        parent, call_id = parent_run_id.hex if parent_run_id else None, kwargs.get("tool_call_id")
        args = input_str if inputs is None else inputs
        context, outer = call_context(engine, config, parent), middleware_call.get()
        if own := outer if outer and outer.tool_call_id == call_id else None:
            context.steps = own.context.steps
        pending = engine.start(spec_of(tool) if tool else (serialized or {}).get("name") or "unknown", args, context)
        pending.tool_call_id, pending.run_id = call_id, run_id
        if own:
            own.pending, own.run_id, pending.original_args = pending, run_id, own.original_args
        with _TRACING:
            pending.trace_id = trace_of(scope.get("callback_manager"), run_id, parent_run_id)
        handles_errors = tool and (tool.handle_tool_error or tool.handle_validation_error)
        if len(running) >= _MAX_RUNNING:  # runs whose task was killed before it could report
            running.pop(next(iter(running)), None)
        running[run_id] = [
            *claims,
            ActiveRun(
                engine,
                pending,
                parent,
                call_id,
                frame if handles_errors else None,
                time.perf_counter(),
                frame is not None,
            ),
        ]

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        for run in running.pop(run_id, ()):
            if run.frame and isinstance(output, str | list) and handled_an_error(run.frame):
                _finish(run, None, text_of(output) or UNEXPLAINED)
            else:
                _finish(run, output, None)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        for run in running.pop(run_id, ()):
            _finish(run, None, error)


def call_context(engine: Engine, config: Mapping[str, Any], parent: str | None = None) -> CallContext:
    context = CallContext(identify(config, engine.naming, parent, current_config()), secrets=secrets_in_config(config))
    if metadata := config.get("metadata"):
        context.metadata = {key: value for key, value in metadata.items() if is_user_key(key) and key != OPTIONS}
        context.agent = metadata.get("lc_agent_name")
    if (outer := middleware_call.get()) and outer.context.identity.caller == context.identity.caller:
        context.request = outer.context.request
    return context


def _finish(run: ActiveRun, output: Any, error: BaseException | str | None) -> None:
    run.pending.duration = time.perf_counter() - run.started
    run.engine.finish(run.pending, output, error)
