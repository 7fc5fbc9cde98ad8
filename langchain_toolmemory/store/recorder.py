"""Builds the record of a call. Every interface goes through here, so all are masked alike."""

import time
from collections.abc import Collection, Mapping
from typing import Any

from cachebox import LRUCache

from langchain_toolmemory.core.clock import to_datetime
from langchain_toolmemory.core.definition import Definition
from langchain_toolmemory.core.hashing import measure, text_digest
from langchain_toolmemory.core.identity import Identity
from langchain_toolmemory.core.outcome import FailurePredicate, Outcome, outcome_of
from langchain_toolmemory.core.preview import Previewer, shape_of
from langchain_toolmemory.core.records import CallRecord, Status, ToolKey, new_id
from langchain_toolmemory.core.redaction import Scanner
from langchain_toolmemory.core.trail import MAX_CONVERSATIONS, Trails
from langchain_toolmemory.store.log import Entry

MAX_REQUEST = 500
REQUEST_READ = 2 * MAX_REQUEST
CHARACTERS_PER_TOKEN = 4


class Draft:
    """A call that has started. Its arguments are already copied, since the tool may change them."""

    __slots__ = ("args_size", "call", "entry", "previewer", "shape_only")

    def __init__(self, entry: Entry, previewer: Previewer, args_size: int, shape_only: bool) -> None:
        self.entry, self.call, self.previewer = entry, entry.call, previewer
        self.args_size, self.shape_only = args_size, shape_only

    def preview(self, value: object) -> Any:
        preview = self.previewer.preview(value)
        return shape_of(preview) if self.shape_only else preview


class Recorder:
    def __init__(
        self, scanner: Scanner, shape_only: Collection[str], failed: Mapping[str, FailurePredicate]
    ) -> None:
        self.scanner = scanner
        self.trails = Trails()
        self.requests: LRUCache[Identity, str] = LRUCache(MAX_CONVERSATIONS)
        """What each conversation's user last asked, for the calls that follow."""
        self._shape_only, self._failed = shape_only, failed
        self._withheld: LRUCache[tuple[str | None, bytes], bool] = LRUCache(1000)

    def outcome(self, tool: str, output: object, error: BaseException | str | None = None) -> Outcome:
        return outcome_of(output, error, self._failed.get(tool))

    def logged_request(self, request: str, previewer: Previewer | None = None) -> str:
        return (previewer or Previewer(self.scanner)).text(request[:REQUEST_READ], MAX_REQUEST, sized=False)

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
        started_at: float | None = None,
    ) -> Draft:
        shape_only = shape_only or tool.name in self._shape_only
        previewer = Previewer(self.scanner)
        preview = previewer.preview(args)
        digest, size = measure(args, known_small=previewer.whole)
        if previewer.secrets:  # an earlier argument may echo a later one's secret
            preview = previewer.preview(args)
        call = CallRecord(
            id=new_id(),
            tool=tool.name,
            origin=tool.origin,
            status="success",
            started_at=to_datetime(time.time() if started_at is None else started_at),
            args=shape_of(preview) if shape_only else preview,
            caller=identity.caller,
            thread_id=identity.thread_id,
            run=identity.run,
            request=self.logged_request(request, previewer) if request and not shape_only else None,
            metadata=previewer.preview(metadata) if metadata else None,
            schema=definition.schema if definition else None,
        )
        return Draft(Entry(call, definition, digest), previewer, size, shape_only)

    def finish(
        self,
        draft: Draft,
        output: object = None,
        error: BaseException | str | None = None,
        *,
        status: Status | None = None,
        tokens: int | None = None,
        trails: Trails | None = None,
    ) -> Entry:
        call, previewer = draft.call, draft.previewer
        outcome = (
            Outcome("success", _content(output)) if call.cached else self.outcome(call.tool, output, error)
        )
        call.status = status or outcome.status
        size = len(outcome.error or "")
        if outcome.content is not None:
            preview = previewer.preview(outcome.content)
            call.output = shape_of(preview, 1) if draft.shape_only else preview
            if not call.cached:
                draft.entry.result_digest, size = measure(outcome.content, known_small=previewer.whole)
        if outcome.error and call.status != "success":
            if draft.shape_only:
                call.error = type(error).__name__ if isinstance(error, BaseException) else "<string>"
            else:
                call.error = previewer.text(outcome.error)
        if tokens is not None:
            call.tokens = tokens
        elif not call.cached:
            call.tokens, call.tokens_estimated = -(-(draft.args_size + size) // CHARACTERS_PER_TOKEN), True
        if call.request and self._withheld and (call.caller, text_digest(call.request)) in self._withheld:
            call.request = None
        (trails or self.trails).of(call.conversation).follow(call)
        return draft.entry


def _content(output: object) -> object:
    return output if isinstance(output, str) else outcome_of(output).content
