"""All that we know of LangChain's and LangGraph's private parts, for what no public API gives.

If a release moves one, calls are still recorded from what callbacks are given, and its test in
`test_compat.py` fails.
"""

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from types import FrameType
from typing import Any, TypeVar
from uuid import UUID
from weakref import WeakKeyDictionary

from langchain_core.tools import BaseTool

from langchain_toolmemory.integrations.tracing import otel_trace_id
from langchain_toolmemory.runtime.ids import new_id

T = TypeVar("T", bound=BaseTool)

RUNTIME = "__pregel_runtime"

_run_ids: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
_RUNNERS = frozenset({"BaseTool.run", "BaseTool.arun"})
_DEEPEST = 10


def running_tool() -> FrameType | None:
    """Call from `on_tool_start`. The frame's locals hold `self` and `config`."""
    frame: FrameType | None = sys._getframe(2)
    for _ in range(_DEEPEST):
        if frame is None or frame.f_code.co_qualname in _RUNNERS:
            return frame
        frame = frame.f_back
    return None


def runtime_context(config: Mapping[str, Any]) -> Any:
    """The `context=` of the graph that this config belongs to."""
    return getattr((config.get("configurable") or {}).get(RUNTIME), "context", None)


def agent_being_built() -> tuple[list[Any], list[Any]] | None:
    """The middleware and the tools of the `create_agent` call that is under way, if one is."""
    frame: FrameType | None = sys._getframe(2)
    while frame and frame.f_globals.get("__name__") == "langchain.agents.factory":
        if frame.f_code.co_name == "create_agent":
            return list(frame.f_locals.get("middleware") or ()), list(frame.f_locals.get("available_tools") or ())
        frame = frame.f_back
    return None


def has_checkpointer_of_its_own(config: Mapping[str, Any]) -> bool:
    """Whether this graph's state holds its whole thread. A sub-agent's holds only its own task."""
    configurable = config.get("configurable") or {}
    return bool(configurable.get("__pregel_checkpointer")) and "|" not in configurable.get("checkpoint_ns", "")


def add_to_subagents(ours: Any, middleware: Iterable[Any]) -> None:
    """deepagents compiles its sub-agents without the main agent's middleware, so they are compiled again with ours."""
    for one in middleware:
        if not (specs := getattr(one, "_subagents", None)) or not hasattr(one, "private_state_keys"):
            continue
        if (guided := [_with_middleware(spec, ours) for spec in specs]) != list(specs):
            [task], one._subagents = one.tools, guided
            one.private_state_keys = one.private_state_keys  # its setter builds the tool again
            # The agent has already taken the old tool.
            task.func, task.coroutine, one.tools = one.tools[0].func, one.tools[0].coroutine, [task]


def _with_middleware(spec: Mapping[str, Any], ours: Any) -> Mapping[str, Any]:
    stack = list(spec.get("middleware") or ())
    if "runnable" in spec or any(isinstance(one, type(ours)) or one.name == type(ours).__name__ for one in stack):
        return spec
    # Where deepagents puts a user's middleware.
    core = [at + 1 for at, one in enumerate(stack) if one.name == "PatchToolCallsMiddleware"]
    stack.insert(max(core, default=len(stack)), ours)
    return {**spec, "middleware": stack}


def trace_of(manager: Any, run_id: UUID, parent_run_id: UUID | None) -> object:
    """Tracers keep their runs to themselves, and OpenInference's makes no span current."""
    found = None
    for handler in getattr(manager, "handlers", ()):
        if hasattr(handler, "order_map"):
            if hasattr(handler, "get_span"):
                return otel_trace_id(handler.get_span(run_id) or handler.get_span(parent_run_id))
            if type(handler).__name__ == "LangChainTracer":
                found = (handler.order_map.get(run_id) or handler.order_map.get(parent_run_id) or [run_id])[0]
    return found or otel_trace_id()


def handled_an_error(frame: FrameType) -> bool:
    """Called with plain arguments, a tool returns a handled error as bare text that looks like a result."""
    return frame.f_locals.get("status") == "error"


def from_mcp(tool: BaseTool) -> bool:
    module = getattr(getattr(tool, "coroutine", None), "__module__", None) or ""
    return module.startswith(("langchain_mcp_adapters", "langchain.mcp"))


def private_fields(tool: BaseTool) -> dict[str, Any]:
    return tool.__pydantic_private__ or {}


def captured(function: Any, name: str) -> Any:
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    return cells[name].cell_contents if name in cells else None


def recast(tool: T, extend: Callable[[type[BaseTool]], type[BaseTool]], **private: object) -> T:
    """Gives a copy a subclass of its own class, so that it keeps its fields and passes `isinstance`."""
    if not private.keys() <= (tool.__pydantic_private__ or {}).keys():
        object.__setattr__(tool, "__class__", _subclass(extend, type(tool)))
    object.__setattr__(tool, "__pydantic_private__", {**(tool.__pydantic_private__ or {}), **private})
    return tool


@cache
def _subclass(extend: Callable[[type[BaseTool]], type[BaseTool]], base: type[BaseTool]) -> type[BaseTool]:
    subclass = extend(base)
    subclass.__name__ = base.__name__
    return subclass


def names_used(function: Any) -> tuple[str, ...]:
    code = getattr(inspect.unwrap(getattr(function, "func", function)), "__code__", None)
    return (*code.co_names, *code.co_freevars) if code else ()


def graph_run_id(runtime: Any) -> str | None:
    # Nodes are not told their run's id, but LangGraph makes a new stream writer for every run.
    # Its RunControl would not do: hosts share one between runs to drain them together.
    writer = runtime.stream_writer
    if "<locals>" not in getattr(writer, "__qualname__", ""):
        return None
    return _run_ids.get(writer) or _run_ids.setdefault(writer, new_id())
