"""`ToolMemory`, the front door. It connects the features, checks what it is given, and hands over to them."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, Self

import msgspec
from sqlalchemy import Connection

from langchain_toolmemory.admin.erase import Eraser, whose, workspace_sizes
from langchain_toolmemory.admin.export import export_dump
from langchain_toolmemory.admin.retention import Pruner, checked_retention
from langchain_toolmemory.cache.result_cache import ResultCache
from langchain_toolmemory.core.asyncs import async_version, on_event_loop
from langchain_toolmemory.core.call import FailureKind, Status, ToolKey
from langchain_toolmemory.core.caller import (
    Caller,
    CallerName,
    CallerOption,
    Identity,
    Naming,
    caller_named,
    identity_of,
    in_tenant,
    safe_name,
    tenant_named,
)
from langchain_toolmemory.core.clock import HOUR, MINUTE, Duration, Moment, seconds
from langchain_toolmemory.core.context import CallContext
from langchain_toolmemory.core.tool_names import ToolNames
from langchain_toolmemory.core.tool_spec import ToolSpec
from langchain_toolmemory.core.validation import checked_choice, checked_count, checked_fraction, name_of, names_in
from langchain_toolmemory.engine import Engine
from langchain_toolmemory.errors import InputError, StoreUnavailableError, ToolMemoryError
from langchain_toolmemory.facts.api import Facts, Reranker
from langchain_toolmemory.facts.index import FactIndex
from langchain_toolmemory.facts.policy import FactPolicy, Sensitive, Treatment
from langchain_toolmemory.facts.repository import FactRepository
from langchain_toolmemory.facts.scrubber import FactScrubber
from langchain_toolmemory.facts.tools import FactToolContext
from langchain_toolmemory.facts.writer import FactWriter
from langchain_toolmemory.guidelines.api import Guidelines
from langchain_toolmemory.guidelines.audience import STRANGER, Sharing, SharingOption, store_settings, stored_settings
from langchain_toolmemory.guidelines.checker import Checker
from langchain_toolmemory.guidelines.due import RECENT
from langchain_toolmemory.guidelines.learner import Learner
from langchain_toolmemory.guidelines.notes import NoteWriter
from langchain_toolmemory.guidelines.publisher import Publisher
from langchain_toolmemory.guidelines.scheduler import Scheduler
from langchain_toolmemory.guidelines.scores import Scores
from langchain_toolmemory.guidelines.snapshot import SnapshotCache
from langchain_toolmemory.guidelines.thread_pins import ThreadPins
from langchain_toolmemory.importers.converter import Converter
from langchain_toolmemory.importers.loader import Loader
from langchain_toolmemory.importers.pipeline import import_source
from langchain_toolmemory.insights.api import Insights
from langchain_toolmemory.llm import BudgetedModel
from langchain_toolmemory.recording.call_log import CallLog, LogEntry, public_record
from langchain_toolmemory.recording.failure_kinds import UNKNOWN_TOOL
from langchain_toolmemory.recording.metrics import Metrics
from langchain_toolmemory.recording.outcome import FailurePredicate
from langchain_toolmemory.recording.recorder import Recorder
from langchain_toolmemory.recording.writer import Writer
from langchain_toolmemory.redaction.scanner import Scanner, storable
from langchain_toolmemory.redaction.secret_formats import secret_patterns as patterns_for
from langchain_toolmemory.runtime.background import Schedule
from langchain_toolmemory.runtime.ids import new_id
from langchain_toolmemory.search.embedder import Embedder, VectorStore
from langchain_toolmemory.search.reranker import CrossEncoder
from langchain_toolmemory.selection.chooser import Chooser
from langchain_toolmemory.store.backends import backend_for
from langchain_toolmemory.store.backends.base import LOCK_TIMEOUT
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.types import (
    Advice,
    Alert,
    CallRecord,
    Erased,
    Finding,
    Guideline,
    Health,
    Impact,
    Imported,
    ToolChoice,
    ToolStats,
)

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings
    from langchain_core.language_models import BaseChatModel

FilePath = str | os.PathLike[str]


_POLL_EVERY = 1.0
_REVIEW_EVERY = 5.0


class ToolMemory:
    """The log of tool calls and all that is learned from it: one workspace in one database.

    Give it to `ToolMemoryMiddleware`, and use its methods to see and manage what it holds. A read sees all that this
    object recorded before it. Each method has an async form, such as `acalls`. Methods raise `InputError` for bad
    input and `StoreUnavailableError` in an outage; an agent's run never sees either. Where a method takes `origin`,
    pass it if several tools share the name. Durations are seconds or a `timedelta`.

    Args:
        url: A file path, a `postgresql://` URL or `":memory:"`. By default `$TOOLMEMORY_URL`, or else
            `.toolmemory/memory.db`.
        workspace: Agents in one workspace learn together. Workspaces never mix.
        caller: A function that names the user from a run's config, or a name for calls that have no user.
        tenant: A function that names the user's organisation from a run's config, or one name for all. Without it,
            each caller is a tenant of their own.
        embeddings: For search by meaning: an `Embeddings`, or the name of a sentence-transformers model.
        reranker: Reorders recalled facts: a cross-encoder's name, or a function of a query and texts.
        model: A chat model, or `"provider:name"`, that judges calls and writes summaries in the background.
        daily_tokens: The most that `model` may use in a day, over all workers.
        sharing: `"patterns"` tells other callers only forms and limits that several have proven. `"tenant"`
            shares all that is learned within each tenant, values too, and `"everything"` shares it with everyone.
        review: Nothing learned reaches a model until `guidelines.approve`.
        quote_errors: Tools whose own error messages may be quoted to models.
        secret_patterns: Regular expressions to mask, besides the built-in ones.
        shape_only: Tools, or globs, for which only the names and types of arguments are logged.
        failed: For each tool's name, a function that says whether a result is a failure.
        fact_policy: Whether a fact with a secret, a card number or a government id is blocked, redacted or allowed.
        holdout: The share of threads that get no guidance, for `impact` to compare with.
        retention: Calls older than this are pruned in the background.
        keep: So are all but this many of each tool's newest calls.
        archive: A file that pruned calls are appended to.
        metrics: Report calls, durations, hits, hints and the queue to OpenTelemetry. It needs the `otel` extra.
        create: With False, a missing database is an error.

    Raises:
        IncompatibleStoreError: A newer release wrote the database.
    """

    def __init__(
        self,
        url: FilePath | None = None,
        *,
        workspace: str = "default",
        caller: CallerOption = None,
        tenant: CallerOption = None,
        embeddings: "Embeddings | str | None" = None,
        reranker: Reranker | str | None = None,
        model: "BaseChatModel | str | None" = None,
        daily_tokens: int = 1_000_000,
        sharing: SharingOption = "patterns",
        review: bool = False,
        quote_errors: Iterable[str] = (),
        secret_patterns: Iterable[str | re.Pattern[str]] = (),
        shape_only: Iterable[str] = (),
        failed: Mapping[str, FailurePredicate] | None = None,
        fact_policy: Mapping[Sensitive, Treatment] | None = None,
        holdout: float = 0.0,
        retention: timedelta | float | None = None,
        keep: int | None = None,
        archive: FilePath | None = None,
        metrics: bool = False,
        create: bool = True,
    ) -> None:
        checked_choice(sharing, "sharing", SharingOption)
        if not isinstance(workspace, str) or not workspace.strip():
            raise InputError(f"workspace must be a name, not {workspace!r}.")
        hidden, quoted = (
            ToolNames("shape_only", names_in(shape_only)),
            ToolNames("quote_errors", names_in(quote_errors)),
        )
        self._sharing = shared = Sharing(sharing, review, quoted)
        self._settings_stored = False
        patterns = patterns_for([secret_patterns] if isinstance(secret_patterns, str | re.Pattern) else secret_patterns)
        scanner, policy = Scanner(patterns), FactPolicy(patterns, fact_policy or {})
        daily_tokens = checked_count(daily_tokens, "daily_tokens")

        self._db = db = Database(backend_for(url), safe_name(workspace), create=create)
        llm, vectors = None if model is None else BudgetedModel(db, model, daily_tokens), VectorStore(db)
        embedder = None if embeddings is None else Embedder(db, vectors, embeddings)
        self._recorder = recorder = Recorder(scanner, hidden, failed or {})
        self._log = log = CallLog(db, judged=llm is not None)
        meter = Metrics() if metrics else None
        self._writer = writer = Writer(db, log, recorder, meter)
        self._cache = cache = ResultCache(db, writer, recorder)
        self._learner = learner = Learner(db, log, Publisher(shared))
        self._snapshots = snapshots = SnapshotCache(db, shared)
        self._checker = Checker(db, log, recorder, learner, shared, snapshots)
        self._scheduler, self._chooser = Scheduler(db, log, learner, llm, scanner, shared), Chooser(db, log, embedder)
        self._insights, self._pruner = Insights(db, log, learner.repository), Pruner(db, log, learner, cache)
        self._eraser = eraser = Eraser(db, learner, cache, snapshots)
        pins = ThreadPins(db, log, writer, snapshots, checked_fraction(holdout, "holdout"))
        self._fact_rows = rows = FactRepository(db, shares_everything=shared.everything and not review)
        index = FactIndex(db, rows, embedder)

        self.guidelines = Guidelines(db, writer, learner, snapshots, shared, scanner)
        self.facts = Facts(
            db,
            rows,
            index,
            FactWriter(db, FactScrubber(db, log, eraser.forget_text), recorder, rows, index, policy, embedder),
            policy,
            embedder=embedder,
            reranker=CrossEncoder(reranker) if isinstance(reranker, str) else reranker,
            model=llm,
            tenant=None if callable(tenant) else tenant,
            around_forgetting=(writer.wait_until_written, eraser.catch_up),
        )
        eraser.features += [learner, cache, rows, index, vectors, pins, recorder, self._chooser]
        writer.observers += [self._learn, cache.delete_revealed]
        self._declared = [cache.writers, hidden, quoted, ToolNames("failed", failed or ())]

        self._background = background = Schedule()
        background.add("poll", _POLL_EVERY, eraser.catch_up)
        background.add("review", _REVIEW_EVERY, self._scheduler.work_in_background)
        background.add("check of names", 10 * MINUTE, self._check_names)
        if retention is not None or keep is not None:
            age, count = checked_retention(retention, keep)
            every = max(min(HOUR / 6, (HOUR if age is None else age) / 4), 1.0)
            background.add("rotation", every, partial(self._pruner.rotate, age, count, archive), first=1.0)

        self._engine = Engine(
            naming=Naming(
                caller if caller is None or callable(caller) else caller_named(caller),
                tenant if tenant is None or callable(tenant) else tenant_named(tenant),
            ),
            recorder=recorder,
            writer=writer,
            sharing=shared,
            snapshots=snapshots,
            pins=pins,
            notes=NoteWriter(db, pins, recorder, self._chooser, self.facts, rows, shared),
            chooser=self._chooser,
            scheduler=self._scheduler,
            background=background,
            cache=cache,
            fact_tools=partial(FactToolContext, self.facts, rows),
            has_model=llm is not None,
            address=repr(self),
            metrics=meter,
        )
        if not create:
            db.open()
            learner.relearn_outdated()
        elif not on_event_loop():
            with suppress(StoreUnavailableError):  # agents must start without it; records wait until it is back
                db.open(timeout=0.5)
                learner.relearn_outdated(seconds=1)
                snapshots.refresh()

    def record(
        self,
        tool: str,
        args: Any,
        *,
        output: Any = None,
        error: BaseException | str | None = None,
        status: Status | None = None,
        duration: Duration | None = None,
        tokens: int | None = None,
        score: float | None = None,
        request: str | None = None,
        caller: CallerName | None = None,
        thread_id: str | None = None,
        origin: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        tenant: CallerName | None = None,
        schema: Mapping[str, Any] | None = None,
    ) -> str:
        """Logs a call that was made outside LangChain. It returns at once; in bulk, it waits for room in the queue.

        Args:
            output: What the tool returned. A failure that it reports this way is recognised.
            error: What it raised, or its message.
            status: Overrules what `output` and `error` suggest.
            tokens: By default, estimated from the size of the call.
            score: How useful the result was, from 0 to 1.
            request: The user's words that led to the call.
            caller: The user's id.
            thread_id: The conversation. Within one, a failure is paired with the retry that worked.
            tenant: The id of the user's organisation.
            schema: The JSON Schema of the tool's parameters, by which more rules can be proven.

        Returns:
            The call's id.
        """
        if not (request is None or isinstance(request, str)) or not (metadata is None or isinstance(metadata, Mapping)):
            raise InputError("request must be text, and metadata a mapping.")
        if status is not None:
            checked_choice(status, "status", Status)
        context = CallContext(self._identity(caller, thread_id, tenant), request, metadata=metadata)
        pending = self._recorder.start(_named_tool(name_of(tool), origin, _schema_text(schema)), args, context)
        pending.id = new_id()
        pending.duration = None if duration is None else seconds(duration, "duration")
        pending.score = None if score is None else checked_fraction(score, "score")
        pending.tokens = None if tokens is None else checked_count(tokens, "tokens")
        self._writer.wait_for_room()
        self._recorder.finish(pending, output, error)
        pending.status = status or pending.status
        self._writer.submit(pending)
        for name in self._cache.writers.meant_for(pending.tool.name):
            self._cache.note_write(name)
        return pending.id

    def flush(self, timeout: Duration = 30.0) -> bool:
        """Waits until everything recorded so far is committed.

        Returns:
            False at the deadline, or if a record has been dropped since the last flush.
        """
        return self._writer.flush(seconds(timeout, "timeout"))

    def health(self) -> Health:
        """Returns how many of this process's records are written, waiting or dropped. It makes no query."""
        return self._writer.health()

    def calls(
        self,
        *,
        tool: str | None = None,
        origin: str | None = None,
        thread_id: str | None = None,
        caller: CallerName | None = None,
        tenant: CallerName | None = None,
        status: Status | None = None,
        failure_kind: FailureKind | None = None,
        search: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        limit: int = 20,
        before: str | None = None,
    ) -> list[CallRecord]:
        """Finds calls in the log.

        Args:
            caller: With no `tenant`, a caller of this name in any.
            search: Text in the tool's name, arguments, result, error or request.
            since: A date, a datetime, ISO text, or an age such as `timedelta(days=7)` or `"7d"`. So is `until`.
            before: A call's id. Pass the first one of a page to get the page before it.

        Returns:
            The newest `limit` matches, oldest first.
        """
        self._writer.wait_until_written()
        query = self._log.filtered(
            tool=tool,
            origin=origin,
            thread_id=thread_id,
            caller=caller,
            tenant=tenant,
            status=status,
            failure_kind=failure_kind,
            search=search,
            since=since,
            until=until,
        )
        with self._db.read() as connection:
            query = query if before is None else query.where(self._log.before(connection, before))
            return list(map(public_record, self._log.newest(connection, query, checked_count(limit, "limit"))))

    def stats(
        self,
        tool: str,
        *,
        last: int | None = None,
        origin: str | None = None,
        tenant: CallerName | None = None,
        caller: CallerName | None = None,
        since: Moment | None = None,
    ) -> ToolStats:
        """Returns a tool's figures over its lifetime, pruned calls included, or over its `last` executions.

        With `tenant`, `caller` or `since`, they cover the matching calls that are still in the log.
        """
        key = self._key(tool, origin)
        if tenant is None and caller is None and since is None:
            return self._insights.stats(key, last)
        query = self._log.filtered(tool=key.name, origin=key.origin, tenant=tenant, caller=caller, since=since)
        return self._insights.stats_of(key, query, last)

    def tools(self) -> list[ToolStats]:
        """Returns the lifetime figures of every tool that has been called, made-up names included."""
        self._writer.wait_until_written()
        return self._insights.all_stats()

    def feedback(self, call_id: str, score: float) -> None:
        """Says how useful a call's result was, from 0 to 1. It replaces any earlier score, the judge's too."""
        self._writer.wait_until_written()
        Scores(self._db, self._log, self._learner).feedback(call_id, checked_fraction(score, "score"))
        self._snapshots.refresh()

    def summarize(self, tools: Iterable[str] | None = None, *, recent: int = RECENT) -> list[Guideline]:
        """Publishes guidelines now. With a `model`, it first judges waiting calls and summarises the `recent` ones.

        Returns:
            The current guidelines of these tools, or of all, as a stranger is told them.
        """
        names = None if tools is None else names_in(tools)
        self._writer.wait_until_written()
        self._scheduler.summarize(names, None, checked_count(recent, "recent"))
        self._snapshots.refresh()
        current = sorted(self._snapshots.current.contents.guidelines.items())
        return [
            self._sharing.guideline_for(STRANGER, one) for key, one in current if names is None or key.name in names
        ]

    def guideline(
        self,
        tool: str,
        *,
        caller: CallerName | None = None,
        tenant: CallerName | None = None,
        origin: str | None = None,
    ) -> Guideline | None:
        """Returns what a new thread is told about a tool, with the evidence. None before anything is known of it.

        It is what this caller is told; with only a tenant, a newcomer to it; with neither, a stranger.
        """
        self._writer.wait_until_written()
        return self._checker.guideline(tool, origin, self._identity(caller, None, tenant).caller)

    def check(
        self,
        tool: str,
        args: Any,
        *,
        caller: CallerName | None = None,
        tenant: CallerName | None = None,
        thread_id: str | None = None,
        request: str | None = None,
        origin: str | None = None,
    ) -> list[Finding]:
        """Returns the reasons why this call will probably fail: rules that it breaks, and unproven suspicions.

        Args:
            thread_id: The conversation, for what depends on its earlier calls.
            request: The user's words, by which a value that came from nowhere is known.
        """
        self._writer.wait_until_written()
        return self._checker.check(tool, origin, args, self._identity(caller, thread_id, tenant), request)

    def repair(
        self,
        tool: str,
        args: Any,
        *,
        caller: CallerName | None = None,
        tenant: CallerName | None = None,
        origin: str | None = None,
    ) -> dict[str, Any] | None:
        """Returns the same call in the form that works, or None unless that is certain. `args` is not changed."""
        self._writer.wait_until_written()
        return self._checker.repair(tool, origin, args, self._identity(caller, None, tenant).caller)

    def choose(self, request: str, among: Sequence[str], *, origin: str | None = None) -> list[ToolChoice]:
        """Returns the tools `among`, best first, by how they have done on requests like this one."""
        keys = [self._key(name, origin) for name in names_in(among)]
        return self._chooser.group(keys).choose(self._recorder.logged_request(storable(request))) if keys else []

    def invalidate(
        self,
        tool: str | None = None,
        *,
        caller: CallerName | None = None,
        tenant: CallerName | None = None,
        args: Mapping[str, Any] | None = None,
    ) -> None:
        """Drops the cached results that match all that is given, in every worker. With nothing given, all of them."""
        self._writer.wait_until_written()
        name, owner = None if tool is None else name_of(tool), self._whose(caller, tenant)
        with self._db.write() as connection:
            # A name that no schema lists may be misspelt. It narrows nothing, since matching too much is only a miss.
            known = self._learner.repository.parameters(connection, name) if args else set()
            self._cache.invalidate(
                connection, name, owner, {key: value for key, value in (args or {}).items() if key in known}
            )
        self._cache.poll()

    def advise(self) -> list[Advice]:
        """Returns, for each tool, whether to cache it and what else to change. It changes nothing itself."""
        self._writer.wait_until_written()
        return self._insights.advise()

    def impact(self) -> Impact:
        """Compares guided threads with those that `holdout` left alone."""
        self._writer.wait_until_written()
        return self._insights.impact()

    def alerts(self) -> list[Alert]:
        """Returns the tools that have significantly worsened, or that fail in a new way."""
        self._writer.wait_until_written()
        return self._insights.alerts()

    def prune(
        self, *, older_than: Duration | None = None, keep: int | None = None, archive: FilePath | None = None
    ) -> int:
        """Deletes old calls. Lifetime figures and guidelines stay.

        Args:
            older_than: Delete calls past this age.
            keep: Delete all but this many of each tool's newest calls.
            archive: Append them to this dump first.

        Returns:
            How many were deleted.
        """
        self._writer.wait_until_written()
        return self._pruner.prune(*checked_retention(older_than, keep), archive)

    def erase(self, caller: CallerName | None = None, *, tenant: CallerName | None = None) -> Erased:
        """Deletes everything from or about one caller, or a whole tenant, with what was learned from them alone.

        Returns:
            The counts.

        Raises:
            InputError: Neither is given, or the caller is known only within tenants and none is given.
        """
        self._writer.wait_until_written()
        return self._eraser.erase(self._whose(caller, tenant) or caller_named(None))

    def reset(self, tool: str, *, origin: str | None = None) -> int:
        """Deletes one tool's calls, figures, guidelines and cached results. Returns the number of calls."""
        return self._eraser.reset_tool(self._key(tool, origin))

    def workspaces(self) -> dict[str, int]:
        """Returns every workspace in the database, with the number of calls in its log."""
        self._writer.wait_until_written()
        return workspace_sizes(self._db)

    def delete_workspace(self, name: str) -> int:
        """Deletes everything in a workspace. Returns the number of calls."""
        self._writer.wait_until_written()
        return self._eraser.delete_workspace(safe_name(name))

    def export(self, path: FilePath, *, caller: CallerName | None = None, tenant: CallerName | None = None) -> int:
        """Dumps the workspace, one tenant or one caller to JSON Lines. A name that ends in `.gz` is compressed.

        Returns:
            The number of calls and facts.

        Raises:
            InputError: The file exists and is not an earlier export.
        """
        self._writer.wait_until_written()
        return export_dump(self._db, self._log, self._learner.repository, path, self._whose(caller, tenant))

    def import_from(
        self,
        source: Any,
        *,
        caller: CallerName | None = None,
        tenant: CallerName | None = None,
        origin: str = "",
        on_progress: Callable[[float], None] = lambda _: None,
    ) -> Imported:
        """Loads earlier calls and learns from them. What is there already is left alone.

        Args:
            source: A file, a folder or a list of them; a list of messages or of runs; or a checkpointer. Files may be
                dumps, LangSmith, Langfuse or OpenTelemetry traces, providers' messages, or coding agents' logs.
            caller: Whose calls these are, where the source does not say.
            tenant: The tenant that its callers belong to, where the source does not say.
            origin: The MCP server or label that these tools have in your agents.
            on_progress: Is given the share that is done, from 0 to 1.

        Raises:
            InputError: The source is malformed or holds no call. Nothing was imported.
        """
        self._writer.wait_until_written()
        tenant = self._tenant(tenant)
        converter = Converter(self._db, self._recorder, caller, tenant, safe_name(origin))
        done = import_source(
            source, converter, Loader(self._db, self._log, self._learner, self._fact_rows, tenant), on_progress
        )
        self._snapshots.refresh()
        return done

    def close(self) -> None:
        """Gives pending records a few seconds to land, then stops background work and closes connections."""
        self.flush(LOCK_TIMEOUT)
        self._background.stop()
        with suppress(ToolMemoryError):
            self._check_names()
        self._cache.drop(None)
        self._cache.writers.patterns = frozenset()
        self._db.close()

    arecord = async_version(record)
    aflush = async_version(flush)
    ahealth = async_version(health)
    acalls = async_version(calls)
    astats = async_version(stats)
    atools = async_version(tools)
    afeedback = async_version(feedback)
    asummarize = async_version(summarize)
    aguideline = async_version(guideline)
    acheck = async_version(check)
    arepair = async_version(repair)
    achoose = async_version(choose)
    ainvalidate = async_version(invalidate)
    aadvise = async_version(advise)
    aimpact = async_version(impact)
    aalerts = async_version(alerts)
    aprune = async_version(prune)
    aerase = async_version(erase)
    areset = async_version(reset)
    aworkspaces = async_version(workspaces)
    adelete_workspace = async_version(delete_workspace)
    aexport = async_version(export)
    aimport_from = async_version(import_from)
    aclose = async_version(close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __deepcopy__(self, _: object) -> Self:
        return self  # frameworks copy tools and configs; the copies must share one store

    def __repr__(self) -> str:
        return f"ToolMemory({str(self._db.backend)!r}, workspace={self._db.workspace!r})"

    def _identity(self, caller: CallerName | None, thread_id: str | None, tenant: CallerName | None) -> Identity:
        default = self._engine.naming.caller
        identity = identity_of(default if caller is None and not callable(default) else caller, thread_id)
        return in_tenant(identity, self._tenant(tenant))

    def _tenant(self, tenant: CallerName | None) -> CallerName | None:
        default = self._engine.naming.tenant
        return default if tenant is None and not callable(default) else tenant

    def _whose(self, caller: CallerName | None, tenant: CallerName | None) -> Caller | None:
        return None if caller is None and tenant is None else whose(self._db, caller, self._tenant(tenant))

    def _key(self, tool: str, origin: str | None) -> ToolKey:
        self._writer.wait_until_written()
        with self._db.read() as connection:
            return self._learner.repository.resolve(connection, tool, origin)

    def _learn(self, connection: Connection, entries: Sequence[LogEntry]) -> Callable[[], None]:
        changed = self._learner.learn(connection, entries)
        if not self._settings_stored:
            store_settings(self._db, connection, self._sharing)
        for names in self._declared:
            names.note(entry.call.tool for entry in entries if entry.call.error != UNKNOWN_TOOL)

        def committed() -> None:
            self._settings_stored = True
            self._background.start()
            self._chooser.note([entry.call for entry in entries])
            if changed:
                with suppress(ToolMemoryError):  # the next poll will do it
                    self._snapshots.refresh()

        return committed

    def _follow_stored_review(self) -> None:
        """For a guest in a store: where its agents wait for review, this does too, and leaves their settings alone."""

        def follow() -> None:
            if not self._sharing.review and stored_settings(self._db)[1]:
                self._sharing.review = True
                self._snapshots.reload()

        self._settings_stored = not self._sharing.review
        self._background.add("poll of settings", _POLL_EVERY, follow)
        self._background.start()
        with suppress(StoreUnavailableError):
            follow()

    def _check_names(self) -> None:
        """Warns of each name in an option that fits no tool in this process or in the store."""
        if declared := [names for names in self._declared if names.patterns]:
            known = [key.name for key in self._db.with_deadline(self._learner.repository.revisions)]
            for names in declared:
                names.note(known)
                names.warn_of_unmatched()


def engine_of(memory: ToolMemory) -> Engine:
    """For adapters."""
    return memory._engine


@lru_cache(maxsize=4096)
def _named_tool(name: str, origin: str | None, schema: bytes | None) -> ToolSpec:
    key = ToolKey(safe_name(name), safe_name(origin) if origin else "")
    return ToolSpec(key, load_schema=partial(msgspec.json.decode, schema) if schema else None)


def _schema_text(schema: Mapping[str, Any] | None) -> bytes | None:
    if not isinstance(schema, dict | None):
        raise InputError(f"schema must be a JSON Schema as a dict, not {type(schema).__name__}.")
    return None if schema is None else msgspec.json.encode(schema, enc_hook=str)
