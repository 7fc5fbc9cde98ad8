"""`memory.facts`. Every method takes the caller from the host, and reaches no other caller's facts."""

from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import or_, select

from langchain_toolmemory.core.asyncs import async_version
from langchain_toolmemory.core.call import CHARACTERS_PER_TOKEN
from langchain_toolmemory.core.caller import Caller, CallerName, caller_in, is_alone, tenant_of
from langchain_toolmemory.core.messages import transcript
from langchain_toolmemory.core.validation import checked_count, checked_fraction
from langchain_toolmemory.errors import InputError, logger
from langchain_toolmemory.facts.fact import (
    GENERAL,
    MAX_CONTENT,
    MAX_LABEL,
    USER,
    checked_tags,
    checked_text,
    expiry,
    new_fact_id,
)
from langchain_toolmemory.facts.index import FactIndex, Filter
from langchain_toolmemory.facts.policy import FactPolicy
from langchain_toolmemory.facts.repository import FactRepository, stored_in
from langchain_toolmemory.facts.writer import FactWriter
from langchain_toolmemory.llm import BudgetedModel
from langchain_toolmemory.redaction.scanner import masked, storable
from langchain_toolmemory.search.embedder import Embedder, query_for
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.schema import facts
from langchain_toolmemory.types import EditResult, Fact, RememberResult, SearchResult

MAX_CONVERSATION = 1_000_000

_RERANKED = 50

Names = str | Collection[str]
Reranker = Callable[[str, list[str]], Sequence[float]]


