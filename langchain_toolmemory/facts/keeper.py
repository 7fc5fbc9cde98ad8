"""Changes facts. Each change is one transaction under its shelf's lock, and is durable on return."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace
from sqlalchemy import Connection

from langchain_toolmemory.core.errors import StoreUnavailableError
from langchain_toolmemory.core.identity import label
from langchain_toolmemory.facts.fact import GENERAL, EditResult, Fact, RememberResult, statement
from langchain_toolmemory.facts.finder import Filter, Finder
from langchain_toolmemory.facts.policy import Policy
from langchain_toolmemory.facts.rows import Rows, Stored
from langchain_toolmemory.facts.traces import Traces, request_hash
from langchain_toolmemory.search.embedder import Embedder
from langchain_toolmemory.search.index import Query
from langchain_toolmemory.search.terms import telling_terms
from langchain_toolmemory.store.database import ERASING, Database
from langchain_toolmemory.store.recorder import Recorder
from langchain_toolmemory.store.schema import facts, vectors

_NEIGHBOURS = 3
_CLOSE = 0.6
_RELATED = 0.4
_DECISIVE = re.compile(r"[-+−]?\d+|\b(?:no|not|never|without)\b|n['’]t\b")

Confirm = Callable[[str, str], bool]


class Keeper:
    def __init__(
        self,
        db: Database,
        traces: Traces,
        recorder: Recorder,
        rows: Rows,
        finder: Finder,
        policy: Policy,
        embedder: Embedder | None,
    ) -> None:
        self._db, self._traces, self._recorder, self._rows = db, traces, recorder, rows
        self._finder, self._policy, self._embedder = finder, policy, embedder

    def remember(self, caller: str, fact: Fact, request: str | None, same: Confirm | None) -> RememberResult:
        if reason := self._policy.screen(fact):
            return RememberResult("blocked", reason=reason)
        shelf = self._rows.shelf_for(caller, fact.owner)
        query, save_vector = self._embed(caller, fact.content)
        near = self._neighbours(shelf, fact, query, close=False)
        nearest = self._neighbours(shelf, fact, query, close=True)[:1] if same and near else []
        twin = next(
            (other for other in nearest if same and _may_be_same(fact, other) and same(other.content, fact.content)),
            None,
        )

        with self._db.write() as connection:
            revision = self._rows.lock(connection, shelf)
            holder = next((old for old in self._rows.versions(connection, shelf, fact) if old.current), None)
            if holder:
                self._rows.save(connection, holder._replace(current=False, revision=revision))
            replaced = holder.fact if holder and _unexpired(holder.fact) else None
            equal = None if replaced else self._equal(connection, shelf, fact, twin)
            if equal:
                fact = _merged(equal.fact, fact)
            else:
                save_vector(connection)
            self._note_request(fact, request)
            self._rows.save(connection, Stored(fact, equal.caller if equal else caller, shelf, revision=revision))
        others = [other for other in near if other.id not in (fact.id, replaced and replaced.id)]
        return RememberResult("superseded" if replaced else "merged" if equal else "created", fact, replaced, others)

    def update(
        self, caller: str, fact_id: str, owners: Collection[str] | None, changes: dict[str, Any], request: str | None
    ) -> EditResult:
        with self._db.write() as connection:
            revisions = {shelf: self._rows.lock(connection, shelf) for shelf in self._rows.shelves(caller)}
            old = self._visible(connection, caller, [fact_id], owners).get(fact_id)
            if old is None or not old.current:
                return EditResult(fact_id, "not found")
            fact = replace(old.fact, **changes, updated_at=datetime.now(UTC))
            if reason := self._policy.screen(fact):
                return EditResult(fact_id, "blocked", reason=reason)
            if rewritten := fact.content != old.fact.content:
                fact.earlier_wordings = [*fact.earlier_wordings, old.fact.content]
                fact.worded_at = [*fact.worded_at, old.fact.updated_at]
                self._db.delete(connection, vectors, caller=old.caller, text_hash=self._db.hash(old.fact.content))
            self._note_request(fact, request)
            author = caller if rewritten else old.caller
            self._rows.save(connection, Stored(fact, author, old.shelf, revision=revisions[old.shelf]))
        return EditResult(fact_id, "updated", fact)

    def forget(
        self, caller: str, ids: Sequence[str], owners: Collection[str] | None, request: str | None
    ) -> list[EditResult]:
        with self._db.write() as connection:
            self._db.lock(connection, ERASING)
            for shelf in self._rows.shelves(caller):
                self._rows.lock(connection, shelf)
            found = self._visible(connection, caller, ids, owners)
            gone = dict(found)
            for stored in found.values():
                versions = self._rows.versions(connection, stored.shelf, stored.fact)
                last = max((at for at, old in enumerate(versions) if old.fact.id == stored.fact.id), default=0)
                gone |= {old.fact.id: old for old in versions[:last]}
            if gone:
                self._db.delete(connection, facts, facts.c.id.in_(gone))
                asked = request and self._recorder.logged_request(request)
                for text in self._traces.remove(connection, caller, list(gone.values()), asked):
                    self._recorder.withhold(caller, text)
        if gone:
            with suppress(StoreUnavailableError), self._db.read() as connection:
                self._db.backend.scrub(connection, rewrite=False)
        return [EditResult(fact_id, "deleted" if fact_id in found else "not found") for fact_id in ids]

    def history(self, caller: str, fact_id: str) -> list[Fact]:
        with self._db.read() as connection:
            found = self._visible(connection, caller, [fact_id], None).get(fact_id)
            versions = found and (self._rows.versions(connection, found.shelf, found.fact) or [found])
        return [wording for stored in versions or () for wording in _wordings(stored.fact)]

    def _visible(
        self, connection: Connection, caller: str, ids: Sequence[str], owners: Collection[str] | None
    ) -> dict[str, Stored]:
        return {
            fact_id: stored
            for fact_id, stored in self._rows.by_id(connection, list(map(label, ids))).items()
            if stored.shelf in self._rows.shelves(caller) and (owners is None or stored.fact.owner in owners)
        }

    def _embed(self, caller: str, content: str) -> tuple[Query, Callable[[Connection], None]]:
        return (
            self._embedder.saver(str(caller), content)
            if self._embedder
            else (Query(telling_terms(content)), lambda _: None)
        )

    def _neighbours(self, shelf: str, fact: Fact, query: Query, *, close: bool) -> list[Fact]:
        """Facts that this one may contradict, or if `close`, may repeat. A changed value leaves few words in common."""
        own = set(query.terms)

        def near(other: Fact, score: float) -> bool:
            terms = set(telling_terms(other.content))
            if close:
                return score >= _CLOSE if query.vector is not None else 2 * len(own & terms) >= len(own)
            return (query.vector is not None and score >= _RELATED) or 5 * len(own & terms) >= min(len(own), len(terms))

        hits = self._finder.find(query, [shelf], Filter([fact.owner], fact.project), _NEIGHBOURS)
        return [other for other, score in hits if near(other, score)]

    def _equal(self, connection: Connection, shelf: str, fact: Fact, twin: Fact | None) -> Stored | None:
        found = self._rows.stating(connection, shelf, fact) or (
            self._rows.stating(connection, shelf, twin) if twin else []
        )
        return next((old for old in found if _unexpired(old.fact) and not (old.fact.key and fact.key)), None)

    def _note_request(self, fact: Fact, request: str | None) -> None:
        if request:
            fact.requests = sorted({*fact.requests, request_hash(fact.id, self._recorder.logged_request(request))})


def _wordings(fact: Fact) -> list[Fact]:
    times = [fact.created_at] * (len(fact.earlier_wordings) - len(fact.worded_at)) + fact.worded_at
    earlier = zip(fact.earlier_wordings, times, strict=True)
    return [
        *(replace(fact, content=text, updated_at=at, earlier_wordings=[], worded_at=[]) for text, at in earlier),
        fact,
    ]


def _unexpired(fact: Fact) -> bool:
    return fact.expires_at is None or fact.expires_at > datetime.now(UTC)


def _may_be_same(fact: Fact, other: Fact) -> bool:
    """Worth asking a model. It is not trusted with a number or a negation."""
    one, two = statement(fact.content), statement(other.content)
    return one != two and fact.project == other.project and _DECISIVE.findall(one) == _DECISIVE.findall(two)


def _merged(old: Fact, new: Fact) -> Fact:
    return replace(
        old,
        key=old.key or new.key,
        category=old.category if new.category == GENERAL else new.category,
        tags=sorted({*old.tags, *new.tags}),
        importance=max(old.importance, new.importance),
        expires_at=old.expires_at and new.expires_at and max(old.expires_at, new.expires_at),
        updated_at=new.updated_at,
    )
