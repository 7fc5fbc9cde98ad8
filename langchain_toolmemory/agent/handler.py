"""The callback handler. The middleware and the wrapper record through it too.

A run is claimed once for each memory, so an execution makes one record however many of them are attached.
It runs on the event loop, and only ever enqueues.
"""

import time
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from types import FrameType
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool
from langchain_core.tracers.context import register_configure_hook
from msgspec import Struct

from langchain_toolmemory.agent.peek import handled_an_error, running_tool
from langchain_toolmemory.agent.profile import OPTIONS, profile_of
from langchain_toolmemory.core import forking
from langchain_toolmemory.core.identity import Identity, label
from langchain_toolmemory.core.messages import text_of
from langchain_toolmemory.core.outcome import UNEXPLAINED
from langchain_toolmemory.core.records import ToolKey
from langchain_toolmemory.core.run_config import identify, is_hosts_own, secrets_in_config
from langchain_toolmemory.memory import ToolMemory
from langchain_toolmemory.parts import Parts
from langchain_toolmemory.store.backends import backend_for
from langchain_toolmemory.store.recorder import REQUEST_READ, Draft

_MAX_RUNNING = 100_000


class Scene(Struct):
    """What the middleware knows about the call that it is about to run, and learns from it."""

    caller: str | None
    request: str | None
    tool_call_id: str | None = None
    original_args: Any = None
    succeeded: tuple[str, ...] = ()
    """The tools that have, in this thread. Its messages know this whichever worker ran them."""
    draft: Draft | None = None
    run_id: UUID | None = None


class Running(Struct):
    parts: Parts
    draft: Draft
    parent: str | None
    tool_call_id: str | None
    frame: FrameType | None
    started: float
    exact: bool
    """Whether the draft's identity came from the call's own config, rather than an enclosing run's."""
    claimed: bool = False
    """By the cache, which must act once however the tool's own methods call each other."""


scene: ContextVar[Scene | None] = ContextVar("toolmemory_scene", default=None)
attached: ContextVar["ToolMemoryCallbackHandler | None"] = ContextVar("toolmemory_handler", default=None)
register_configure_hook(attached, inheritable=True)

running: dict[UUID, list[Running]] = {}
_default: list[ToolMemory] = []
_opening_default = forking.Lock()


class ToolMemoryCallbackHandler(BaseCallbackHandler):
    """Records every tool call of any runnable that it is passed to, nested ones included."""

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
        parts = memory_for(self.memory, config).parts
        identity = identify(config, parts.caller, parent_run_id.hex if parent_run_id else None)
        if messages and not (metadata or {}).get("lc_source"):  # that marks a middleware's own model call
            note_request(parts, identity, messages[0])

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
        parts = (self.memory or memory_for(None, config, scope.get("callback_manager"))).parts
        if claims and any(claim.parts is parts for claim in claims):
            return
        parent, call_id = parent_run_id.hex if parent_run_id else None, kwargs.get("tool_call_id")
        args = input_str if inputs is None else inputs
        draft = start_call(parts, tool or (serialized or {}).get("name") or "unknown", args, config, parent)
        if (shown := scene.get()) and shown.tool_call_id == call_id:
            shown.draft, shown.run_id, draft.original_args = draft, run_id, shown.original_args
            draft.after = tuple(name for name in shown.succeeded if name != draft.tool.name)
        handles_errors = tool and (tool.handle_tool_error or tool.handle_validation_error)
        if len(running) >= _MAX_RUNNING:  # runs whose task was killed before it could report
            running.pop(next(iter(running)), None)
        running[run_id] = [
            *claims,
            Running(
                parts, draft, parent, call_id, frame if handles_errors else None, time.perf_counter(), frame is not None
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


def start_call(
    parts: Parts, tool: BaseTool | str, args: object, config: Mapping[str, Any], parent: str | None
) -> Draft:
    identity = identify(config, parts.caller, parent, var_child_runnable_config.get())
    metadata = config.get("metadata")
    request, asked_at = request_behind(parts, identity)
    profile = None if isinstance(tool, str) else profile_of(tool)
    draft = parts.recorder.start(
        profile.key if profile else ToolKey(label(parts.recorder.logged_request(str(tool)))),
        args,
        identity,
        request=request,
        metadata=metadata and {key: value for key, value in metadata.items() if is_hosts_own(key) and key != OPTIONS},
        definition=profile.definition if profile else None,
        shape_only=bool(profile and profile.shape_only),
    )
    draft.asked_at, draft.secrets = asked_at, secrets_in_config(config)
    if metadata and (agent := metadata.get("lc_agent_name")):
        draft.agent = label(agent)
    if parts.threads.holdout:
        draft.guided = parts.threads.guided(identity)
    return draft


def note_request(parts: Parts, identity: Identity, messages: Sequence[Any]) -> None:
    """For the calls that follow: a wrapped tool sees no messages, and a summary may replace the request."""
    if identity.caller and (request := request_in(messages)):
        parts.recorder.requests[identity] = request, time.time()


def request_behind(parts: Parts, identity: Identity) -> tuple[str | None, float | None]:
    shown = scene.get()
    if shown and shown.caller == identity.caller and shown.request:
        return shown.request, None
    return parts.recorder.requests.get(identity, (None, None))


def is_request(message: Any) -> bool:
    """LangChain marks the human messages that middleware writes, such as a summary."""
    return getattr(message, "type", None) == "human" and "lc_source" not in message.additional_kwargs


def request_in(messages: Sequence[Any]) -> str | None:
    for message in reversed(messages):
        if is_request(message):
            # A copy that carries our advice keeps the user's own words here.
            return str(message.response_metadata.get(OPTIONS) or text_of(message.content))[:REQUEST_READ]
    return None


def current_config() -> Mapping[str, Any]:
    return var_child_runnable_config.get() or {}


def memory_for(given: ToolMemory | None, config: Mapping[str, Any], manager: Any = None) -> ToolMemory:
    """The one given, else the one attached to this run, else the default."""
    if given is not None:
        return given
    callbacks = manager or config.get("callbacks") or ()
    for handler in (attached.get(), *getattr(callbacks, "handlers", callbacks)):
        if isinstance(handler, ToolMemoryCallbackHandler) and handler.memory is not None:
            return handler.memory
    with _opening_default:
        if not _default:
            _default.append(ToolMemory())
        return _default[0]


def checked_memory(memory: ToolMemory | None) -> ToolMemory | None:
    if memory is None and not _default:
        backend_for(None)  # a malformed $TOOLMEMORY_URL is refused now, not in the middle of a run
    if not isinstance(memory, ToolMemory | None):
        raise TypeError(f"memory must be a ToolMemory or None, not {type(memory).__name__}.")
    return memory


def _finish(run: Running, output: Any, error: BaseException | str | None) -> None:
    run.draft.duration = time.perf_counter() - run.started
    run.parts.writer.submit(run.parts.recorder.finish(run.draft, output, error))
