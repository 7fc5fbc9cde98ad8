"""Puts the cache between a tool's validated arguments and its code."""

import asyncio
import functools
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal, Self

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool

from langchain_toolmemory.agent.handler import Running, current_config, running
from langchain_toolmemory.agent.inputs import REFRESH, Inputs, KeyFunction, functions_of, own_fields
from langchain_toolmemory.agent.profile import profile_of
from langchain_toolmemory.agent.writes import watch_for
from langchain_toolmemory.cache.doubt import may_be_failure
from langchain_toolmemory.cache.flights import Flight, Landing
from langchain_toolmemory.cache.lookup import EVERYONE, Lookup, Policy
from langchain_toolmemory.cache.results import Entry
from langchain_toolmemory.cache.values import keep
from langchain_toolmemory.core.errors import ErrorBoundary, logger
from langchain_toolmemory.core.keys import digest, state_of
from langchain_toolmemory.core.run_config import identify
from langchain_toolmemory.core.twins import on_event_loop
from langchain_toolmemory.memory import ToolMemory

Scope = Literal["caller", "thread", "global"]

_BOUNDARY = ErrorBoundary("the cache")
_LEADERS_FOLLOWED = 2  # after that many have failed, waiting in line would only add up their delays


class Caching:
    """One wrapped tool's settings."""

    def __init__(
        self, tool: BaseTool, memory: ToolMemory | None, policy: Policy, scope: Scope, key: KeyFunction | None
    ) -> None:
        self._memory, self._policy, self._scope = memory, policy, scope
        self._inputs = Inputs(tool, key)
        self._warned = False

    def __deepcopy__(self, _: object) -> Self:
        return self

    def begin(self, tool: BaseTool, positional: tuple[Any, ...], named: Mapping[str, Any]) -> "_Call | None":
        """None if this call has to go past the cache."""
        with _BOUNDARY:
            return self._begin(tool, positional, named)
        return None

    def _begin(self, tool: BaseTool, positional: tuple[Any, ...], named: Mapping[str, Any]) -> "_Call | None":
        config = current_config()
        runs = running.get(getattr(config.get("callbacks"), "parent_run_id", None), ())  # type: ignore[arg-type]
        run = next((run for run in runs if self._memory is None or run.parts is self._memory.parts), None)
        if run is None or run.claimed:
            return None
        run.claimed = True
        identity = run.draft.identity if run.exact else identify(config, run.parts.caller, run.parent)
        conversation = identity.thread_id or identity.run if self._scope == "thread" else ""
        if self._scope != "global" and (identity.caller is None or conversation is None):
            self._warn_once(
                f'this call has no {self._scope} to keep its result to. Pass {{"configurable": {{"user_id": ..., '
                '"thread_id": ...}}, or ToolMemory(caller=...), or use scope="global" for public data'
            )
            return None
        owner, (name, origin) = (EVERYONE if self._scope == "global" else str(identity.caller), profile_of(tool).key)
        code = functions_of(tool) or [_private(tool)["_code"]]
        schema = run.draft.definition and run.draft.definition.schema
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
        if not run.parts.results.writers.issuperset(self._policy.writers):
            watch_for(run.parts, self._policy.writers)
        refresh = (config.get("configurable") or {}).get(REFRESH)
        refresh = (
            refresh is True
            or refresh == tool.name
            or (isinstance(refresh, list | tuple | set) and tool.name in refresh)
        )
        return _Call(run, Lookup(self._policy, key, tuple(code), owner, str(identity.caller or ""), arguments), refresh)

    def _warn_once(self, reason: str) -> None:
        if not self._warned:
            self._warned = True
            logger.warning("%s is not being cached: %s.", self._policy.tool, reason)