class Facts:
    """`memory.facts`: what is remembered about each user.

    Every method takes `caller`, the id of the user concerned, with their `tenant` if they have one, and reaches no
    other caller's facts. With a tenant alone it reaches the tenant's facts, which all its callers read and none can
    change. A fact with no `project` holds in all of them. `owner` is `"user"`, or the name of an agent for its own
    notes. Each method has an async form, such as `aremember`, and raises `InputError` for bad input or
    `StoreUnavailableError` in an outage.
    """

    def __init__(
        self,
        db: Database,
        rows: FactRepository,
        index: FactIndex,
        writer: FactWriter,
        policy: FactPolicy,
        *,
        embedder: Embedder | None,
        reranker: Reranker | None,
        model: BudgetedModel | None,
        tenant: CallerName | None,
        around_forgetting: tuple[Callable[[], None], Callable[[], None]],
    ) -> None:
        self._tenant = tenant
        self._db, self._rows, self._index, self._writer, self._policy = db, rows, index, writer, policy
        self._embedder, self._reranker, self._model = embedder, reranker, model
        self._before_forgetting, self._after_forgetting = around_forgetting

    def remember(
        self,
        content: str,
        *,
        caller: CallerName | None = None,
        tenant: CallerName | None = None,
        project: str | None = None,
        key: str | None = None,
        owner: str = USER,
        category: str = GENERAL,
        tags: Iterable[str] = (),
        importance: float = 0.5,
        ttl_days: float | None = None,
        source: str | None = None,
        request: str | None = None,
    ) -> RememberResult:
        """Stores one fact, unless it is known already or holds something that `fact_policy` blocks.

        Args:
            content: One sentence that makes sense alone.
            key: For what has one value at a time, such as `"user:city"`. It replaces the fact with that key.
            importance: From 0 to 1. It breaks near ties in `recall`.
            ttl_days: Days until it expires.
            source: Who or what wrote it.
            request: The message that it came from, for `forget` to remove from the log.

        Returns:
            What was done, and close facts that this one may contradict.
        """
        now = datetime.now(UTC)
        labels = {"project": project, "key": key, "source": source}
        fact = Fact(
            id=new_fact_id(now),
            owner=checked_text(owner, "owner"),
            created_at=now,
            updated_at=now,
            **_checked(content=content or "", category=category, tags=tags, importance=importance, ttl_days=ttl_days),
            **_checked(**{name: value or None for name, value in labels.items()}),
        )
        same = partial(_extraction().same_statement, self._model) if self._model else None
        return self._writer.remember(self._whose(caller, tenant), fact, request, same)

    def recall(
        self,
        query: str,
        *,
        caller: CallerName | None = None,
        tenant: CallerName | None = None,
        project: str | None = None,
        k: int = 5,
        owner: Names = USER,
        category: Names = (),
        tags: Names = (),
        max_tokens: int = 2000,
    ) -> list[Fact]:
        """Finds the facts that bear on a query, among the global ones and the project's.

        Args:
            k: The most facts to return.
            category: Only facts in one of these.
            tags: Only facts with all of these.
            max_tokens: The most that their contents may add up to.

        Returns:
            The most relevant first. Nothing, if nothing is related.
        """
        namespaces, k = self._rows.readable(self._whose(caller, tenant)), checked_count(k, "k")
        wanted, query = (Filter(_names(owner), project or None, _names(category), _names(tags)), storable(query))
        if not query.strip() or not k:
            return []
        hits = self._index.find(
            query_for(query, self._embedder), namespaces, wanted, max(k, _RERANKED) if self._reranker else k
        )
        found = [fact for fact, _ in hits]
        if self._reranker and len(found) > 1:
            second = _second_opinion(self._reranker, query, found)
            scores = 0.3 * _standardised(np.array([score for _, score in hits])) + 0.7 * _standardised(second)
            found = [fact for fact, _ in sorted(zip(found, scores, strict=True), key=lambda pair: -pair[1])]
        kept, room = [], max_tokens * CHARACTERS_PER_TOKEN
        for fact in found[:k]:
            if len(fact.content) <= room:
                kept.append(fact)
                room -= len(fact.content)
        return kept

    def browse(
        self,
        *,
        caller: CallerName | None = None,
        tenant: CallerName | None = None,
        project: str | None = None,
        owner: Names | None = None,
        category: Names = (),
        limit: int = 50,
    ) -> list[Fact]:
        """Facts in some or all categories, of some or all owners, newest update first."""
        where = self._in_view(self._whose(caller, tenant), project, owner) + (
            [facts.c.category.in_(_names(category))] if category else []
        )
        query = select(facts).where(*where).order_by(facts.c.updated_at.desc()).limit(checked_count(limit, "limit"))
        with self._db.read() as connection:
            return [stored.fact for stored in stored_in(connection.execute(query))]

    def categories(
        self,
        *,
        caller: CallerName | None = None,
        tenant: CallerName | None = None,
        project: str | None = None,
        owner: Names | None = None,
    ) -> dict[str, int]:
        """Returns the number of facts in each category."""
        with self._db.read() as connection:
            return self._rows.counts(
                connection, facts.c.category, self._in_view(self._whose(caller, tenant), project, owner)
            )

    def projects(self, *, caller: CallerName | None = None, tenant: CallerName | None = None) -> dict[str, int]:
        """Returns the number of facts in each project."""
        with self._db.read() as connection:
            return self._rows.counts(connection, facts.c.project, self._rows.live(self._whose(caller, tenant)))

    def history(
        self, fact_id: str, *, caller: CallerName | None = None, tenant: CallerName | None = None
    ) -> list[Fact]:
        """The fact and the others that have held its key, oldest first."""
        return self._writer.history(self._whose(caller, tenant), fact_id)

    def update(
        self,
        fact_id: str,
        *,
        caller: CallerName | None = None,
        tenant: CallerName | None = None,
        content: str | None = None,
        category: str | None = None,
        tags: Iterable[str] | None = None,
        importance: float | None = None,
        ttl_days: float | None = None,
        owner: Names | None = None,
        request: str | None = None,
    ) -> EditResult:
        """Changes the given fields. Another caller's id gets the same answer as one that does not exist."""
        changes = _checked(content=content, category=category, tags=tags, importance=importance, ttl_days=ttl_days)
        return self._writer.update(
            self._whose(caller, tenant), fact_id, None if owner is None else _names(owner), changes, request
        )

    def forget(self, fact_id: str, *, caller: CallerName | None = None, tenant: CallerName | None = None) -> bool:
        """Deletes the fact, its history, its vector and its copies in the log. Returns whether it existed."""
        return self.forget_many([fact_id], caller=caller, tenant=tenant)[0].action == "deleted"

    def forget_many(
        self,
        ids: Names,
        *,
        caller: CallerName | None = None,
        tenant: CallerName | None = None,
        owner: Names | None = None,
        request: str | None = None,
    ) -> list[EditResult]:
        """Like `forget`, with a result for each id. `request`, the message that asked for it, leaves the log too."""
        self._before_forgetting()
        results = self._writer.forget(
            self._whose(caller, tenant), _names(ids), None if owner is None else _names(owner), request
        )
        self._after_forgetting()
        return results

    def ingest_conversation(
        self,
        conversation: str | Sequence[Any],
        *,
        caller: CallerName | None = None,
        tenant: CallerName | None = None,
        project: str | None = None,
        request: str | None = None,
    ) -> list[RememberResult]:
        """Has the model pick the durable facts out of a text or a list of messages, and remembers each.

        Raises:
            InputError: The memory has no `model`.
            ModelError: The model failed, or today's budget is spent.
        """
        text = storable(conversation if isinstance(conversation, str) else transcript(conversation))
        if len(text) > MAX_CONVERSATION:
            raise InputError(f"A conversation has at most {MAX_CONVERSATION:,} characters; this has {len(text):,}.")
        found = _extraction().extract(
            self._needs_model("ingest_conversation"), masked(text, self._policy.scanner.find(text))
        )
        return [
            self.remember(
                item.content[:MAX_CONTENT],
                caller=self._whose(caller, tenant),
                project=project,
                key=(item.key or "").strip()[:MAX_LABEL],
                category=item.category.strip()[:MAX_LABEL] or GENERAL,
                importance=min(max(item.importance, 0), 1),
                source="ingest_conversation",
                request=request,
            )
            for item in found
            if item.content.strip()
        ]

    def search(
        self,
        question: str,
        *,
        caller: CallerName | None = None,
        tenant: CallerName | None = None,
        project: str | None = None,
        owner: Names = USER,
    ) -> SearchResult:
        """Has the model explore the facts, read-only and for a few steps, and return a short summary.

        Raises:
            InputError: The memory has no `model`.
            ModelError: The model failed, or today's budget is spent.
        """
        view: dict[str, Any] = {"caller": self._whose(caller, tenant), "project": project, "owner": owner}
        summary, ids = _extraction().explore(
            self._needs_model("search"),
            masked(question := storable(question), self._policy.scanner.find(question)),
            self.categories(**view),
            partial(self.recall, k=10, **view),
            lambda names: self.browse(category=names, limit=30, **view),
        )
        return SearchResult(summary=summary, ids=ids)

    aremember = async_version(remember)
    arecall = async_version(recall)
    abrowse = async_version(browse)
    acategories = async_version(categories)
    aprojects = async_version(projects)
    ahistory = async_version(history)
    aupdate = async_version(update)
    aforget = async_version(forget)
    aforget_many = async_version(forget_many)
    aingest_conversation = async_version(ingest_conversation)
    asearch = async_version(search)

    def _whose(self, caller: CallerName | None, tenant: CallerName | None) -> Caller:
        if isinstance(caller, Caller) and (tenant_of(caller) or is_alone(caller)):
            return caller
        return caller_in(self._tenant if tenant is None and caller is not None else tenant, caller)

    def _in_view(self, caller: str, project: str | None, owner: Names | None) -> list[Any]:
        owned = [] if owner is None else [facts.c.owner.in_(_names(owner))]
        return [
            *self._rows.live(caller),
            or_(facts.c.project.is_(None), facts.c.project == project),
            *owned,
        ]

    def _needs_model(self, what: str) -> BudgetedModel:
        if self._model is None:
            raise InputError(f"{what} needs a model. Pass one as ToolMemory(model=...).")
        return self._model


def _second_opinion(reranker: Reranker, query: str, found: list[Fact]) -> NDArray[np.float64]:
    try:
        return np.array(reranker(query, [fact.content for fact in found]), np.float64).reshape(len(found))
    except Exception as error:
        logger.warning("The reranker raised %s; facts keep the index's order.", type(error).__name__)
        return np.zeros(len(found))


def _standardised(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    standard: NDArray[np.float64] = (scores - scores.mean()) / (scores.std() or 1.0)
    return standard


def _extraction() -> Any:
    from langchain_toolmemory.facts import extraction  # its pydantic models are slow to build

    return extraction


def _names(names: Names) -> tuple[str, ...]:
    return tuple(map(storable, [names] if isinstance(names, str) else names))


def _checked(**given: Any) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in given.items():
        if value is None:
            continue
        if name == "tags":
            fields[name] = checked_tags(value)
        elif name == "importance":
            fields[name] = checked_fraction(value, name)
        elif name == "ttl_days":
            fields["expires_at"] = expiry(value)
        else:
            fields[name] = checked_text(value, name, MAX_CONTENT if name == "content" else MAX_LABEL)
    return fields
