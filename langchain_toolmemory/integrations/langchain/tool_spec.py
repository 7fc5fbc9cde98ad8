"""What a LangChain tool says about itself: who it is in the log, its parameters, and our options on it."""

import weakref
from collections.abc import Iterable, Mapping
from contextlib import suppress
from operator import itemgetter
from typing import Any

import xxhash
from langchain_core.tools import BaseTool
from langchain_core.utils.pydantic import model_json_schema

from langchain_toolmemory.core.call import ToolKey
from langchain_toolmemory.core.caller import safe_name
from langchain_toolmemory.core.tool_spec import ToolSpec, read_only_hint
from langchain_toolmemory.integrations.langchain._compat import captured, from_mcp

OPTIONS = "toolmemory"
"""The key in a tool's metadata that holds `origin`, `ttl` and `shape_only`."""

_specs: dict[int, "LangChainTool"] = {}
_changeable = itemgetter("name", "description", "args_schema", "metadata")


class LangChainTool(ToolSpec):
    def __init__(self, tool: BaseTool) -> None:
        options, identity = options_of(tool), id(tool)
        reference = weakref.ref(tool, lambda _, forget=_specs.pop: forget(identity, None))  # type: ignore[misc]
        super().__init__(
            ToolKey(safe_name(tool.name), safe_name(options["origin"] if "origin" in options else _server_of(tool))),
            options.get("description", tool.description),  # without what we have added
            lambda: schema_of(alive) if (alive := reference()) else {},
            read_only=_read_only(tool.metadata or {}),
            shape_only=bool(options.get("shape_only")),
        )
        self.made_from = _changeable(tool.__dict__)
        self.annotated: list[tuple[object, int, BaseTool]] = []


def spec_of(tool: BaseTool) -> LangChainTool:
    """Made again if the tool has been changed."""
    spec = _specs.get(id(tool))
    if spec is None or spec.made_from != _changeable(tool.__dict__):
        spec = _specs[id(tool)] = LangChainTool(tool)
    return spec


def states_of(tools: Iterable[BaseTool]) -> list[object]:
    """Equal for as long as their specs hold."""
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
    return read_only_hint(hints)
