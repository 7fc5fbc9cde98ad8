"""Builds the record of a call. Every interface goes through here, so all are masked alike.

An agent's own thread only takes a `Draft`. Whatever cannot change under us is masked later, by the writer, where
doing a whole batch at once costs a third as much.
"""

import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from cachebox import LRUCache
from msgspec import Struct

from langchain_toolmemory.core.clock import to_datetime
from langchain_toolmemory.core.definition import Definition
from langchain_toolmemory.core.hashing import measure, text_digest
from langchain_toolmemory.core.identity import Identity
from langchain_toolmemory.core.outcome import FailurePredicate, Outcome, outcome_of
from langchain_toolmemory.core.preview import SHORTEST_DISTINCTIVE, Previewer, shape_of
from langchain_toolmemory.core.records import CallRecord, Status, ToolKey, new_id
from langchain_toolmemory.core.redaction import Scanner, storable
from langchain_toolmemory.core.trail import MAX_CONVERSATIONS, Trails
from langchain_toolmemory.store.log import Entry

MAX_REQUEST = 500
REQUEST_READ = 2 * MAX_REQUEST
CHARACTERS_PER_TOKEN = 4

_HELD_WHOLE = 4000  # characters; a longer value is cut at once, which bounds the queue's memory
_TEXT = frozenset({str})
_IMMUTABLE = frozenset({int, float, bool, type(None)})


class _Seen(Struct, gc=False):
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
    clean: bool = False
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


