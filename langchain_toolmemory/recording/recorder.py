"""Builds the record of a call. Every interface goes through here, so all are masked alike.

An agent's own thread only takes a `PendingCall`, and copies what could change under us. The writer turns them into
masked entries, a batch at a time.
"""

import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cachebox import LRUCache
from msgspec import Struct
from sqlalchemy import Connection

from langchain_toolmemory.core.call import CHARACTERS_PER_TOKEN, Call, FailureKind, Mention, Status, ToolKey
from langchain_toolmemory.core.caller import Identity, safe_name
from langchain_toolmemory.core.clock import to_datetime
from langchain_toolmemory.core.context import CallContext, Step
from langchain_toolmemory.core.digests import measure, text_digest
from langchain_toolmemory.core.messages import tool_result
from langchain_toolmemory.core.tool_names import ToolNames
from langchain_toolmemory.core.tool_spec import ToolSchema, ToolSpec
from langchain_toolmemory.recording.call_log import LogEntry
from langchain_toolmemory.recording.listed_names import is_lookup, listed_names
from langchain_toolmemory.recording.outcome import FailurePredicate, Outcome, outcome_of
from langchain_toolmemory.recording.retries import MAX_CONVERSATIONS, RetryPairer
from langchain_toolmemory.recording.thread_history import ThreadHistory
from langchain_toolmemory.recording.thread_secrets import Secrets
from langchain_toolmemory.redaction.masker import masked_preview, masked_text
from langchain_toolmemory.redaction.preview import MAX_CHARACTERS, Previewer, shape_of
from langchain_toolmemory.redaction.scanner import Scanner
from langchain_toolmemory.runtime.ids import new_id
from langchain_toolmemory.store.erasable import Erasable, Erasure

MAX_REQUEST = 500
REQUEST_READ = 2 * MAX_REQUEST


_HELD_WHOLE = 4000  # characters; a longer value is cut at once, which bounds the queue's memory
_HISTORY_CHARACTERS = 32 << 20
_IMMUTABLE = frozenset({int, float, bool, type(None)})


class _Seen(NamedTuple):
    preview: Any
    digest: bytes | None
    size: int


class PendingCall(Struct, gc=False):
    """A call on its way to becoming a record. The fields from `id` on are set by whoever knows them."""

    tool: ToolKey
    identity: Identity
    started_at: float
    request: str | None
    definition: ToolSchema | None
    shape_only: bool
    args: Any = None
    metadata: Any = None
    output: Any = None
    error: str | None = None
    status: Status = "success"
    previewer: Previewer | None = None
    entry: LogEntry | None = None

    id: str = ""
    duration: float | None = None
    tokens: int | None = None
    score: float | None = None
    saved: float | None = None
    """Set for a cache hit."""
    agent: str | None = None
    guided: bool | None = None
    original_args: Any = None
    after: tuple[str, ...] = ()
    mentions: dict[str, Mention] | None = None
    history: ThreadHistory | None = None
    """This process's own record of the thread, for the call to join when it ends."""
    failure_kind: FailureKind | None = None
    certain: bool = False
    names: list[str] | None = None
    asked_at: float | None = None
    secrets: Sequence[str] = ()
    """From the run's config, for the tool may echo them."""
    tool_call_id: object = None
    run_id: object = None
    trace_id: object = None


