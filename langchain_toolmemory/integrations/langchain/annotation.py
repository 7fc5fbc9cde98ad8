"""Copies of tools that carry their guidelines. Copies are reused, since LangChain memoises a schema per copy."""

from typing import Any, NamedTuple

from cachebox import LRUCache
from langchain_core.tools import BaseTool
from msgspec import Struct

from langchain_toolmemory.engine import Engine
from langchain_toolmemory.guidelines.edition import View
from langchain_toolmemory.guidelines.table_names import told_about
from langchain_toolmemory.integrations.langchain._compat import private_fields, recast
from langchain_toolmemory.integrations.langchain.tool_spec import metadata_with, options_of, spec_of, states_of

_COPIES_KEPT = 32


class Shown(Struct):
    """Tools as a model is shown them."""

    tools: list[Any]
    digest: str = ""
    """Of all that we have added to them."""
    added: int = 0
    """Characters."""


class _Prepared(NamedTuple):
    tools: list[Any]
    """Held, so that their ids stay theirs."""
    edition: View
    real: list[BaseTool]
    states: list[object]
    shown: Shown


_prepared: LRUCache[object, _Prepared] = LRUCache(512)


def annotated(engine: Engine, tools: list[Any], edition: View, limit: int) -> Shown:
    """Providers' own tool dictionaries, and tools with nothing to say, pass through."""
    # An agent offers the same tools at every call. Checking that takes no Python code for each tool.
    last = _prepared.get(key := (id(edition), limit, *map(id, tools)))
    if last is None or last.states != states_of(last.real):
        real: list[BaseTool] = [tool for tool in tools if isinstance(tool, BaseTool)]
        shown = [_annotated(engine, tool, edition, limit) if isinstance(tool, BaseTool) else tool for tool in tools]
        last = _prepared[key] = _Prepared(tools, edition, real, states_of(real), as_shown(shown))
    return Shown(list(last.shown.tools), last.shown.digest, last.shown.added)


def as_shown(tools: list[Any]) -> Shown:
    options = [options_of(tool) for tool in tools if isinstance(tool, BaseTool)]
    digest = " ".join(one["added"] for one in options if one.get("added"))
    return Shown(tools, digest, sum(one.get("characters", 0) for one in options))


def _annotated(engine: Engine, tool: BaseTool, edition: View, limit: int) -> BaseTool:
    spec = spec_of(tool)
    guideline = told_about(spec, edition)
    for shown, within, made in spec.annotated:
        if within == limit and (shown is guideline or shown == guideline):
            return made
    if (description := engine.describe(spec, edition, limit)) is None:
        return tool
    metadata = metadata_with(
        tool,
        origin=spec.key.origin,
        description=spec.description,
        added=description.digest,
        characters=description.added,
    )
    made = tool.model_copy(update={"description": description.text, "metadata": metadata})
    if description.schema is not spec.schema or hasattr(tool, "plain_call_schema"):
        recast(made, _with_schema, _shown_schema={**description.schema, "description": description.text})
    spec.annotated = [(guideline, limit, made), *spec.annotated[: _COPIES_KEPT - 1]]
    return made


def _with_schema(base: type[BaseTool]) -> type[BaseTool]:
    # Only what the model sees changes. The copy still validates and runs by its own args_schema.
    class Annotated(base):  # type: ignore[valid-type, misc]
        @property
        def tool_call_schema(self) -> Any:
            return private_fields(self)["_shown_schema"]

        @property
        def plain_call_schema(self) -> Any:
            return super().tool_call_schema

    return Annotated
