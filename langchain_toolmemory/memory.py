"""`ToolMemory`, the front door. It checks what it is given and hands over to the parts."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, Self

from langchain_toolmemory.core.clock import HOUR, Duration, Moment, seconds
from langchain_toolmemory.core.errors import InputError, StoreUnavailableError
from langchain_toolmemory.core.identity import CallerName, CallerOption, caller_named, label
from langchain_toolmemory.core.outcome import FailurePredicate
from langchain_toolmemory.core.records import CallRecord, Status, checked_count, checked_fraction, names_in
from langchain_toolmemory.core.twins import on_event_loop, twin
from langchain_toolmemory.data import advice, dump, erasure, explicit, importing
from langchain_toolmemory.data import retention as rotation
from langchain_toolmemory.facts.api import Reranker
from langchain_toolmemory.facts.policy import Sensitive, Treatment
from langchain_toolmemory.learning.alerts import Alert
from langchain_toolmemory.learning.checks import Finding
from langchain_toolmemory.learning.choice import ToolChoice
from langchain_toolmemory.learning.due import RECENT
from langchain_toolmemory.learning.guideline import Guideline
from langchain_toolmemory.learning.impact import Impact, impact_of
from langchain_toolmemory.learning.totals import ToolStats
from langchain_toolmemory.parts import Parts
from langchain_toolmemory.store.backends import PATIENCE, backend_for
from langchain_toolmemory.store.background import Periodic
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.writer import Health

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings
    from langchain_core.language_models import BaseChatModel

FilePath = str | os.PathLike[str]


class ToolMemory:
    """One workspace in one database. Every option is described in docs/api.md.

    A read sees all that this object recorded before it. Each method that touches the store has an `a` twin.
    """

    def __init__(
        self,
        url: FilePath | None = None,
        *,
        workspace: str = "default",
        caller: CallerOption = None,
        embeddings: "Embeddings | str | None" = None,
        reranker: Reranker | str | None = None,
        model: "BaseChatModel | str | None" = None,
        daily_tokens: int = 1_000_000,
        sharing: Literal["patterns", "everything"] = "patterns",
        quote_errors: Iterable[str] = (),
        secret_patterns: Iterable[str | re.Pattern[str]] = (),
        shape_only: Iterable[str] = (),
        failed: Mapping[str, FailurePredicate] | None = None,
        fact_policy: Mapping[Sensitive, Treatment] | None = None,
        holdout: float = 0.0,
        retention: timedelta | float | None = None,
        keep: int | None = None,
        archive: FilePath | None = None,
        create: bool = True,
    ) -> None:
        if sharing not in ("patterns", "everything"):
            raise InputError(f'sharing must be "patterns" or "everything", not {sharing!r}.')
        if not isinstance(workspace, str) or not workspace.strip():
            raise InputError(f"workspace must be a name, not {workspace!r}.")
        self.parts = parts = Parts(
            Database(backend_for(url), label(workspace), create=create),
            caller=caller,
            embeddings=embeddings,
            reranker=reranker,
            model=model,
            daily_tokens=checked_count(daily_tokens, "daily_tokens"),
            trusting=sharing == "everything",
            quote_errors=names_in(quote_errors),
            secrets=[secret_patterns] if isinstance(secret_patterns, str | re.Pattern) else secret_patterns,
            shape_only=names_in(shape_only),
            failed=failed,
            fact_policy=fact_policy,
            holdout=checked_fraction(holdout, "holdout"),
        )
        self.facts, self.guidelines = parts.facts, parts.guidelines
        if retention is not None or keep is not None:
            age, count = rotation.checked(retention, keep)
            every = max(min(HOUR / 6, (HOUR if age is None else age) / 4), 1.0)
            parts.chores.append(
                Periodic("rotation", every, lambda: rotation.rotate(parts, age, count, archive), first=1.0)
            )
        if not create:
            parts.db.open()
        elif not on_event_loop():
            with suppress(StoreUnavailableError):  # agents must start without it; records wait until it is back
                parts.db.open(patience=0.5)
                parts.shelf.refresh()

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
    ) -> str:
        """Logs a call made outside LangChain, and returns its id. In bulk, it waits for room."""
        draft = explicit.draft(self.parts, tool, origin, args, caller, thread_id, request, metadata)
        return explicit.record(self.parts, draft, output, error, status, duration, tokens, score)

    def flush(self, timeout: Duration = 30.0) -> bool:
        """True once everything recorded so far is committed; False at the deadline, or if any was dropped."""
        return self.parts.writer.flush(seconds(timeout, "timeout"))

    def health(self) -> Health:
        return self.parts.writer.health()

    def calls(
        self,
        *,
        tool: str | None = None,
        origin: str | None = None,
        thread_id: str | None = None,
        caller: CallerName | None = None,
        status: Status | None = None,
        search: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        limit: int = 20,
        before: str | None = None,
    ) -> list[CallRecord]:
        """The newest matches, oldest first. For the page before, pass the first one's id as `before`."""
        log = self._settled().log
        query = log.filtered(
            tool=tool,
            origin=origin,
            thread_id=thread_id,
            caller=caller,
            status=status,
            search=search,
            since=since,
            until=until,
        )
        with self.parts.db.read() as connection:
            query = query if before is None else query.where(log.before(connection, before))
            return log.newest(connection, query, checked_count(limit, "limit"))

    def stats(self, tool: str, *, last: int | None = None, origin: str | None = None) -> ToolStats:
        """Over the tool's lifetime, or its `last` executions."""
        return explicit.stats(self._settled(), tool, origin, last)

    def tools(self) -> list[ToolStats]:
        """Lifetime statistics of every tool, invented names included."""
        return explicit.all_stats(self._settled())

    def feedback(self, call_id: str, score: float) -> None:
        """Scores a call from 0 to 1. It replaces any earlier score, the judge's too."""
        explicit.feedback(self._settled(), call_id, checked_fraction(score, "score"))

    def summarize(self, tools: Iterable[str] | None = None, *, recent: int = RECENT) -> list[Guideline]:
        """Publishes guidelines now. With a model, first judges waiting calls and summarises the `recent` ones."""
        return explicit.summarize(self._settled(), None if tools is None else names_in(tools), recent)

    def guideline(self, tool: str, *, origin: str | None = None) -> Guideline | None:
        guideline = explicit.dossier(self._settled(), tool, origin).guideline
        return guideline and self.parts.shelf.as_shown(guideline)

    def check(
        self,
        tool: str,
        args: Any,
        *,
        caller: CallerName | None = None,
        thread_id: str | None = None,
        origin: str | None = None,
    ) -> list[Finding]:
        """Why this call will probably fail. With `thread_id`, also whether another tool must come first."""
        return explicit.check(self._settled(), tool, origin, args, caller, thread_id)

    def repair(
        self, tool: str, args: Any, *, caller: CallerName | None = None, origin: str | None = None
    ) -> dict[str, Any] | None:
        """The same call in the form that works, if that is certain."""
        return explicit.repair(self._settled(), tool, origin, args, caller)

    def choose(self, request: str, among: Sequence[str], *, origin: str | None = None) -> list[ToolChoice]:
        """The tools by expected score on requests like this one, best first."""
        return explicit.choose(self._settled(), request, names_in(among), origin)

    def invalidate(
        self, tool: str | None = None, *, caller: CallerName | None = None, args: Mapping[str, Any] | None = None
    ) -> None:
        """Drops the cached results that match all that is given, in every worker."""
        explicit.invalidate(self._settled(), tool, None if caller is None else caller_named(caller), args or {})

    def advise(self) -> list[advice.Advice]:
        """For each tool: whether to cache it, and what else to change. It changes nothing itself."""
        return advice.advise(self._settled())

    def impact(self) -> Impact:
        """Guided threads against those that `holdout=` left alone."""
        return impact_of(self._settled().log.latest(advice.CALLS_READ))

    def alerts(self) -> list[Alert]:
        """Tools that have significantly worsened, or that fail in a new way."""
        return explicit.alerts(self._settled())

    def prune(
        self, *, older_than: Duration | None = None, keep: int | None = None, archive: FilePath | None = None
    ) -> int:
        """Deletes calls past an age, or beyond the newest `keep` of each tool. Returns how many."""
        return rotation.prune(self._settled(), *rotation.checked(older_than, keep), archive)

    def erase(self, caller: CallerName) -> erasure.Erased:
        """Deletes everything from or about one caller."""
        name = caller_named(caller)
        return erasure.erase(self._settled(), name)

    def reset(self, tool: str, *, origin: str | None = None) -> int:
        """Deletes one tool's calls, statistics, guidelines and cached results. Returns the number of calls."""
        return erasure.reset_tool(self._settled(), tool, origin)

    def workspaces(self) -> dict[str, int]:
        """Every workspace in the database, with the number of calls in its log."""
        return erasure.workspaces(self._settled().db)

    def delete_workspace(self, name: str) -> int:
        """Deletes everything in a workspace. Returns the number of calls."""
        return erasure.delete_workspace(self._settled(), label(name))

    def export(self, path: FilePath, *, caller: CallerName | None = None) -> int:
        """Dumps the workspace, or one caller, to JSON Lines. Returns the number of calls and facts."""
        return dump.export(self._settled(), path, None if caller is None else caller_named(caller))

    def import_from(
        self,
        source: Any,
        *,
        caller: CallerName | None = None,
        origin: str = "",
        on_progress: Callable[[float], None] = lambda _: None,
    ) -> importing.Imported:
        """Loads a dump, a file of conversations or ReMe records, a list of messages, or a checkpointer."""
        return importing.import_from(
            self._settled(), source, caller=caller, origin=label(origin), on_progress=on_progress
        )

    def close(self) -> None:
        """Gives pending records a few seconds to land, then stops background work and closes connections."""
        self.flush(PATIENCE)
        self.parts.close()

    arecord, aflush, acalls, astats, atools = twin(record), twin(flush), twin(calls), twin(stats), twin(tools)
    afeedback, asummarize, aguideline = twin(feedback), twin(summarize), twin(guideline)
    acheck, arepair, achoose, ainvalidate = twin(check), twin(repair), twin(choose), twin(invalidate)
    aadvise, aimpact, aalerts, ahealth = twin(advise), twin(impact), twin(alerts), twin(health)
    aprune, aerase, areset, aclose = twin(prune), twin(erase), twin(reset), twin(close)
    aworkspaces, adelete_workspace = twin(workspaces), twin(delete_workspace)
    aexport, aimport_from = twin(export), twin(import_from)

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
        return f"ToolMemory({str(self.parts.db.backend)!r}, workspace={self.parts.db.workspace!r})"

    def _settled(self) -> Parts:
        self.parts.writer.settle()
        return self.parts
