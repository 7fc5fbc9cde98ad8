"""Builds the record of a call. Every interface goes through here, so all are masked alike.

An agent's own thread only takes a `Draft`, and copies what could change under us. The writer turns drafts into
masked entries, a batch at a time.
"""

import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cachebox import LRUCache
from msgspec import Struct

from langchain_toolmemory.core.clock import to_datetime
from langchain_toolmemory.core.definition import Definition
from langchain_toolmemory.core.hashing import measure, text_digest
from langchain_toolmemory.core.identity import Identity
from langchain_toolmemory.core.masking import masked_preview, masked_text
from langchain_toolmemory.core.outcome import FailurePredicate, Outcome, outcome_of, outcome_of_hit
from langchain_toolmemory.core.preview import Previewer, shape_of
from langchain_toolmemory.core.records import CallRecord, Status, ToolKey, new_id
from langchain_toolmemory.core.redaction import Scanner
from langchain_toolmemory.core.tool_names import ToolNames
from langchain_toolmemory.core.trail import MAX_CONVERSATIONS, Trails
from langchain_toolmemory.store.log import Entry
from langchain_toolmemory.store.secrets import Secrets

MAX_REQUEST = 500
REQUEST_READ = 2 * MAX_REQUEST
CHARACTERS_PER_TOKEN = 4

_HELD_WHOLE = 4000  # characters; a longer value is cut at once, which bounds the queue's memory
_IMMUTABLE = frozenset({int, float, bool, type(None)})


class _Seen(NamedTuple):
    preview: Any
    digest: bytes | None
    size: int


class Draft(Struct, gc=False):
    """A call on its way to becoming a record. The fields from `id` on are set by whoever knows them."""

    tool: ToolKey
    identity: Identity
    started_at: float
    request: str | None
    definition: Definition | None
    shape_only: bool
    args: Any = None
    metadata: Any = None
    output: Any = None
    error: str | None = None
    status: Status = "success"
    previewer: Previewer | None = None
    entry: Entry | None = None

    id: str = ""
    duration: float | None = None
    tokens: int | None = None
    score: float | None = None
    saved: float | None = None
    """Set for a cache hit."""
    agent: str | None = None
    guided: bool | None = None
    original_args: Any = None
    after: tuple[str, ...] | None = None
    asked_at: float | None = None
    secrets: Sequence[str] = ()
    """From the run's config, for the tool may echo them."""


class Recorder:
    def __init__(self, scanner: Scanner, shape_only: ToolNames, failed: Mapping[str, FailurePredicate]) -> None:
        self.scanner = scanner
        self.trails = Trails()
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

    def start(
        self,
        tool: ToolKey,
        args: object,
        identity: Identity,
        *,
        request: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        definition: Definition | None = None,
        shape_only: bool = False,
    ) -> Draft:
        shape_only = shape_only or bool(self._shape_only.meant_for(tool.name))
        draft = Draft(tool, identity, time.time(), request and request[:REQUEST_READ], definition, shape_only)
        if definition and definition.secrets:
            draft.previewer = Previewer(definition.secrets)
        draft.args = _held(draft, args)
        if metadata:
            draft.metadata = _held(draft, metadata)
        return draft

    def finish(self, draft: Draft, output: object = None, error: BaseException | str | None = None) -> Draft:
        hit = draft.saved is not None and error is None
        outcome = outcome_of_hit(output) if hit else outcome_of(output, error, self._failed.get(draft.tool.name))
        draft.status, draft.output = outcome.status, _held(draft, outcome.content, ordered=True)
        if outcome.error and draft.shape_only:
            draft.error = type(error).__name__ if isinstance(error, BaseException) else "<string>"
        elif outcome.error:
            draft.error = outcome.error[:_HELD_WHOLE]
        return draft

    def entries(self, drafts: Sequence[Draft], trails: Trails | None = None) -> list[Entry]:
        """Pass them in the order in which the calls ended. A draft that has been built keeps its entry."""
        fresh = [(draft, draft.previewer or Previewer()) for draft in drafts if draft.entry is None]
        built = [_unmasked(draft, previewer) for draft, previewer in fresh]
        self.secrets.mask(built, [previewer for _, previewer in fresh])
        for (draft, _), entry in zip(fresh, built, strict=True):
            call = entry.call
            if draft.shape_only:
                _reduce_to_shapes(call)
            elif self._withheld and call.request and (call.caller, text_digest(call.request)) in self._withheld:
                call.request = None
            (trails or self.trails).of((call.caller, call.thread_id or call.run)).follow(call)
            if draft.after is not None:
                call.after = draft.after
            draft.entry, draft.args, draft.output, draft.previewer = entry, None, None, None
        return [draft.entry for draft in drafts if draft.entry]

    def drop_copies(self) -> None:
        self.trails.clear()
        self.requests.clear()


