"""Translates one connection's tool definitions and calls to and from the engine.

Whatever goes wrong here, a definition and a result go on as they came.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

from langchain_toolmemory.cache.cached_call import CachedCall
from langchain_toolmemory.cache.lookup import DEFAULT_TTL, CachePolicy, Lookup
from langchain_toolmemory.core.call import ToolKey
from langchain_toolmemory.core.caller import Identity, safe_name
from langchain_toolmemory.core.context import CallContext, Step
from langchain_toolmemory.core.keys import digest
from langchain_toolmemory.core.messages import text_of, tool_result
from langchain_toolmemory.core.tool_spec import ToolSpec, read_only_hint
from langchain_toolmemory.engine import Engine
from langchain_toolmemory.errors import ErrorBoundary
from langchain_toolmemory.guidelines.description import MAX_DESCRIPTION
from langchain_toolmemory.guidelines.edition import View
from langchain_toolmemory.guidelines.hints import hinted, repair_note
from langchain_toolmemory.integrations.mcp.config import ServerConfig
from langchain_toolmemory.integrations.mcp.transports import Json
from langchain_toolmemory.recording.failure_kinds import UNKNOWN_TOOL
from langchain_toolmemory.recording.recorder import PendingCall
from langchain_toolmemory.recording.returned_errors import UNEXPLAINED

_BOUNDARY = ErrorBoundary("the proxy's work")
_STEPS_KEPT = 30
_RESULT_KEPT = 20_000

Send = Callable[[Json], Awaitable[Json]]


class Call(NamedTuple):
    tool: ToolSpec | str
    """A bare name if no server lists it."""
    params: Json
    server: ServerConfig | None
    send: Send


class _NotKeptError(Exception):
    """Takes a failure past the cache."""


def spec_of(definition: Json, origin: str, *, shape_only: bool = False) -> ToolSpec:
    return ToolSpec(
        ToolKey(safe_name(definition.get("name")), safe_name(origin)),
        str(definition.get("description") or ""),
        lambda: definition.get("inputSchema") or {},
        read_only=read_only_hint(definition.get("annotations") or {}),
        shape_only=shape_only,
    )


class Guide:
    def __init__(self, engine: Engine, identity: Identity, *, repair: bool) -> None:
        """A connection is one thread."""
        self._engine, self._identity, self._repair = engine, identity, repair
        self._steps: deque[Step | str | None] = deque(maxlen=_STEPS_KEPT)

    async def described(self, tools: Sequence[tuple[Json, ToolSpec]]) -> list[Json]:
        with _BOUNDARY:
            engine, context = self._engine, CallContext(self._identity)
            thread = await asyncio.to_thread(engine.thread, context, renew=False, wait=True)
            if thread and engine.guided(context):
                return [self._described(definition, spec, thread.guidelines) for definition, spec in tools]
        return [definition for definition, _ in tools]

    async def call(self, call: Call, real_tools: Callable[[], dict[str, ToolSpec]]) -> Json:
        if "task" in call.params:  # its result comes later, by other methods, and so may its write
            if (name := call.params["name"]) in self._engine.cache.writers:
                self._engine.cache.expect_write(name, name)
                await asyncio.to_thread(self._engine.cache.note_write, name)
            return await call.send(call.params)
        engine, context, pending, notes = self._engine, CallContext(self._identity), None, []
        params, args = call.params, call.params.get("arguments") or {}
        with _BOUNDARY:
            repair = self._repair and isinstance(call.tool, ToolSpec) and engine.before_call(call.tool, args, context)
            pending = engine.start(call.tool, repair[0] if repair else args, context)
            pending.trace_id = _trace_id(params)
            if repair:
                pending.original_args, args, params = args, repair[0], {**params, "arguments": repair[0]}
                notes.append(repair_note(repair[1]))
        if pending is None:
            return await call.send(params)
        started = time.perf_counter()
        try:
            response = await self._through_cache(call, params, pending)
        except asyncio.CancelledError as error:
            with _BOUNDARY:
                engine.finish(pending, error=error)
            raise
        with _BOUNDARY:
            pending.duration = time.perf_counter() - started
            output, problem = _ending(response)
            engine.finish(pending, output, UNKNOWN_TOOL if problem and isinstance(call.tool, str) else problem)
            context.steps = list(self._steps)
            hint = engine.hints(pending, args, context, real_tools()) if pending.failure_kind else ""
            read = f"{str(problem or output)[:_RESULT_KEPT]} {hint}" if isinstance(problem or output, str) else None
            self._steps.append(Step(pending.tool.name, args, read and read.rstrip(), pending.failure_kind))
            return _with_notes(response, hint, notes)
        return response

    def _described(self, definition: Json, spec: ToolSpec, guidelines: View) -> Json:
        with _BOUNDARY:
            if shown := self._engine.describe(spec, guidelines, MAX_DESCRIPTION):
                self._engine.note_described(shown.added)
                return {**definition, "description": shown.text, "inputSchema": shown.schema}
        return definition

    async def _through_cache(self, call: Call, params: Json, pending: PendingCall) -> Json:
        cache, name, run = self._engine.cache, pending.tool.name, object()
        if name in cache.writers:
            ending: object = asyncio.CancelledError()
            cache.expect_write(name, run)
            try:
                response = await call.send(params)
                ending = _ending(response)[1] or ""
                return response
            finally:
                with _BOUNDARY:
                    await asyncio.to_thread(cache.end_write, name, run, ending)

        async def execute() -> tuple[Any, Json]:
            output, problem = _ending(response := await call.send(params))
            if problem:
                raise _NotKeptError(response)
            return output, response

        if (lookup := self._lookup(call, params, pending)) is None:
            return await call.send(params)
        try:
            cached: Json = (
                await CachedCall(cache, lookup, pending, refresh=False, adapt=lambda _: None).arun(execute)
            )[1]
        except _NotKeptError as error:
            cached = error.args[0]
        return cached

    def _lookup(self, call: Call, params: Json, pending: PendingCall) -> Lookup | None:
        if call.server and pending.tool.name in (settings := call.server.toolmemory).deterministic:
            with _BOUNDARY:
                ttl, caller = DEFAULT_TTL if settings.ttl is None else settings.ttl, str(self._identity.caller)
                policy = CachePolicy(pending.tool.name, ttl, False, tuple(settings.invalidated_by), True)
                args, schema = params.get("arguments") or {}, pending.definition and pending.definition.schema
                key = digest(repr(call.server), *pending.tool, schema, caller, args)
                return Lookup(policy, key, (), caller, caller, args)
        return None


def _ending(response: Json) -> tuple[Any, str | None]:
    """What the model reads, and the error if the server says that it is one."""
    if error := response.get("error"):
        return None, f"MCP error {error.get('code')}: {error.get('message')}"
    result = response.get("result") or {}
    output = tool_result(result.get("content") or result.get("structuredContent") or "")[0]
    return (None, text_of(output) or UNEXPLAINED) if result.get("isError") else (output, None)


def _with_notes(response: Json, hint: str, notes: list[str]) -> Json:
    if not (hint or notes):
        return response
    if error := response.get("error"):
        return {"error": {**error, "message": "\n\n".join(filter(None, [error.get("message"), hint, *notes]))}}
    content = response["result"].get("content") or []
    blocks = [*(hinted(content, hint) if hint else content), *({"type": "text", "text": note} for note in notes)]
    return {"result": {**response["result"], "content": blocks}}


def _trace_id(params: Json) -> str | None:
    """From W3C's trace context, if the client sent one."""
    parts = str((params.get("_meta") or {}).get("traceparent")).split("-")
    return parts[1] if len(parts) == 4 else None
