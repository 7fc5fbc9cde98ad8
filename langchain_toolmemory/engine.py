"""All that happens on an agent's path, for any framework. An adapter only translates to and from these methods.

Before a model call: `thread`, `describe`, `notes`. Round a tool call: `before_call`, `start`, `finish`, `hints`.
They read this process's snapshot of what was learned, and wait for the database only briefly, where they say so.
"""

import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from langchain_toolmemory.cache.result_cache import ResultCache
from langchain_toolmemory.core.call import FAILURES, ToolKey
from langchain_toolmemory.core.caller import Naming, safe_name
from langchain_toolmemory.core.context import CallContext
from langchain_toolmemory.core.tool_spec import ToolSchema, ToolSpec
from langchain_toolmemory.facts.tools import FactToolContext
from langchain_toolmemory.guidelines.audience import Audience, Sharing
from langchain_toolmemory.guidelines.checks import broken_lines, repaired, rules_for
from langchain_toolmemory.guidelines.description import Description, described
from langchain_toolmemory.guidelines.due import Due
from langchain_toolmemory.guidelines.edition import View
from langchain_toolmemory.guidelines.hints import HINT, hints_for, nearest_tool
from langchain_toolmemory.guidelines.lines import Line
from langchain_toolmemory.guidelines.name_hints import name_hints
from langchain_toolmemory.guidelines.notes import NoteRequest, NoteWriter
from langchain_toolmemory.guidelines.scheduler import Scheduler
from langchain_toolmemory.guidelines.snapshot import SnapshotCache
from langchain_toolmemory.guidelines.table_names import told_about
from langchain_toolmemory.guidelines.thread_pins import PinnedThread, ThreadPins
from langchain_toolmemory.recording.failure_kinds import UNKNOWN_TOOL
from langchain_toolmemory.recording.metrics import Metrics
from langchain_toolmemory.recording.recorder import PendingCall, Recorder
from langchain_toolmemory.recording.writer import Writer
from langchain_toolmemory.rules.view import view_of
from langchain_toolmemory.runtime.background import Schedule
from langchain_toolmemory.selection.chooser import Chooser
from langchain_toolmemory.selection.ranker import Listing
from langchain_toolmemory.store.backends.base import LOCK_TIMEOUT


