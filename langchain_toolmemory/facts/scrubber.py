"""Removes what a forgotten fact left outside its own row: in the call log, in vectors and in threads' notes."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace
from sqlalchemy import Connection

from langchain_toolmemory.core.call import Call, ToolKey, map_contents
from langchain_toolmemory.core.digests import keyed
from langchain_toolmemory.facts.fact import statement
from langchain_toolmemory.facts.repository import SHARED, Stored
from langchain_toolmemory.recording.call_log import CallLog
from langchain_toolmemory.store.counters import SCRUBS, advance
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.erasable import belongs_to
from langchain_toolmemory.store.schema import calls, thread_notes, vectors
from langchain_toolmemory.types import Fact

FORGOTTEN = "[forgotten]"


def request_hash(fact_id: str, logged_request: str) -> str:
    return keyed(fact_id.encode(), logged_request, 12)


class FactScrubber:
    """`elsewhere` is told the callers, and the tools whose calls quoted the fact, in the same transaction."""

    def __init__(
        self, db: Database, log: CallLog, elsewhere: Callable[[Connection, set[str], set[ToolKey]], None]
    ) -> None:
        self._db, self._log, self._elsewhere = db, log, elsewhere

    def remove(self, connection: Connection, caller: str, gone: Sequence[Stored], request: str | None) -> set[str]:
        """`request` is the one that asked to forget, which tends to repeat the fact. Returns the requests removed."""
        db, facts = self._db, [stored.fact for stored in gone]
        quotes, callers = _quoting(facts), {caller, *(stored.caller for stored in gone)}
        removed, quoted_by = {request} if request else set(), set[ToolKey]()
        tenants, own = caller.endswith("\t"), {caller}  # a tenant's fact may be in any colleague's calls
        for page in self._log.pages(
            self._log.matching(belongs_to(calls, caller) if tenants else calls.c.caller.in_(callers)), connection
        ):
            requests = {call.request for call in page if call.request}
            removed |= {text for text in requests if quotes.search(text) or _led_to(text, facts)}
            changed = [(call, clean) for call in page if (clean := _without(call, quotes, removed)) != call]
            self._log.rewrite(connection, [clean for _, clean in changed])
            quoted_by |= {
                call.key
                for call, clean in changed
                if (clean.error, clean.args, clean.names) != (call.error, call.args, call.names)
            }
            own.update(call.caller for call, _ in changed if call.caller)
        texts = [db.hash(text) for text in (*removed, *(fact.content for fact in facts))]
        db.delete(connection, vectors, vectors.c.caller.in_(callers | own), vectors.c.text_hash.in_(texts))
        everyone = any(stored.namespace == SHARED for stored in gone)
        db.delete(connection, thread_notes, *([] if everyone else [belongs_to(thread_notes, caller)]))
        self._elsewhere(connection, own, quoted_by)
        advance(db, connection, SCRUBS)
        return removed


def _quoting(facts: Sequence[Fact]) -> re.Pattern[str]:
    texts = [text for fact in facts for text in (fact.content, *fact.earlier_wordings)]
    # As written, and as it reads inside JSON text.
    forms = {
        form
        for text in texts
        for form in (text, *(json.dumps(text, ensure_ascii=plain)[1:-1] for plain in (True, False)))
    }
    wording = "|".join(r"\s+".join(map(re.escape, statement(form).split())) for form in forms if statement(form))
    return re.compile(rf"(?<![a-z0-9])(?:{wording or '(?!)'})(?![a-z0-9])", re.IGNORECASE)


def _led_to(request: str, facts: Sequence[Fact]) -> bool:
    return any(request_hash(fact.id, request) in fact.requests for fact in facts if fact.requests)


def _without(call: Call, quotes: re.Pattern[str], requests: set[str]) -> Call:
    def clean(leaf: Any) -> Any:
        if not isinstance(leaf, str):
            return leaf
        return FORGOTTEN if leaf in requests else quotes.sub(FORGOTTEN, leaf)

    cleaned = map_contents(call, clean)
    if cleaned != call:
        cleaned.summary = cleaned.evaluation = None  # the judge's words may be a paraphrase
    return replace(cleaned, request=None) if call.request in requests else cleaned
