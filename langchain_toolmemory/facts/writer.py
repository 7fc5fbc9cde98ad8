"""Changes facts. Each change is one transaction under its namespace's lock, and is durable on return."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection

from langchain_toolmemory.core.caller import safe_name
from langchain_toolmemory.errors import StoreUnavailableError
from langchain_toolmemory.facts.fact import GENERAL, revised, statement
from langchain_toolmemory.facts.index import FactIndex, Filter
from langchain_toolmemory.facts.policy import FactPolicy
from langchain_toolmemory.facts.repository import FactRepository, Stored
from langchain_toolmemory.facts.scrubber import FactScrubber, request_hash
from langchain_toolmemory.recording.recorder import Recorder
from langchain_toolmemory.search.embedder import Embedder
from langchain_toolmemory.search.index import Query
from langchain_toolmemory.search.terms import keywords
from langchain_toolmemory.store.database import ERASING, Database
from langchain_toolmemory.store.schema import facts, vectors
from langchain_toolmemory.types import EditResult, Fact, RememberResult

_NEIGHBOURS = 3
_CLOSE = 0.6
_RELATED = 0.4
_DECISIVE = re.compile(r"[-+−]?\d+|\b(?:no|not|never|without)\b|n['’]t\b")

Confirm = Callable[[str, str], bool]


class FactWriter:
    def __init__(
        self,
        db: Database,
        scrubber: FactScrubber,
        recorder: Recorder,
        rows: FactRepository,
        index: FactIndex,
        policy: FactPolicy,
        embedder: Embedder | None,
    ) -> None:
        self._db, self._scrubber, self._recorder, self._rows = db, scrubber, recorder, rows
        self._index, self._policy, self._embedder = index, policy, embedder

    def remember(self, caller: str, fact: Fact, request: str | None, same: Confirm | None) -> RememberResult:
        if isinstance(screened := self._policy.screen(fact), str):
            return RememberResult(action="blocked", reason=screened)
        fact = screened
        namespace = self._rows.namespace_for(caller, fact.owner)
        query, save_vector = self._embed(caller, fact.content)
        near = self._neighbours(namespace, fact, query, close=False)
        nearest = self._neighbours(namespace, fact, query, close=True)[:1] if same and near else []
        duplicate = next(
            (other for other in nearest if same and _may_be_same(fact, other) and same(other.content, fact.content)),
            None,
        )

        with self._db.write() as connection:
            revision = self._rows.lock(connection, namespace)
            holder = next((old for old in self._rows.versions(connection, namespace, fact) if old.current), None)
            if holder:
                self._rows.save(connection, holder._replace(current=False, revision=revision))
            replaced = holder.fact if holder and _unexpired(holder.fact) else None
            equal = None if replaced else self._equal(connection, namespace, fact, duplicate)
            if equal:
                fact = _merged(equal.fact, fact)
            else:
                save_vector(connection)
            fact = self._with_request(fact, request)
            self._rows.save(connection, Stored(fact, equal.caller if equal else caller, namespace, revision=revision))
        others = [other for other in near if other.id not in (fact.id, replaced and replaced.id)]
        return RememberResult(
            action="superseded" if replaced else "merged" if equal else "created",
            fact=fact,
            replaced=replaced,
            neighbours=others,
        )

    def update(
        self, caller: str, fact_id: str, owners: Collection[str] | None, changes: dict[str, Any], request: str | None
    ) -> EditResult:
        with self._db.write() as connection:
            revisions = {
                namespace: self._rows.lock(connection, namespace) for namespace in self._rows.namespaces(caller)
            }
            old = self._visible(connection, caller, [fact_id], owners).get(fact_id)
            if old is None or not old.current:
                return EditResult(id=fact_id, action="not found")
            fact = self._policy.screen(revised(old.fact, **changes, updated_at=datetime.now(UTC)))
            if isinstance(fact, str):
                return EditResult(id=fact_id, action="blocked", reason=fact)
            if rewritten := fact.content != old.fact.content:
                wordings, times = [*fact.earlier_wordings, old.fact.content], [*fact.worded_at, old.fact.updated_at]
                fact = revised(fact, earlier_wordings=wordings, worded_at=times)
                self._db.delete(connection, vectors, caller=old.caller, text_hash=self._db.hash(old.fact.content))
            fact = self._with_request(fact, request)
            author = caller if rewritten else old.caller
            self._rows.save(connection, Stored(fact, author, old.namespace, revision=revisions[old.namespace]))
        return EditResult(id=fact_id, action="updated", fact=fact)

    def forget(
        self, caller: str, ids: Sequence[str], owners: Collection[str] | None, request: str | None
    ) -> list[EditResult]:
        with self._db.write() as connection:
            self._db.lock(connection, ERASING)
            for namespace in self._rows.namespaces(caller):
                self._rows.lock(connection, namespace)
            found = self._visible(connection, caller, ids, owners)
            gone = dict(found)
            for stored in found.values():
                versions = self._rows.versions(connection, stored.namespace, stored.fact)
                last = max((at for at, old in enumerate(versions) if old.fact.id == stored.fact.id), default=0)
                gone |= {old.fact.id: old for old in versions[:last]}
            if gone:
                self._db.delete(connection, facts, facts.c.id.in_(gone))
                asked = request and self._recorder.logged_request(request)
                for text in self._scrubber.remove(connection, caller, list(gone.values()), asked):
                    self._recorder.withhold(caller, text)
        if gone:
            with suppress(StoreUnavailableError), self._db.read() as connection:
                self._db.backend.scrub(connection, rewrite=False)
        return [EditResult(id=fact_id, action="deleted" if fact_id in found else "not found") for fact_id in ids]

    def history(self, caller: str, fact_id: str) -> list[Fact]:
        with self._db.read() as connection:
            found = self._visible(connection, caller, [fact_id], None).get(fact_id)
            versions = found and (self._rows.versions(connection, found.namespace, found.fact) or [found])
        return [wording for stored in versions or () for wording in _wordings(stored.fact)]

    def _visible(
        self, connection: Connection, caller: str, ids: Sequence[str], owners: Collection[str] | None
    ) -> dict[str, Stored]:
        return {
            fact_id: stored
            for fact_id, stored in self._rows.by_id(connection, list(map(safe_name, ids))).items()
            if stored.namespace in self._rows.namespaces(caller) and (owners is None or stored.fact.owner in owners)
        }

    def _embed(self, caller: str, content: str) -> tuple[Query, Callable[[Connection], None]]:
        return (
            self._embedder.saver(str(caller), content) if self._embedder else (Query(keywords(content)), lambda _: None)
        )

    def _neighbours(self, namespace: str, fact: Fact, query: Query, *, close: bool) -> list[Fact]:
        """Facts that this one may contradict, or if `close`, may repeat. A changed value leaves few words in common."""
        own = set(query.terms)

        def near(other: Fact, score: float) -> bool:
            terms = set(keywords(other.content))
            if close:
                return score >= _CLOSE if query.vector is not None else 2 * len(own & terms) >= len(own)
            return (query.vector is not None and score >= _RELATED) or 5 * len(own & terms) >= min(len(own), len(terms))

        hits = self._index.find(query, [namespace], Filter([fact.owner], fact.project), _NEIGHBOURS)
        return [other for other, score in hits if near(other, score)]

    def _equal(self, connection: Connection, namespace: str, fact: Fact, duplicate: Fact | None) -> Stored | None:
        found = self._rows.stating(connection, namespace, fact) or (
            self._rows.stating(connection, namespace, duplicate) if duplicate else []
        )
        return next((old for old in found if _unexpired(old.fact) and not (old.fact.key and fact.key)), None)

    def _with_request(self, fact: Fact, request: str | None) -> Fact:
        if not request:
            return fact
        hashed = request_hash(fact.id, self._recorder.logged_request(request))
        return revised(fact, requests=sorted({*fact.requests, hashed}))


def _wordings(fact: Fact) -> list[Fact]:
    times = [fact.created_at] * (len(fact.earlier_wordings) - len(fact.worded_at)) + fact.worded_at
    earlier = zip(fact.earlier_wordings, times, strict=True)
    return [
        *(revised(fact, content=text, updated_at=at, earlier_wordings=[], worded_at=[]) for text, at in earlier),
        fact,
    ]


def _unexpired(fact: Fact) -> bool:
    return fact.expires_at is None or fact.expires_at > datetime.now(UTC)


def _may_be_same(fact: Fact, other: Fact) -> bool:
    """Worth asking a model. It is not trusted with a number or a negation."""
    one, two = statement(fact.content), statement(other.content)
    return one != two and fact.project == other.project and _DECISIVE.findall(one) == _DECISIVE.findall(two)


def _merged(old: Fact, new: Fact) -> Fact:
    return revised(
        old,
        key=old.key or new.key,
        category=old.category if new.category == GENERAL else new.category,
        tags=sorted({*old.tags, *new.tags}),
        importance=max(old.importance, new.importance),
        expires_at=old.expires_at and new.expires_at and max(old.expires_at, new.expires_at),
        updated_at=new.updated_at,
    )
