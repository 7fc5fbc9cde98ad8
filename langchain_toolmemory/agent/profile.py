"""What a LangChain tool says about itself: who it is in the log, its parameters, and our options on it."""

import weakref
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from operator import itemgetter
from typing import Any, TypeVar

import xxhash
from langchain_core.tools import BaseTool
from langchain_core.utils.pydantic import model_json_schema

from langchain_toolmemory.core.definition import Definition, define
from langchain_toolmemory.core.identity import label
from langchain_toolmemory.core.records import ToolKey

T = TypeVar("T", bound=BaseTool)

OPTIONS = "toolmemory"
"""The key in a tool's metadata that holds `origin`, `ttl` and `shape_only`."""

_profiles: dict[int, "Profile"] = {}
_changeable = itemgetter("name", "description", "args_schema", "metadata")


class Profile:
    __slots__ = ("_definition", "annotated", "description", "key", "made_from", "shape_only", "tool")

    def __init__(self, tool: BaseTool) -> None:
        options, identity = options_of(tool), id(tool)
        self.tool = weakref.ref(tool, lambda _, forget=_profiles.pop: forget(identity, None))  # type: ignore[misc]
        self.made_from = _changeable(tool.__dict__)
        self.description: str = options.get("description", tool.description)
        """Without what we have added."""
        self.key = ToolKey(label(tool.name), label(options["origin"] if "origin" in options else _server_of(tool)))
        self.shape_only = bool(options.get("shape_only"))
        self.annotated: list[tuple[object, int, BaseTool]] = []
        self._definition: Definition | None = None

    @property
    def definition(self) -> Definition | None:
        if self._definition is None and (tool := self.tool()) is not None:
            self._definition = define(self.description[:1000], schema_of(tool), _read_only(tool.metadata or {}))
        return self._definition


def profile_of(tool: BaseTool) -> Profile:
    """Made again if the tool has been changed."""
    profile = _profiles.get(id(tool))
    if profile is None or profile.made_from != _changeable(tool.__dict__):
        profile = _profiles[id(tool)] = Profile(tool)
    return profile


def states_of(tools: Iterable[BaseTool]) -> list[object]:
    """Equal for as long as their profiles hold."""
    return list(map(_changeable, map(vars, tools)))


def options_of(tool: BaseTool) -> Mapping[str, Any]:
    return (tool.metadata or {}).get(OPTIONS) or {}


def metadata_with(tool: BaseTool, **options: object) -> dict[str, Any]:
    return {**(tool.metadata or {}), OPTIONS: {**options_of(tool), **options}}


def schema_of(tool: BaseTool) -> dict[str, Any]:
    """The JSON schema that the model is sent, without what we have added."""
    with suppress(Exception):  # a tool that is only called from code may take what JSON cannot describe
        schema = getattr(tool, "plain_call_schema", None) or tool.tool_call_schema
        return schema if isinstance(schema, dict) else model_json_schema(schema)
    return {}


def from_mcp(tool: BaseTool) -> bool:
    module = getattr(getattr(tool, "coroutine", None), "__module__", None) or ""
    return module.startswith(("langchain_mcp_adapters", "langchain.mcp"))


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


def _server_of(tool: BaseTool) -> str:
    with suppress(KeyError, TypeError):
        return str((tool.metadata or {})["mcp"]["server"]["name"])
    if not from_mcp(tool):
        return ""
    # langchain-mcp-adapters keeps the server's name to itself, and over a bare session has none.
    fingerprint = xxhash.xxh3_64_hexdigest(ascii((tool.description, sorted(tool.args))).encode())
    return captured(getattr(tool, "coroutine", None), "server_name") or f"mcp-{fingerprint[:8]}"


def _read_only(metadata: Mapping[str, Any]) -> bool | None:
    hints = metadata
    with suppress(KeyError, TypeError):
        hints = metadata["mcp"]["tool"]["annotations"]
    read_only = hints.get("readOnlyHint", hints.get("read_only_hint"))
    if read_only is None and hints.get("destructiveHint", hints.get("destructive_hint")):
        return False
    return None if read_only is None else bool(read_only)
