"""Adds a guideline to a tool's description, and each rule to its parameter's."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from langchain_toolmemory.core.digests import text_digest
from langchain_toolmemory.core.tool_spec import ToolSpec, schema_nodes, with_description
from langchain_toolmemory.guidelines.edition import Told, ToldLine

MAX_DESCRIPTION = 1024


class Description(NamedTuple):
    text: str
    schema: Mapping[str, Any]
    """The tool's own object, if no parameter has a rule."""
    digest: str
    """Of what was added; empty if nothing was."""


def described(tool: ToolSpec, told: Told, limit: int) -> Description:
    reshaped = tool.definition and told.schema not in (None, tool.definition.schema)
    lines = [line for line in told.lines if not (reshaped and line.kind in ("rule", "summary"))]
    # The limit is some providers'. One that takes a description already past it has no such limit.
    room = limit if len(tool.description) > limit else limit - len(tool.description) - 2
    fitted = dict(_fitting(lines, room))
    addition, schema = " ".join(fitted.values()), tool.schema
    paths = [path for path, _, _ in schema_nodes(schema)]
    for line in lines:
        path = line.parameter.removesuffix("[]")
        if path not in paths and line not in fitted and line.kind in ("note", "rule"):
            path = next(iter(paths), "")
        if path in paths:
            schema = with_description(schema, path, partial(_extended, addition=line.text, limit=limit))
    digest = text_digest(repr((tool.key.name, limit, [line.text for line in lines]))).hex() if lines else ""
    return Description(f"{tool.description}\n\n{addition}" if addition else tool.description, schema, digest)


def _extended(description: str, addition: str, limit: int) -> str:
    text = f"{description} {addition}".lstrip()
    return text if len(text) <= limit or len(description) > limit > 0 else description


def _fitting(lines: Iterable[ToldLine], room: int) -> Iterator[tuple[ToldLine, str]]:
    for line in lines:
        shorter = [f"{line.text.partition('; ')[0]}."] if line.kind == "figures" else []
        if text := next((text for text in (line.text, *shorter) if len(text) <= room), None):
            room -= len(text) + 1
            yield line, text