class Recorder:
    def __init__(self, scanner: Scanner, shape_only: Collection[str], failed: Mapping[str, FailurePredicate]) -> None:
        self.scanner = scanner
        self.trails = Trails()
        self.requests: LRUCache[Identity, str] = LRUCache(MAX_CONVERSATIONS)
        """What each conversation's user last asked, for the calls that follow."""
        self._shape_only, self._failed = shape_only, failed
        self._secrets: LRUCache[Identity, set[str]] = LRUCache(1000)
        """Met earlier in a conversation. Its request, and its later calls, may hold them under no telling name."""
        self._withheld: LRUCache[tuple[str | None, bytes], bool] = LRUCache(1000)

    def outcome(self, tool: str, output: object, error: BaseException | str | None = None) -> Outcome:
        return outcome_of(output, error, self._failed.get(tool))

    def logged_request(self, request: str, previewer: Previewer | None = None) -> str:
        return (previewer or Previewer(self.scanner)).text(request[:REQUEST_READ], MAX_REQUEST, sized=False)

    def logged_args(self, tool: str, args: object) -> Any:
        """Rules were learned from previews, so a call is held against them in the same form."""
        preview = Previewer(self.scanner).preview(args)
        return shape_of(preview) if tool in self._shape_only else preview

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
        shape_only = shape_only or tool.name in self._shape_only
        draft = Draft(tool, identity, time.time(), request and request[:REQUEST_READ], definition, shape_only)
        draft.args = self._held(draft, args)
        if metadata:
            draft.metadata = self._held(draft, metadata)
        return draft

    def finish(self, draft: Draft, output: object = None, error: BaseException | str | None = None) -> Draft:
        draft.status, content, message = self.outcome(draft.tool.name, output, error)
        draft.output = content if content is None else self._held(draft, content)
        if message and draft.shape_only:
            draft.error = type(error).__name__ if isinstance(error, BaseException) else "<string>"
        elif message:
            draft.error = message[:_HELD_WHOLE]
        return draft

    def clear_of_secrets(self, drafts: Sequence[Draft]) -> None:
        """Scans many drafts at once, so that the clean ones need no scan of their own.

        RE2 gives up the GIL for each scan, and beside a busy agent the writer then waits 5 ms to get it back.
        """
        unbuilt = [draft for draft in drafts if draft.entry is None and not draft.original_args]
        groups = [(unbuilt, list(map(_unscanned, unbuilt)))]
        for group, texts in groups:
            if not self.scanner.suspects(storable("\n".join(texts))):
                for draft in group:
                    draft.clean = True
            elif (half := len(group) // 2) > 1:
                groups += [(group[:half], texts[:half]), (group[half:], texts[half:])]

    def entry(self, draft: Draft, trails: Trails | None = None) -> Entry:
        """Call in the order in which the calls ended."""
        if draft.entry is None:
            draft.entry = self._build(draft)
            draft.args = draft.output = draft.previewer = None
            (trails or self.trails).of(draft.identity.conversation).follow(draft.entry.call)
            if draft.after is not None:
                draft.entry.call.after = draft.after
        return draft.entry

    def _held(self, draft: Draft, value: Any) -> Any:
        """The value itself, or a shallow copy, if that is safe to read later. Otherwise it is read now."""
        kind, size = type(value), 0
        if kind in _IMMUTABLE or (kind is str and len(value) <= _HELD_WHOLE):
            return value
        if kind is dict and len(value) <= 32 and _TEXT.issuperset(map(type, value)):
            for item in (copy := value.copy()).values():
                size += len(item) if type(item) is str else 0 if type(item) in _IMMUTABLE else _HELD_WHOLE
            if size < _HELD_WHOLE:
                return copy
        draft.previewer = previewer = self._previewer(draft)
        if draft.args is not None:  # the arguments' secrets, in case this echoes them
            draft.args = _seen(previewer, draft.args)
        return _seen(previewer, value, digest=draft.saved is None)

    def _previewer(self, draft: Draft) -> Previewer:
        previewer = draft.previewer or Previewer(self.scanner)
        if draft.clean:
            previewer.scanner = _FINDS_NOTHING
        if self._secrets:
            previewer.secrets.update(self._secrets.get(draft.identity, ()))
        return previewer

    def _build(self, draft: Draft) -> Entry:
        previewer, cached = self._previewer(draft), draft.saved is not None
        args = _seen(previewer, draft.args)
        output = _NOTHING if draft.output is None else _seen(previewer, draft.output, digest=not cached)
        caller, thread_id, run = draft.identity.caller, draft.identity.thread_id, draft.identity.run
        call = CallRecord(
            id=draft.id or new_id(),
            tool=draft.tool.name,
            origin=draft.tool.origin,
            status=draft.status,
            started_at=to_datetime(draft.started_at),
            args=args.preview,
            output=output.preview,
            cached=cached,
            duration=draft.duration,
            tokens=draft.tokens,
            score=draft.score,
            scored_by=None if draft.score is None else "feedback",
            caller=caller,
            thread_id=thread_id,
            run=run,
            agent=draft.agent,
            metadata=draft.metadata and _seen(previewer, draft.metadata, digest=False).preview,
            saved=draft.saved,
            original_args=draft.original_args and previewer.preview(draft.original_args),
            guided=draft.guided,
            schema=draft.definition.schema if draft.definition else None,
        )
        if draft.error and draft.status != "success":
            call.error = previewer.text(draft.error)
        if draft.tokens is None and not cached:
            size = args.size + (output.size or len(draft.error or ""))
            call.tokens, call.tokens_estimated = -(-size // CHARACTERS_PER_TOKEN), True
        if draft.shape_only:
            call.args, call.original_args = (shape_of(call.args), call.original_args and shape_of(call.original_args))
            call.output = None if draft.output is None else shape_of(call.output, 1)
        elif draft.request:
            request = self.logged_request(draft.request, previewer)
            call.request = None if self._withheld and (caller, text_digest(request)) in self._withheld else request
        if previewer.secrets and caller:
            self._secrets[draft.identity] = {text for text in previewer.secrets if len(text) >= SHORTEST_DISTINCTIVE}
        return Entry(call, draft.definition, args.digest, output.digest)


_NOTHING = _Seen(None, None, 0)
_FINDS_NOTHING = Scanner(())


def _unscanned(draft: Draft) -> str:
    texts: list[object] = []
    for held in (draft.args, draft.output, draft.metadata, draft.error, draft.request):
        if type(held) is dict:
            texts += (*held, *held.values())
        elif held is not None and type(held) is not _Seen:
            texts.append(held)
    return "\n".join([str(text) for text in texts if not (type(text) is int and text.bit_length() > 256)])


def _seen(previewer: Previewer, value: Any, *, digest: bool = True) -> _Seen:
    if type(value) is _Seen:
        return value
    preview = previewer.preview(value)
    return _Seen(preview, *measure(value, known_small=previewer.whole)) if digest else _Seen(preview, None, 0)