class Recorder(Erasable):
    def __init__(self, scanner: Scanner, shape_only: ToolNames, failed: Mapping[str, FailurePredicate]) -> None:
        self.scanner = scanner
        self._retries = RetryPairer()
        self.histories: LRUCache[Identity, ThreadHistory] = LRUCache(
            _HISTORY_CHARACTERS, getsizeof=lambda _, history: history.size + 10_000
        )
        self.requests: LRUCache[Identity, tuple[str, float]] = LRUCache(MAX_CONVERSATIONS)
        """What each conversation's user last asked, and when, for the calls that follow."""
        self._shape_only, self._failed = shape_only, failed
        self.secrets = Secrets(scanner)
        self._withheld: LRUCache[tuple[str | None, bytes], bool] = LRUCache(1000)

    def outcome(self, tool: str, output: object) -> Outcome:
        return outcome_of(output, None, self._failed.get(tool))

    def logged_request(self, request: str) -> str:
        return masked_text(self.scanner, request[:REQUEST_READ], MAX_REQUEST, sized=False)

    def logged_args(self, tool: str, args: object) -> Any:
        """Rules were learned from previews, so a call is held against them in the same form."""
        preview = masked_preview(self.scanner, args)
        return shape_of(preview) if self._shape_only.meant_for(tool) else preview

    def withhold(self, caller: str, logged_request: str) -> None:
        """Keeps a request out of the records still to come in its turn."""
        self._withheld[caller, text_digest(logged_request)] = True

    def start(self, tool: ToolSpec, args: object, context: CallContext) -> PendingCall:
        shape_only, definition = tool.shape_only or bool(self._shape_only.meant_for(tool.key.name)), tool.definition
        request, metadata = context.request and context.request[:REQUEST_READ], context.metadata
        pending = PendingCall(tool.key, context.identity, time.time(), request, definition, shape_only)
        pending.agent, pending.secrets = context.agent and safe_name(context.agent), context.secrets
        if definition and definition.secrets:
            pending.previewer = Previewer(definition.secrets)
        pending.args = _held(pending, args)
        if metadata:
            pending.metadata = _held(pending, metadata)
        if context.steps is not None:
            history = ThreadHistory(context.steps)
        elif context.identity.caller:
            history = pending.history = self.history_of(context.identity)
            if context.request:
                history.add(context.request)
        else:
            return pending
        pending.after, pending.mentions = history.before(tool.key.name), None if shape_only else history.mentions(args)
        return pending

    def history_of(self, identity: Identity) -> ThreadHistory:
        return self.histories.get(identity) or self.histories.setdefault(identity, ThreadHistory())

    def finish(
        self, pending: PendingCall, output: object = None, error: BaseException | str | None = None
    ) -> PendingCall:
        args = pending.args.preview if type(pending.args) is _Seen else pending.args
        if pending.saved is not None and error is None:  # only successes are cached
            outcome = Outcome("success", tool_result(output)[0])
        else:
            outcome = outcome_of(output, error, self._failed.get(pending.tool.name), args)
        pending.status, pending.output = outcome.status, _held(pending, outcome.content, ordered=True)
        pending.failure_kind, pending.certain = outcome.kind, outcome.certain
        if is_lookup(pending.tool.name) and outcome.status == "success" and not pending.shape_only:
            pending.names = listed_names(outcome.content)
        if (history := pending.history) and (outcome.kind or outcome.status == "success"):
            result = None if pending.shape_only or outcome.kind else _as_result(outcome.content, pending)
            history.add(Step(pending.tool.name, args, result, outcome.kind))
            self.histories[pending.identity], pending.history = history, None  # weighed again
        if outcome.error and pending.shape_only:
            pending.error = type(error).__name__ if isinstance(error, BaseException) else "<string>"
        elif outcome.error:
            pending.error = outcome.error[:_HELD_WHOLE]
        return pending

    def entries(self, batch: Sequence[PendingCall], retries: RetryPairer | None = None) -> list[LogEntry]:
        """Pass them in the order in which the calls ended. A call that has been built keeps its entry."""
        fresh = [(pending, pending.previewer or Previewer()) for pending in batch if pending.entry is None]
        built = [_unmasked(pending, previewer) for pending, previewer in fresh]
        self.secrets.mask(built, [previewer for _, previewer in fresh])
        for (pending, _), entry in zip(fresh, built, strict=True):
            call = entry.call
            if pending.shape_only:
                _reduce_to_shapes(call)
            elif self._withheld and call.request and (call.caller, text_digest(call.request)) in self._withheld:
                call.request = None
            (retries or self._retries).follow(call)
            pending.entry, pending.args, pending.output, pending.previewer = entry, None, None, None
        return [pending.entry for pending in batch if pending.entry]

    def erase(self, connection: Connection, erasure: Erasure) -> dict[str, int]:
        self.secrets.forget(erasure.callers)
        return {}

    def drop_copies(self) -> None:
        self._retries.clear()
        self.histories.clear()
        self.requests.clear()


