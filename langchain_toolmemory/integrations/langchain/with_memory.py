"""`with_memory`: a copy of a tool that records its calls and, if declared deterministic, caches them."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any, TypedDict, TypeVar, Unpack, get_args, overload

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.tools import BaseTool
from langchain_core.tools import tool as make_tool

from langchain_toolmemory.cache.lookup import DEFAULT_TTL, CachePolicy
from langchain_toolmemory.core.clock import Duration, seconds
from langchain_toolmemory.core.tool_names import misspelt
from langchain_toolmemory.core.validation import names_in
from langchain_toolmemory.errors import InputError
from langchain_toolmemory.integrations.langchain._compat import recast
from langchain_toolmemory.integrations.langchain.cache_key import KeyFunction, is_self_contained
from langchain_toolmemory.integrations.langchain.cached_tool import Caching, Scope, with_cache
from langchain_toolmemory.integrations.langchain.callback import ToolMemoryCallbackHandler
from langchain_toolmemory.integrations.langchain.tool_spec import metadata_with, options_of
from langchain_toolmemory.integrations.langchain.write_listener import watch_writers
from langchain_toolmemory.memory import ToolMemory

T = TypeVar("T", bound=BaseTool)


class Options(TypedDict, total=False):
    memory: ToolMemory | None
    deterministic: bool | Collection[str]
    ttl: Duration | Mapping[str, Duration] | None
    scope: Scope
    persist: bool
    invalidated_by: Iterable[str | BaseTool]
    key: KeyFunction | None
    origin: str | None


@overload
def with_memory(tool: T, **options: Unpack[Options]) -> T: ...
@overload
def with_memory(tool: Callable[..., Any], **options: Unpack[Options]) -> BaseTool: ...
@overload
def with_memory(tool: Iterable[BaseTool | Callable[..., Any]], **options: Unpack[Options]) -> list[BaseTool]: ...
@overload
def with_memory(**options: Unpack[Options]) -> Callable[[BaseTool | Callable[..., Any]], BaseTool]: ...
def with_memory(
    tool: Any = None,
    *,
    memory: ToolMemory | None = None,
    deterministic: bool | Collection[str] = False,
    ttl: Duration | Mapping[str, Duration] | None = None,
    scope: Scope = "caller",
    persist: bool = False,
    invalidated_by: Iterable[str | BaseTool] = (),
    key: KeyFunction | None = None,
    origin: str | None = None,
) -> Any:
    """Wraps a tool, a function or a list of them; with no tool, it is a decorator. The original is untouched.

    Args:
        memory: By default, the one attached to the run.
        deterministic: Cache successes. For a list, this may name the tools to cache.
        ttl: Seconds that a result is kept: one number, or one for each name. Otherwise the tool's
            `metadata["toolmemory"]["ttl"]`, or five minutes.
        scope: Who shares a result: one `"caller"`, one `"thread"`, one `"tenant"`, or everyone (`"global"`).
        persist: Also keep results in the database, for other workers and restarts.
        invalidated_by: Tools that change this one's data.
        key: Takes any of the tool's parameters, or `config`, by name, and returns what else the result depends on.
        origin: A label that keeps this tool apart from others of its name.

    Returns:
        A copy of each tool, of the tool's own class.

    Raises:
        InputError: An option names no tool or needs `deterministic`, or the tool cannot be cached safely.
    """
    if scope not in get_args(Scope):
        raise InputError(f'scope must be "caller", "thread", "tenant" or "global", not {scope!r}.')
    invalidated_by = [invalidated_by] if isinstance(invalidated_by, str | BaseTool) else list(invalidated_by)
    writers = names_in(invalidated_by)
    cached = deterministic if isinstance(deterministic, bool) else names_in(deterministic)
    if not cached and (persist or writers or key or ttl is not None):
        raise InputError("ttl, persist, invalidated_by and key configure the cache. Pass deterministic=True too.")
    if tool is None:
        options = {"ttl": ttl, "scope": scope, "persist": persist, "invalidated_by": invalidated_by, "key": key}
        return partial(with_memory, memory=memory, deterministic=cached, origin=origin, **options)

    several = not isinstance(tool, BaseTool) and not callable(tool)
    tools = [_as_tool(one) for one in (tool if several else [tool])]
    named = {*(ttl if isinstance(ttl, Mapping) else ()), *(() if isinstance(cached, bool) else cached)}
    if unknown := named - {one.name for one in tools}:
        raise InputError(f"None of these tools is named {', '.join(sorted(unknown))}.")
    if not isinstance(cached, bool) and (idle := named.difference(cached)):
        raise InputError(f"ttl names {', '.join(sorted(idle))}, which deterministic= does not.")
    real = {one.name for one in (*tools, *invalidated_by) if isinstance(one, BaseTool)}
    for name in set(writers) - real:
        if meant := misspelt(name, real.difference(writers)):
            raise InputError(
                f"invalidated_by names {name!r}. Did you mean {meant!r}? If not, pass the tool itself, not its name."
            )

    wrapped = [_recording(one, memory, origin) for one in tools]
    for original, copy in zip(tools, wrapped, strict=True):
        # A list may hold its own writers, and a write must never be answered from the cache.
        if (cached if isinstance(cached, bool) else copy.name in cached) and not (several and copy.name in writers):
            policy = CachePolicy(
                copy.name, _ttl(copy, ttl), persist, writers, copy.response_format == "content_and_artifact"
            )
            if persist and not options_of(copy).get("origin") and not is_self_contained(original):
                raise InputError(
                    f"{copy.name} is a closure, method or object, so another tool could have its name and code but "
                    'other data. To persist its results, pass origin="..." to say which one it is.'
                )
            recast(copy, with_cache, _caching=Caching(copy, memory, policy, scope, key), _code=original)
    if writers:
        watch_writers(writers, real, memory)
    return wrapped if several else wrapped[0]


def _as_tool(tool: Any) -> BaseTool:
    if isinstance(tool, BaseTool):
        return tool
    if not callable(tool):
        raise InputError(f"with_memory takes tools or functions, not {type(tool).__name__}.")
    made: BaseTool = make_tool(tool)
    return made


def _recording(tool: BaseTool, memory: ToolMemory | None, origin: str | None) -> BaseTool:
    handler, callbacks = ToolMemoryCallbackHandler(memory), tool.callbacks
    handlers = callbacks.handlers if isinstance(callbacks, BaseCallbackManager) else callbacks or []
    update: dict[str, Any] = {"callbacks": [*handlers, handler]}
    if origin:
        update["metadata"] = metadata_with(tool, origin=origin)
    return tool.model_copy(update=update)


def _ttl(tool: BaseTool, given: Duration | Mapping[str, Duration] | None) -> float:
    ttl = given.get(tool.name) if isinstance(given, Mapping) else given
    return seconds(options_of(tool).get("ttl", DEFAULT_TTL) if ttl is None else ttl, "ttl")
