"""Copies of tools that carry their guidelines. Copies are reused, since LangChain memoises a schema per copy."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeVar

from cachebox import LRUCache
from langchain_core.tools import BaseTool

from langchain_toolmemory.agent.profile import (
    Profile,
    metadata_with,
    options_of,
    profile_of,
    recast,
    schema_of,
    states_of,
)
from langchain_toolmemory.core.definition import schema_nodes, with_description
from langchain_toolmemory.core.hashing import text_digest
from langchain_toolmemory.learning.guideline import Guideline, Line
from langchain_toolmemory.learning.shelf import Edition

T = TypeVar("T")

MAX_DESCRIPTION = 1024

_COPIES_KEPT = 4


class _Prepared(NamedTuple):
    tools: list[Any]
    """Held, so that their ids stay theirs."""
    edition: Edition
    real: list[BaseTool]
    states: list[object]
    shown: list[Any]


_prepared: LRUCache[object, _Prepared] = LRUCache(32)


def annotated(tools: list[T], edition: Edition, limit: int) -> list[T]:
    """Providers' own tool dictionaries, and tools with nothing to say, pass through."""
    if not edition:
        return list(tools)
    # An agent offers the same tools at every call. Checking that takes no Python code for each tool.
    last = _prepared.get(key := (id(edition), limit, *map(id, tools)))
    if last is None or last.states != states_of(last.real):
        real: list[BaseTool] = [tool for tool in tools if isinstance(tool, BaseTool)]
        shown = [_annotated(tool, edition, limit) if isinstance(tool, BaseTool) else tool for tool in tools]
        last = _prepared[key] = _Prepared(tools, edition, real, states_of(real), shown)
    return list(last.shown)


def _annotated(tool: BaseTool, edition: Edition, limit: int) -> BaseTool:
    profile = profile_of(tool)
    if (guideline := edition.get(profile.key)) is None:
        return tool
    for shown, within, made in profile.annotated:
        if within == limit and (shown is guideline or shown == guideline):
            return made
    made = _copy(tool, profile, guideline, limit)
    profile.annotated = [(guideline, limit, made), *profile.annotated[: _COPIES_KEPT - 1]]
    return made


def _copy(tool: BaseTool, profile: Profile, guideline: Guideline, limit: int) -> BaseTool:
    reshaped = profile.definition and guideline.schema not in (None, profile.definition.schema)
    lines = [line for line in guideline.lines if not (reshaped and line.kind in ("rule", "summary"))]
    addition = " ".join(_fitting(lines, limit - len(profile.description) - 2))
    added = text_digest(repr((tool.name, limit, [line.text for line in lines]))).hex() if lines else ""
    made = tool.model_copy(
        update={
            "description": f"{profile.description}\n\n{addition}" if addition else profile.description,
            "metadata": metadata_with(tool, origin=profile.key.origin, description=profile.description, added=added),
        }
    )
    schema = plain = schema_of(tool)
    paths = {path for path, _, _ in schema_nodes(plain)}
    for line in lines:
        if (path := line.parameter.removesuffix("[]")) in paths:
            schema = with_description(schema, path, partial(_extended, addition=line.text, limit=limit))
    if schema is not plain or hasattr(tool, "plain_call_schema"):
        recast(made, _with_schema, _shown_schema={**schema, "description": made.description})
    return made


def additions_in(tools: Iterable[Any]) -> list[str]:
    """What we have added to each of these tools."""
    return [added for tool in tools if isinstance(tool, BaseTool) and (added := options_of(tool).get("added"))]


def _extended(description: str, addition: str, limit: int) -> str:
    text = f"{description} {addition}".lstrip()
    return text if len(text) <= limit else description


def _fitting(lines: Iterable[Line], room: int) -> Iterator[str]:
    for line in lines:
        shorter = [f"{line.text.partition('; ')[0]}."] if line.kind == "figures" else []
        if text := next((text for text in (line.text, *shorter) if len(text) <= room), None):
            room -= len(text) + 1
            yield text


def _with_schema(base: type[BaseTool]) -> type[BaseTool]:
    # Only what the model sees changes. The copy still validates and runs by its own args_schema.
    class Annotated(base):  # type: ignore[valid-type, misc]
        @property
        def tool_call_schema(self) -> Any:
            return self.__pydantic_private__["_shown_schema"]

        @property
        def plain_call_schema(self) -> Any:
            return super().tool_call_schema

    return Annotated