class _Call:
    def __init__(self, run: Running, lookup: Lookup, refresh: bool) -> None:
        self._run, self._lookup, self._refresh = run, lookup, refresh
        self._results, self._flights = run.parts.results, run.parts.flights

    def run(self, execute: Callable[[], Any]) -> Any:
        for _ in range(_LEADERS_FOLLOWED):
            if (entry := self._find()) is None:
                break
            if entry.kept or (flight := self._board(entry)).entry.kept:
                return self._hit(entry if entry.kept else flight.entry)
            if flight.entry is entry:
                try:
                    return self._fill(flight, execute())
                finally:
                    self._land(flight, "failed")
            # On the event loop, the leader may be a task that cannot go on while we wait.
            landing = "unkeepable" if on_event_loop() else flight.landing.result()
            if landing == "kept":
                return self._hit(flight.entry)
            if landing == "unkeepable":
                break
        return execute()

    async def arun(self, execute: Callable[[], Awaitable[Any]]) -> Any:
        for _ in range(_LEADERS_FOLLOWED):
            blocks = self._refresh or self._results.needs_database(self._lookup)
            if (entry := await asyncio.to_thread(self._find) if blocks else self._find()) is None:
                break
            if entry.kept or (flight := self._board(entry)).entry.kept:
                return self._hit(entry if entry.kept else flight.entry)
            if flight.entry is entry:
                return await self._lead(flight, execute)
            try:
                landing = await asyncio.wrap_future(flight.landing)
            finally:
                self._flights.leave(flight)
            if landing == "kept":
                return self._hit(flight.entry)
            if landing == "unkeepable":
                break
        return await execute()

    async def _lead(self, flight: Flight, execute: Callable[[], Awaitable[Any]]) -> Any:
        async def work() -> Any:
            return self._fill(flight, await execute())

        task = asyncio.create_task(work())
        task.add_done_callback(lambda _: self._land(flight, "failed"))
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            if not flight.followers:  # otherwise the work goes on, for them
                task.cancel()
                await asyncio.wait([task])
            raise

    def _find(self) -> Entry | None:
        with _BOUNDARY:
            if self._refresh:
                self._results.refresh(self._lookup)
                self._refresh = False
            return self._results.find(self._lookup)
        return None

    def _board(self, entry: Entry) -> Flight:
        flight = self._flights.join(self._lookup.key, self._lookup.policy.tool, entry, self._results.fresh)
        if flight.entry is entry and (held := self._results.held(self._lookup)):  # one landed since we looked
            flight.entry = held
            self._land(flight, "kept")
        return flight

    def _fill(self, flight: Flight, result: Any) -> Any:
        policy, draft, entry = self._lookup.policy, self._run.draft, flight.entry
        if policy.pair and not (type(result) is tuple and len(result) == 2):
            return result
        with _BOUNDARY:
            outcome = self._run.parts.recorder.outcome(policy.tool, result[0] if policy.pair else result)
            if outcome.status == "success" and (outcome.vouched_for or not may_be_failure(outcome.content)):
                entry.duration, entry.kept = time.time() - entry.created_at, keep(result, pair=policy.pair)
                self._results.fill(self._lookup, entry, draft)
                self._land(flight, "kept" if entry.kept else "unkeepable")
        return result

    def _land(self, flight: Flight, landing: Landing) -> None:
        if not flight.landing.done():
            self._flights.land(self._lookup.key, flight, landing)

    def _hit(self, entry: Entry) -> Any:
        assert entry.kept
        self._run.draft.saved = entry.duration
        result = entry.kept.copy()
        for message in result if entry.kept.json is None and isinstance(result, list | tuple) else [result]:
            if isinstance(message, ToolMessage) and self._run.tool_call_id:
                message.tool_call_id, message.id = self._run.tool_call_id, None
        return result


def with_cache(base: type[BaseTool]) -> type[BaseTool]:
    # `wraps` keeps the signatures, which LangChain reads to inject the config and the run manager.
    class Cached(base):  # type: ignore[valid-type, misc]
        @functools.wraps(base._run)
        def _run(self, /, *args: Any, **kwargs: Any) -> Any:
            call = _private(self)["_caching"].begin(self, args, kwargs)
            execute = functools.partial(base._run, self, *args, **kwargs)
            return call.run(execute) if call else execute()

        if base._arun is not BaseTool._arun:

            @functools.wraps(base._arun)
            async def _arun(self, /, *args: Any, **kwargs: Any) -> Any:
                call = _private(self)["_caching"].begin(self, args, kwargs)
                execute = functools.partial(base._arun, self, *args, **kwargs)
                return await (call.arun(execute) if call else execute())

    return Cached


def _private(tool: BaseTool) -> dict[str, Any]:
    return tool.__pydantic_private__ or {}


def _qualified_name(code: object) -> str:
    named: Any = code if hasattr(code, "__qualname__") else type(code)
    return f"{named.__module__}.{named.__qualname__}"
