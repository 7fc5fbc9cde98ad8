"""The parts behind one `ToolMemory`, and how they are connected."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from langchain_toolmemory.cache.flights import Flights
from langchain_toolmemory.cache.results import Results
from langchain_toolmemory.core.clock import MINUTE
from langchain_toolmemory.core.errors import ToolMemoryError
from langchain_toolmemory.core.identity import CallerOption, caller_named
from langchain_toolmemory.core.outcome import FailurePredicate
from langchain_toolmemory.core.records import ToolKey
from langchain_toolmemory.core.redaction import Scanner
from langchain_toolmemory.core.secret_formats import secret_patterns
from langchain_toolmemory.core.tool_names import ToolNames
from langchain_toolmemory.facts.api import Facts, Reranker
from langchain_toolmemory.facts.finder import Finder
from langchain_toolmemory.facts.keeper import Keeper
from langchain_toolmemory.facts.policy import Policy, Sensitive, Treatment
from langchain_toolmemory.facts.rows import Rows
from langchain_toolmemory.facts.traces import Traces
from langchain_toolmemory.learning.choice import Groups
from langchain_toolmemory.learning.editor import Guidelines
from langchain_toolmemory.learning.failures import UNKNOWN_TOOL
from langchain_toolmemory.learning.learner import Learner
from langchain_toolmemory.learning.reviewer import Reviewer
from langchain_toolmemory.learning.rules import Audience
from langchain_toolmemory.learning.shelf import Shelf
from langchain_toolmemory.learning.threads import Threads
from langchain_toolmemory.model import Model
from langchain_toolmemory.search.embedder import Embedder
from langchain_toolmemory.search.reranker import CrossEncoder
from langchain_toolmemory.store.background import Periodic, Workers
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.log import Entry, Log
from langchain_toolmemory.store.recorder import Recorder
from langchain_toolmemory.store.writer import Writer

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings
    from langchain_core.language_models import BaseChatModel

POLL_EVERY = 1.0
REVIEW_EVERY = 5.0


class Parts:
    def __init__(
        self,
        db: Database,
        *,
        caller: CallerOption = None,
        embeddings: "Embeddings | str | None" = None,
        reranker: Reranker | str | None = None,
        model: "BaseChatModel | str | None" = None,
        daily_tokens: int = 0,
        trusting: bool = False,
        quote_errors: Collection[str] = (),
        secrets: Iterable[str | re.Pattern[str]] = (),
        shape_only: Collection[str] = (),
        failed: Mapping[str, FailurePredicate] | None = None,
        fact_policy: Mapping[Sensitive, Treatment] | None = None,
        holdout: float = 0.0,
    ) -> None:
        self.db = db
        self.caller = caller if caller is None or callable(caller) else caller_named(caller)
        patterns = secret_patterns(secrets)
        scanner = Scanner(patterns)
        self.workers = Workers("toolmemory-learning", 2)
        self.model = None if model is None else Model(db, model, daily_tokens)
        self.embedder = None if embeddings is None else Embedder(db, embeddings)

        hidden, quoted = ToolNames("shape_only", shape_only), ToolNames("quote_errors", quote_errors)
        self.writer_names = ToolNames("invalidated_by")
        self.declared_names = [self.writer_names, hidden, quoted, ToolNames("failed", failed or ())]
        self.recorder = Recorder(scanner, hidden, failed or {})
        self.log = Log(db, judged=model is not None)
        self.writer = Writer(db, self.log, self.recorder, self._learn)
        self.results = Results(db, self.writer, self.recorder)
        self.flights = Flights()

        self.learner = Learner(db, self.log, trusting=trusting, quote_errors=quoted)
        self.shelf = Shelf(db, trusting=trusting, on_scrub=self.drop_copies)
        self.threads = Threads(db, self.log, self.writer, self.shelf, holdout)
        self.guidelines = Guidelines(db, self.writer, self.learner, self.shelf, scanner)
        self.reviewer = Reviewer(db, self.log, self.learner, self.model, scanner)
        self.groups = Groups(db, self.log, self.embedder, self.workers)

        policy = Policy(patterns, fact_policy or {})
        self.fact_rows = Rows(db, trusting=trusting)
        self.finder = Finder(db, self.fact_rows, self.embedder)
        self.facts = Facts(
            db,
            self.fact_rows,
            self.finder,
            Keeper(
                db,
                Traces(db, self.log, self._forget_elsewhere),
                self.recorder,
                self.fact_rows,
                self.finder,
                policy,
                self.embedder,
            ),
            policy,
            embedder=self.embedder,
            reranker=CrossEncoder(reranker) if isinstance(reranker, str) else reranker,
            model=self.model,
            around_forgetting=(self.writer.settle, self.poll),
        )

        self.chores = [
            Periodic("poll", POLL_EVERY, self.poll),
            Periodic("review", REVIEW_EVERY, self.reviewer.work_in_background),
            Periodic("check of names", 10 * MINUTE, self.check_names),
        ]

    def start(self) -> None:
        """Begins the periodic work. A memory that is only read never does."""
        for chore in self.chores:
            chore.start()

    def close(self) -> None:
        for chore in self.chores:
            chore.stop()
        with suppress(ToolMemoryError):
            self.check_names()
        self.results.drop(None)
        self.results.writers.clear()
        self.db.close()

    def poll(self) -> None:
        """Takes in what other workers have published or invalidated."""
        self.shelf.refresh()
        self.results.poll()

    def check_names(self) -> None:
        """Warns of each name in an option that fits no tool in this process or in the store."""
        if declared := [names for names in self.declared_names if names.patterns]:
            known = [key.name for key in self.db.quickly(self.learner.dossiers.revisions)]
            for names in declared:
                names.note(known)
                names.warn_of_unmatched()

    def audience(self, caller: str | None) -> Audience:
        known = caller is not None and self.db.opened
        return Audience(self.learner.trusting, self.learner.caller_hash(str(caller)) if known else None)

    def _learn(self, connection: Connection, entries: Sequence[Entry]) -> Callable[[], None]:
        new_edition = self.learner.learn(connection, entries)
        for entry in entries:
            if entry.revealed:
                self.results.delete_revealed(connection, str(entry.call.caller), entry.revealed)
        for names in self.declared_names:
            names.note(entry.call.tool for entry in entries if entry.call.error != UNKNOWN_TOOL)

        def committed() -> None:
            self.start()
            if new_edition:
                with suppress(ToolMemoryError):  # the next poll will do it
                    self.shelf.refresh()

        return committed

    def _forget_elsewhere(self, connection: Connection, caller: str, tools: set[ToolKey]) -> None:
        if tools:
            with self.learner.dossiers.editing(connection, tools) as dossiers:
                for dossier in dossiers.values():
                    self.learner.unlearn(connection, dossier, [caller])
                self.learner.dossiers.note_rewritten(connection)
        self.results.erase(connection, [caller])

    def drop_copies(self) -> None:
        self.recorder.drop_copies()
        self.finder.drop_copies()
        self.threads.drop_notes()
        self.groups.drop_copies()
        if self.embedder:
            self.embedder.drop_copies()
