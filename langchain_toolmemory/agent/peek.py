"""Reads what `BaseTool.run` knows and tells no callback: the tool, its config, and whether it handled an error.

LangChain has no public way to these, so they are read from its stack frame. If a release moves them, calls
are still recorded, from what callbacks are given.
"""

import sys
from types import FrameType
from typing import Any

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


def agent_being_built() -> tuple[list[Any], list[Any]] | None:
    """The middleware and the tools of the `create_agent` call that is under way, if one is."""
    frame: FrameType | None = sys._getframe(2)
    while frame and frame.f_globals.get("__name__") == "langchain.agents.factory":
        if frame.f_code.co_name == "create_agent":
            return list(frame.f_locals.get("middleware") or ()), list(frame.f_locals.get("available_tools") or ())
        frame = frame.f_back
    return None


def handled_an_error(frame: FrameType) -> bool:
    """Called with plain arguments, a tool returns a handled error as bare text that looks like a result."""
    return frame.f_locals.get("status") == "error"