def _held(pending: PendingCall, value: Any, *, ordered: bool = False) -> Any:
    """The value itself, or a shallow copy, if that is safe to read later. Otherwise it is read now."""
    kind, size = type(value), 0
    if (kind is str and len(value) <= _HELD_WHOLE) or kind in _IMMUTABLE:
        return value
    if kind is dict and len(value) <= 32:
        for item in (copy := value.copy()).values():
            size += len(item) if type(item) is str else 0 if type(item) in _IMMUTABLE else _HELD_WHOLE
        if size < _HELD_WHOLE:
            return copy
    pending.previewer = pending.previewer or Previewer()
    return _Seen(*_read(pending, pending.previewer, value, ordered))


def _as_result(content: object, pending: PendingCall) -> str | None:
    if isinstance(content, str):
        return content
    if type(pending.output) is not _Seen:
        return str(pending.output)
    return str(pending.output.preview) if 0 < pending.output.size <= MAX_CHARACTERS else None


def _read(pending: PendingCall, previewer: Previewer, held: Any, ordered: bool) -> tuple[Any, bytes | None, int]:
    """A preview, with the digest and size of the whole. Nothing needs those of a hit."""
    if type(held) is _Seen:
        return held
    preview = previewer.preview(held)
    if pending.saved is not None or held is None:
        return preview, None, 0
    return preview, *measure(held, known_small=previewer.whole, ordered=ordered)


def _unmasked(pending: PendingCall, previewer: Previewer) -> LogEntry:
    args, args_digest, args_size = _read(pending, previewer, pending.args, False)
    output, result_digest, result_size = _read(pending, previewer, pending.output, True)
    identity, (tool, origin) = pending.identity, pending.tool
    call = Call(
        id=pending.id or new_id(),
        tool=tool,
        origin=origin,
        status=pending.status,
        started_at=to_datetime(pending.started_at),
        args=args,
        output=output,
        cached=pending.saved is not None,
        duration=pending.duration,
        tokens=pending.tokens,
        score=pending.score,
        scored_by=None if pending.score is None else "feedback",
        caller=identity.caller,
        thread_id=identity.thread_id,
        run=identity.run,
        agent=pending.agent,
        metadata=pending.metadata and _read(pending, previewer, pending.metadata, True)[0],
        saved=pending.saved,
        original_args=pending.original_args and previewer.preview(pending.original_args),
        guided=pending.guided,
        after=pending.after,
        mentions=pending.mentions or None,
        schema=pending.definition.schema if pending.definition else None,
        tool_call_id=safe_name(pending.tool_call_id) if pending.tool_call_id else None,
        run_id=safe_name(pending.run_id) if pending.run_id else None,
        trace_id=safe_name(pending.trace_id) if pending.trace_id else None,
    )
    if pending.error and pending.status != "success":
        call.error = previewer.text(pending.error)
    if pending.names is not None:
        call.names = previewer.text("\n".join(pending.names), 1000, sized=False)
    if call.failed:
        call.failure_kind = "timeout" if call.status == "timeout" else pending.failure_kind or "other"
    if pending.request and not pending.shape_only:
        call.request = previewer.text(pending.request, MAX_REQUEST, sized=False)
    if pending.tokens is None and not call.cached:
        size = args_size + (result_size or len(pending.error or ""))
        call.tokens, call.tokens_estimated = -(-size // CHARACTERS_PER_TOKEN), True
    if pending.secrets:
        previewer.secrets += tuple(pending.secrets)
    return LogEntry(call, pending.definition, args_digest, result_digest, asked_at=pending.asked_at)


def _reduce_to_shapes(call: Call) -> None:
    call.args, call.original_args = shape_of(call.args), call.original_args and shape_of(call.original_args)
    call.output = None if call.output is None else shape_of(call.output, 1)