def _held(draft: Draft, value: Any, *, ordered: bool = False) -> Any:
    """The value itself, or a shallow copy, if that is safe to read later. Otherwise it is read now."""
    kind, size = type(value), 0
    if (kind is str and len(value) <= _HELD_WHOLE) or kind in _IMMUTABLE:
        return value
    if kind is dict and len(value) <= 32:
        for item in (copy := value.copy()).values():
            size += len(item) if type(item) is str else 0 if type(item) in _IMMUTABLE else _HELD_WHOLE
        if size < _HELD_WHOLE:
            return copy
    draft.previewer = draft.previewer or Previewer()
    return _Seen(*_read(draft, draft.previewer, value, ordered))


def _read(draft: Draft, previewer: Previewer, held: Any, ordered: bool) -> tuple[Any, bytes | None, int]:
    """A preview, with the digest and size of the whole. Nothing needs those of a hit."""
    if type(held) is _Seen:
        return held
    preview = previewer.preview(held)
    if draft.saved is not None or held is None:
        return preview, None, 0
    return preview, *measure(held, known_small=previewer.whole, ordered=ordered)


def _unmasked(draft: Draft, previewer: Previewer) -> Entry:
    args, args_digest, args_size = _read(draft, previewer, draft.args, False)
    output, result_digest, result_size = _read(draft, previewer, draft.output, True)
    identity, (tool, origin) = draft.identity, draft.tool
    call = CallRecord(
        id=draft.id or new_id(),
        tool=tool,
        origin=origin,
        status=draft.status,
        started_at=to_datetime(draft.started_at),
        args=args,
        output=output,
        cached=draft.saved is not None,
        duration=draft.duration,
        tokens=draft.tokens,
        score=draft.score,
        scored_by=None if draft.score is None else "feedback",
        caller=identity.caller,
        thread_id=identity.thread_id,
        run=identity.run,
        agent=draft.agent,
        metadata=draft.metadata and _read(draft, previewer, draft.metadata, True)[0],
        saved=draft.saved,
        original_args=draft.original_args and previewer.preview(draft.original_args),
        guided=draft.guided,
        schema=draft.definition.schema if draft.definition else None,
    )
    if draft.error and draft.status != "success":
        call.error = previewer.text(draft.error)
    if draft.request and not draft.shape_only:
        call.request = previewer.text(draft.request, MAX_REQUEST, sized=False)
    if draft.tokens is None and not call.cached:
        size = args_size + (result_size or len(draft.error or ""))
        call.tokens, call.tokens_estimated = -(-size // CHARACTERS_PER_TOKEN), True
    if draft.secrets:
        previewer.secrets += tuple(draft.secrets)
    return Entry(call, draft.definition, args_digest, result_digest, asked_at=draft.asked_at)


def _reduce_to_shapes(call: CallRecord) -> None:
    call.args, call.original_args = shape_of(call.args), call.original_args and shape_of(call.original_args)
    call.output = None if call.output is None else shape_of(call.output, 1)