class Engine:
    def __init__(
        self,
        *,
        naming: Naming,
        recorder: Recorder,
        writer: Writer,
        sharing: Sharing,
        snapshots: SnapshotCache,
        pins: ThreadPins,
        notes: NoteWriter,
        chooser: Chooser,
        scheduler: Scheduler,
        background: Schedule,
        cache: ResultCache,
        fact_tools: Callable[[CallContext], FactToolContext],
        has_model: bool,
        address: str,
        metrics: Metrics | None,
    ) -> None:
        self._metrics = metrics
        self._recorder, self._writer, self._sharing, self._snapshots = recorder, writer, sharing, snapshots
        self._pins, self._notes, self._chooser, self._scheduler = pins, notes, chooser, scheduler
        self.naming, self.cache, self.fact_tools, self.has_model = naming, cache, fact_tools, has_model
        self.address = address
        """Equal for engines on one workspace of one database."""
        self.start_background_work = background.start

    def guided(self, context: CallContext) -> bool:
        """False in a thread that `holdout` leaves alone."""
        return self._pins.guided(context.identity) is not False

    def thread(self, context: CallContext, *, renew: bool, wait: bool, new: bool = False) -> PinnedThread | None:
        """What this thread has been shown. Without `wait`, None if finding that takes a query.

        A thread that is certainly `new` has been shown nothing, by any worker.
        """
        self.start_background_work()
        identity = context.identity
        return self._pins.find(identity, renew=renew) if wait else self._pins.known(identity, renew=renew, new=new)

    def describe(self, tool: ToolSpec, guidelines: View, limit: int) -> Description | None:
        """The tool as the model should see it, given its thread's guidelines. None if it is unchanged."""
        return described(tool, told, limit) if (told := told_about(tool, guidelines)) else None

    def note_described(self, characters: int) -> None:
        """Says how much the descriptions of one model call have grown."""
        if self._metrics and characters:
            self._metrics.added("description", characters)

    def notes(self, wanted: NoteRequest, thread: PinnedThread) -> dict[int, str]:
        """What to append to which messages. It waits briefly, unless `wanted.ready(thread)`."""
        notes = self._notes.notes(wanted, thread)
        if self._metrics and notes:
            self._metrics.added("note", sum(map(len, notes.values())))
        return notes

    def thread_note(self, context: CallContext, thread: PinnedThread, name: str, *, reload: bool) -> str:
        """An adapter's own state, shared by the workers that serve the thread."""
        if reload or name not in thread.notes:
            self._pins.load_notes(context.identity, thread)
        return thread.notes.get(name, "")

    def set_thread_note(self, context: CallContext, thread: PinnedThread, name: str, text: str) -> None:
        self._pins.add_note(context.identity, thread, name, text)

    def note_request(self, context: CallContext) -> None:
        """For the calls that follow: a wrapped tool sees no messages, and a summary may replace the request."""
        if context.identity.caller and context.request:
            self._recorder.requests[context.identity] = context.request, time.time()

    def request_of(self, context: CallContext) -> tuple[str | None, float | None]:
        """With the time when it was noted, if it comes from an earlier model call."""
        return (
            (context.request, None) if context.request else self._recorder.requests.get(context.identity, (None, None))
        )

    def before_call(self, tool: ToolSpec, args: Any, context: CallContext) -> tuple[dict[str, Any], list[str]] | None:
        """The repaired arguments and the rules that they now follow, if a repair is certain."""
        audience = Audience.of(context.identity.caller)
        rules = self._rules(tool.key, tool.definition, audience)
        repair = repaired(args, rules, tool.definition, audience) if rules and self.guided(context) else None
        if self._metrics and repair:
            self._metrics.count("repairs", tool.key.name)
        return repair

    def start(self, tool: ToolSpec | str, args: object, context: CallContext) -> PendingCall:
        """A bare name is masked like any text, since a model may have made it up."""
        spec = ToolSpec(ToolKey(safe_name(self._recorder.logged_request(tool)))) if isinstance(tool, str) else tool
        context.request, asked_at = self.request_of(context)
        pending = self._recorder.start(spec, args, context)
        pending.asked_at, pending.guided = asked_at, self._pins.guided(context.identity)
        return pending

    def finish(self, pending: PendingCall, output: object = None, error: BaseException | str | None = None) -> None:
        """Decides how the call ended, and queues its record."""
        self._writer.submit(self._recorder.finish(pending, output, error))

    def hints(self, pending: PendingCall, args: Any, context: CallContext, real_tools: Mapping[str, ToolSpec]) -> str:
        """What to add to the result of a finished call. Empty unless it failed and something is known."""
        if pending.status not in FAILURES or pending.guided is False or not pending.certain:
            return ""
        told = nearest_tool(pending.tool.name, list(real_tools)) if pending.error == UNKNOWN_TOOL else []
        if rules := self._rules(pending.tool, pending.definition, Audience.of(pending.identity.caller)):
            logged = self._recorder.logged_args(pending.tool.name, args)
            rules = broken_lines(rules, view_of(logged, pending.definition, pending.mentions, pending.after))
        thread, steps = self._pins.known(pending.identity, renew=False), context.steps or ()
        names = name_hints(
            pending.tool, args, pending.error or "", thread.guidelines if thread else {}, steps, real_tools
        )
        told += hints_for(pending, args, rules, names, steps)
        hint = HINT + " ".join(told) if told else ""
        if self._metrics and hint:
            self._metrics.count("hints", None if pending.failure_kind == "unknown_tool" else pending.tool.name)
            self._metrics.added("hint", len(hint))
        return hint

    def rank(self, query: str, tools: Iterable[ToolSpec], k: int, *, wait: bool) -> list[tuple[int, float]]:
        """The positions of the best tools, with their scores. Without `wait`, history may be a moment behind."""
        if wait:
            self.try_flush(LOCK_TIMEOUT)
        ranker = self._chooser.ranker(tuple(Listing(tool.key, tool.description) for tool in tools))
        return ranker.rank(self._recorder.logged_request(query), k, wait=wait)

    def try_flush(self, timeout: float) -> bool:
        return self._writer.try_flush(timeout)

    def summarize_due(self, due: Due, recent: int) -> None:
        """Slow, and it raises: an adapter runs it off the agent's thread."""
        self._scheduler.summarize(None, due, recent)
        self._snapshots.refresh()

    def _rules(self, tool: ToolKey, definition: ToolSchema | None, audience: Audience) -> list[Line]:
        return rules_for(self._sharing, audience, self._snapshots.current.contents.guidelines.get(tool), definition)
