"""Works out, when a tool is wrapped, which of the values that it receives determine its result."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, get_args, get_origin, get_type_hints

from langchain.tools import InjectedState, InjectedStore, InjectedToolCallId, ToolRuntime
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg

from langchain_toolmemory.core.keys import exact_fields
from langchain_toolmemory.errors import InputError
from langchain_toolmemory.integrations.langchain._compat import captured, from_mcp, names_used, runtime_context
from langchain_toolmemory.integrations.langchain.config import is_user_key
from langchain_toolmemory.integrations.langchain.tool_spec import schema_of

KeyFunction = Callable[..., object]

REFRESH = "refresh_cache"

_CONTEXT = {
    InjectedState: "injected state",
    InjectedStore: "the store",
    ToolRuntime: "the runtime",
    RunnableConfig: "the config",
}
_RUN_READERS = frozenset({"get_config", "ensure_config", "get_runtime"})


class Inputs:
    def __init__(self, tool: BaseTool, key: KeyFunction | None) -> None:
        functions = functions_of(tool) or [tool._run, tool._arun]
        hints = {name: hint for source in [*functions, tool.args_schema] for name, hint in _hints(source).items()}
        marks = {name: set(_marks(hint)) for name, hint in hints.items()}
        context = {name: _CONTEXT[mark] for name, own in marks.items() for mark in _CONTEXT if mark in own}
        # An MCP adapter takes the runtime for every tool, but only passes it on to interceptors.
        if InjectedToolArg in marks.get("runtime", ()) and not (
            from_mcp(tool) and not captured(functions[0], "tool_interceptors")
        ):
            context["runtime"] = "the runtime"
        if context and key is None:
            raise InputError(
                f"{tool.name} takes {next(iter(context.values()))}, so its arguments alone do not determine its "
                "result. Pass key=... to say what it depends on, or leave out deterministic=True."
            )
        properties = schema_of(tool).get("properties") or {}
        self._first = next(iter(properties), "input")
        self._defaults = {
            name: node["default"] for name, node in properties.items() if isinstance(node, dict) and "default" in node
        }
        # LangChain injects a config by its type, so a parameter can be called `config` and be a plain argument.
        passed = {name: set(_marks(hint)) for name, hint in (_hints(tool._run) | _hints(tool._arun)).items()}
        configs = {name for name, own in (passed | marks).items() if RunnableConfig in own}
        call_ids = {name for name, own in marks.items() if InjectedToolCallId in own}
        runtime = {"runtime"} if InjectedToolArg in marks.get("runtime", ()) else set()
        self._ignored = {*context, *call_ids, *configs, *runtime, "run_manager"}
        self._configs = configs | ({"config"} - set(properties))
        self._reads_run = any(_RUN_READERS.intersection(names_used(function)) for function in functions)
        self._key = key
        self._asked = self._asked_by(key, tool.name, {*properties, *hints, *self._configs} - {"return"}) if key else []

    def arguments(self, positional: tuple[Any, ...], named: Mapping[str, Any]) -> dict[str, Any]:
        arguments = {**self._defaults, **{name: value for name, value in named.items() if name not in self._ignored}}
        if positional:
            arguments[self._first] = positional[0] if len(positional) == 1 else positional
        return arguments

    def declared(self, arguments: Mapping[str, Any], named: Mapping[str, Any], config: Mapping[str, Any]) -> object:
        """What the result depends on besides: `key=` says, or else all that the tool could read from its run."""
        if self._key is None:
            return _hosts_settings(config) if self._reads_run else None
        available = {**named, **arguments, **dict.fromkeys(self._configs, config)}
        return self._key(**(available if self._asked is None else {name: available.get(name) for name in self._asked}))

    def _asked_by(self, key: KeyFunction, tool: str, available: set[str]) -> list[str] | None:
        parameters = inspect.signature(key).parameters.values()
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            return None
        for parameter in parameters:
            if parameter.name not in available and parameter.default is parameter.empty:
                raise InputError(
                    f"key= is called with {tool}'s parameters by name, and it has no {parameter.name!r}. "
                    f"Choose from: {', '.join(sorted(available))}."
                )
        return [parameter.name for parameter in parameters if parameter.name in available]


def functions_of(tool: BaseTool) -> list[Any]:
    return [function for name in ("func", "coroutine") if (function := tool.__dict__.get(name))]


def own_fields(tool: BaseTool) -> dict[str, Any]:
    """The fields that its class adds, which may change what it returns."""
    return {name: tool.__dict__.get(name) for name in _own_field_names(type(tool))} | (tool.__pydantic_extra__ or {})


@cache
def _own_field_names(kind: type[BaseTool]) -> list[str]:
    return sorted(set(kind.model_fields) - {*BaseTool.model_fields, "func", "coroutine"})


def is_self_contained(tool: BaseTool) -> bool:
    """Whether its name in its module says all that it does: no closure, instance or field can differ."""
    if functions := functions_of(tool):
        return all(inspect.isfunction(f) and not f.__closure__ and "<" not in f.__qualname__ for f in functions)
    kind = type(tool)
    own_state = set(kind.model_fields) - set(BaseTool.model_fields) or set(kind.__private_attributes__) - set(
        BaseTool.__private_attributes__
    )
    return not own_state and "<" not in kind.__qualname__


def _hosts_settings(config: Mapping[str, Any]) -> object:
    """The user and the thread are left out: they are the scope's business."""
    configurable = config.get("configurable") or {}
    context = runtime_context(config)
    fields = context if isinstance(context, Mapping) else {} if context is None else exact_fields(context)
    return [
        {name: value for name, value in settings.items() if is_user_key(name) and name != REFRESH}
        for settings in (configurable, fields)
    ]


def _hints(source: Any) -> dict[str, Any]:
    if isinstance(source, dict) or source is None:
        return {}
    if isinstance(source, type):
        fields = getattr(source, "model_fields", {})
        return {name: (field.annotation, *field.metadata) for name, field in fields.items()}
    with suppress(Exception):  # LangChain injects nothing where it cannot resolve the hints either
        return get_type_hints(getattr(source, "func", source), include_extras=True)
    return {}


def _marks(hint: Any) -> Iterator[object]:
    kind = get_origin(hint) or hint
    yield from (kind if isinstance(kind, type) else type(kind)).__mro__
    for part in hint if isinstance(hint, tuple) else get_args(hint):
        yield from _marks(part)
