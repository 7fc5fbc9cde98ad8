"""Puts the cache between a tool's validated arguments and its code."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial, update_wrapper
from typing import Any, Literal, Self, get_type_hints

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool

from langchain_toolmemory.cache.cached_call import CACHE_BOUNDARY, CachedCall
from langchain_toolmemory.cache.lookup import EVERYONE, CachePolicy, Lookup
from langchain_toolmemory.core.caller import whole_tenant
from langchain_toolmemory.core.keys import digest, state_of
from langchain_toolmemory.errors import logger
from langchain_toolmemory.integrations.langchain._compat import private_fields
from langchain_toolmemory.integrations.langchain.cache_key import REFRESH, Inputs, KeyFunction, functions_of, own_fields
from langchain_toolmemory.integrations.langchain.callback import running
from langchain_toolmemory.integrations.langchain.config import current_config, identify
from langchain_toolmemory.integrations.langchain.tool_spec import spec_of
from langchain_toolmemory.integrations.langchain.write_listener import watch_for
from langchain_toolmemory.memory import ToolMemory, engine_of

Scope = Literal["caller", "thread", "tenant", "global"]


class Caching:
    """One wrapped tool's settings."""

    def __init__(
        self, tool: BaseTool, memory: ToolMemory | None, policy: CachePolicy, scope: Scope, key: KeyFunction | None
    ) -> None:
        self._memory, self._policy, self._scope = memory, policy, scope
        self._inputs = Inputs(tool, key)
        self._warned = False

    def __deepcopy__(self, _: object) -> Self:
        return self

    def begin(self, tool: BaseTool, positional: tuple[Any, ...], named: Mapping[str, Any]) -> CachedCall | None:
        """None if this call has to go past the cache."""
        with CACHE_BOUNDARY:
            return self._begin(tool, positional, named)
        return None

    def _begin(self, tool: BaseTool, positional: tuple[Any, ...], named: Mapping[str, Any]) -> CachedCall | None:
        config = current_config()
        runs = running.get(getattr(config.get("callbacks"), "parent_run_id", None), ())  # type: ignore[arg-type]
        run = next((run for run in runs if self._memory is None or run.engine is engine_of(self._memory)), None)
        if run is None or run.claimed:
            return None
        run.claimed = True
        identity = run.pending.identity if run.exact else identify(config, run.engine.naming, run.parent)
        conversation = identity.thread_id or identity.run if self._scope == "thread" else ""
        if self._scope != "global" and (identity.caller is None or conversation is None):
            self._warn_once(
                f'this call has no {self._scope} to keep its result to. Pass {{"configurable": {{"user_id": ..., '
                '"thread_id": ...}}, or ToolMemory(caller=...), or use scope="global" for public data'
            )
            return None
        caller, (name, origin) = str(identity.caller or ""), spec_of(tool).key
        owner = EVERYONE if self._scope == "global" else whole_tenant(caller) if self._scope == "tenant" else caller
        code = functions_of(tool) or [private_fields(tool)["_code"]]
        schema = run.pending.definition and run.pending.definition.schema
        whose = repr(
            (name, origin, "" if origin else _qualified_name(code[0]), schema, self._policy.pair, owner, conversation)
        )
        arguments = self._inputs.arguments(positional, named)
        try:
            fields = [state_of(value, code) for value in own_fields(tool).values()]
            key = digest(whose, arguments, self._inputs.declared(arguments, named, config), *fields)
        except Exception as error:
            self._warn_once(f"an argument or key= cannot be keyed exactly ({type(error).__name__})")
            return None
        if not run.engine.cache.writers.patterns.issuperset(self._policy.writers):
            watch_for(run.engine, self._policy.writers)
        refresh = (config.get("configurable") or {}).get(REFRESH)
        refresh = (
            refresh is True
            or refresh == tool.name
            or (isinstance(refresh, list | tuple | set) and tool.name in refresh)
        )
        lookup = Lookup(self._policy, key, tuple(code), owner, caller, arguments)
        return CachedCall(
            run.engine.cache, lookup, run.pending, refresh=refresh, adapt=partial(_readdress, run.tool_call_id)
        )

    def _warn_once(self, reason: str) -> None:
        if not self._warned:
            self._warned = True
            logger.warning("%s is not being cached: %s.", self._policy.tool, reason)


def with_cache(base: type[BaseTool]) -> type[BaseTool]:
    class Cached(base):  # type: ignore[valid-type, misc]
        @_like(base._run)
        def _run(self, /, *args: Any, **kwargs: Any) -> Any:
            call = private_fields(self)["_caching"].begin(self, args, kwargs)
            execute = partial(base._run, self, *args, **kwargs)
            return call.run(execute) if call else execute()

        if base._arun is not BaseTool._arun:

            @_like(base._arun)
            async def _arun(self, /, *args: Any, **kwargs: Any) -> Any:
                call = private_fields(self)["_caching"].begin(self, args, kwargs)
                execute = partial(base._arun, self, *args, **kwargs)
                return await (call.arun(execute) if call else execute())

    return Cached


def _like(method: Any) -> Callable[[Any], Any]:
    """LangChain reads a method's signature and hints at every call, to inject the config. These come ready made."""

    def decorate(wrapper: Any) -> Any:
        update_wrapper(wrapper, method)
        wrapper.__signature__ = inspect.signature(method)
        with suppress(Exception):  # then LangChain cannot resolve them either
            wrapper.__annotations__ = get_type_hints(method, include_extras=True)
        return wrapper

    return decorate


def _readdress(tool_call_id: str | None, result: Any) -> None:
    for message in result if isinstance(result, list | tuple) else [result]:
        if isinstance(message, ToolMessage) and tool_call_id:
            message.tool_call_id, message.id = tool_call_id, None


def _qualified_name(code: object) -> str:
    named: Any = code if hasattr(code, "__qualname__") else type(code)
    return f"{named.__module__}.{named.__qualname__}"
