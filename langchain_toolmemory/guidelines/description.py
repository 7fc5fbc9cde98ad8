"""Adds a guideline to a tool's description, and each rule to its parameter's."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple, get_args

from langchain_toolmemory.core.digests import text_digest
from langchain_toolmemory.core.tool_spec import ToolSpec, schema_nodes, with_description
from langchain_toolmemory.guidelines.edition import Told, ToldLine
from langchain_toolmemory.guidelines.lines import LineKind

MAX_DESCRIPTION = 1024


class Description(NamedTuple):
    text: str
    schema: Mapping[str, Any]
    """The tool's own object, if no parameter has a rule."""
    digest: str
    """Of what was added; empty if nothing was."""
    added: int
    """Characters, those in parameters' descriptions included."""


def described(tool: ToolSpec, told: Told, limit: int) -> Description:
    reshaped = tool.definition and told.schema not in (None, tool.definition.schema)
    kept = ("note", "figures", "quote") if reshaped else set(get_args(LineKind)) - {"correction"}
    lines = [line for line in told.lines if line.kind in kept]
    # The limit is some providers'. One that takes a description already past it has no such limit.
    room = limit if len(tool.description) > limit else limit - len(tool.description) - 2
    fitted = dict(_fitting(lines, room))
    spilt = [line for line in lines if line.kind == "example" and line not in fitted]
    heading = [line for line in lines if line.kind == "heading"]
    if not any(line.kind == "example" for line in fitted) or not set(heading) <= set(fitted):
        fitted = {line: text for line, text in fitted.items() if line.kind not in ("heading", "example")}
        spilt = [line for line in lines if line.kind == "example"]
    addition, schema = " ".join(fitted.values()), tool.schema
    paths = [path for path, _, _ in schema_nodes(schema)]
    for line in lines:
        path = line.parameter.removesuffix("[]")
        if path not in paths and line not in fitted and line.kind in ("note", "rule", "names"):
            path = next(iter(paths), "")
        if path in paths:
            schema = with_description(schema, path, partial(_extended, addition=line.text, limit=limit))
    if spilt and paths and len(more := [text for _, text in _fitting([*heading, *spilt], limit * 3 // 4)]) > 1:
        schema = with_description(schema, paths[0], partial(_extended, addition=" ".join(more), limit=limit))
    digest = text_digest(repr((tool.key.name, limit, [line.text for line in lines]))).hex() if lines else ""
    added = len(addition) + (0 if schema is tool.schema else _documented(schema) - _documented(tool.schema))
    return Description(f"{tool.description}\n\n{addition}" if addition else tool.description, schema, digest, added)


def parameter_descriptions(schema: Mapping[str, Any]) -> dict[str, str]:
    return {path: str(node["description"]) for path, node, _ in schema_nodes(schema) if node.get("description")}


def _documented(schema: Mapping[str, Any]) -> int:
    return sum(map(len, parameter_descriptions(schema).values()))


def _extended(description: str, addition: str, limit: int) -> str:
    text = f"{description} {addition}".lstrip()
    return text if len(text) <= limit or len(description) > limit > 0 else description


def _fitting(lines: Iterable[ToldLine], room: int) -> Iterator[tuple[ToldLine, str]]:
    for line in lines:
        shorter = [f"{line.text.partition('; ')[0]}."] if line.kind == "figures" else []
        if text := next((text for text in (line.text, *shorter) if len(text) <= room), None):
            room -= len(text) + 1
            yield line, text
