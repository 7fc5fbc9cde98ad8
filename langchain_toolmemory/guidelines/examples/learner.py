"""Feeds each call to the pools of its caller, its tenant and everyone, and publishes what they choose.

Everyone's lines go into the tool's guideline, where they wait for approval or for `sharing="everything"`.
"""

from collections.abc import Callable, Collection, Mapping, Sequence

from msgspec.structs import replace
from sqlalchemy import Connection

from langchain_toolmemory.core.call import TRANSIENT, Call
from langchain_toolmemory.core.caller import is_alone, tenant_of, whole_tenant
from langchain_toolmemory.guidelines.audience import witness_of
from langchain_toolmemory.guidelines.examples.candidate import Candidate, turn_of
from langchain_toolmemory.guidelines.examples.listings import subject_of
from langchain_toolmemory.guidelines.examples.masking import SHARED_BY, has_vocabulary, takes_code_or_names
from langchain_toolmemory.guidelines.examples.pool import POOL_SIZE, Pool, breaks_constant
from langchain_toolmemory.guidelines.examples.repository import OwnLines, PoolRepository, StoredPool, owners_of
from langchain_toolmemory.guidelines.lines import Line, Reach
from langchain_toolmemory.guidelines.repository import EDITION, ToolState
from langchain_toolmemory.recording.call_log import PAGE
from langchain_toolmemory.rules.base import Disclosure
from langchain_toolmemory.store.counters import advance
from langchain_toolmemory.store.database import Database
from langchain_toolmemory.store.schema import examples

EVERYONE_POOL = ""
_SAMPLE_ONE_IN = 8


class ExampleLearner:
    def __init__(self, db: Database) -> None:
        self._db, self.pools = db, PoolRepository(db)

    def learn(self, connection: Connection, state: ToolState, calls: Sequence[Call]) -> None:
        fails = any(group.category not in TRANSIENT for group in state.activity.errors.values())
        by_owner: dict[str, list[Call]] = {}
        for call in calls:
            if (
                not isinstance(call.args, dict)
                or call.failure_kind in (*TRANSIENT, "auth", "unknown_tool")
                or call.schema not in (None, state.activity.schema)
            ):
                continue
            useful = call.names is not None or (has_vocabulary(call.args) and (fails or takes_code_or_names(call.args)))
            if useful and not is_alone(call.caller or ""):
                for owner in (EVERYONE_POOL, *owners_of(call.caller)):
                    by_owner.setdefault(owner, []).append(call)
        if not by_owner:
            return
        stored, candidates = self.pools.load(connection, state.key, by_owner), dict[str, Candidate | None]()
        approved = [one.line for one in state.decisions.values() if one.line and one.line.kind in ("example", "value")]
        changed = set()
        for owner, own in by_owner.items():
            pool, unchosen = stored[owner].pool, False
            for call in own[-4 * POOL_SIZE :]:
                pool.seen += 1
                if call.failed:
                    if unchosen:  # it may count against what the calls before it show
                        pool.choose(state.key, state.activity.definition, _rejected(state))
                        unchosen = False
                    dead = pool.add_failure(call, approved if owner == EVERYONE_POOL else ())
                    for name in (name for name in dead if owner == EVERYONE_POOL and name in state.decisions):
                        state.decisions[name].disputed = "calls like it have started to fail"
                    changed |= {owner} if dead or call.names is not None or pool.listings.by_subject else set()
                    continue
                pool.listings.add(call)
                # A full pool changes slowly, so most calls need not be read.
                urgent, sampled = call.retry or breaks_constant(pool, call), pool.seen % _SAMPLE_ONE_IN == 0
                wanted = urgent or sampled or len(pool.candidates) < POOL_SIZE
                if wanted and subject_of(call) is None and call.id not in candidates:
                    candidates[call.id] = Candidate.of(call)
                pool.add_success(state.key, call, added := candidates.get(call.id) if wanted else None)
                grown = added and (pool.seen < _SAMPLE_ONE_IN or pool.may_show_more(added))
                if urgent or grown or (sampled and pool.outdated) or call.names is not None:
                    changed.add(owner)
                unchosen = len(pool.candidates) >= SHARED_BY and not pool.shown and pool.seen <= POOL_SIZE
        self._publish(connection, state, stored, changed)

    def reweigh(self, connection: Connection, state: ToolState, scored: Sequence[Call]) -> None:
        def apply(pool: Pool, call: Call) -> None:
            if call.score is not None:
                pool.reweigh(call.id, call.score)

        self._edit(connection, state, scored, apply)

    def note_used(self, connection: Connection, state: ToolState, later: Sequence[Call]) -> None:
        """These calls took a value from this tool's result."""
        self._edit(connection, state, later, lambda pool, call: pool.note_used(turn_of(call)), choose=False)

    def prune(self, connection: Connection, state: ToolState, pruned: Sequence[Call]) -> None:
        """What is shown stays, since it is masked."""

        def apply(pool: Pool, call: Call) -> None:
            pool.remove(lambda one: one.call == call.id)
            pool.blamed = None

        self._edit(connection, state, pruned, apply, choose=False)

    def forget(
        self, connection: Connection, state: ToolState, callers: Collection[str], hashes: Collection[str]
    ) -> None:
        """Past versions go too, so every thread must read its lines again."""
        tenants = {whole_tenant(str(caller)) for caller in callers if "\t" in caller}.difference(callers)
        for start in range(0, len(callers), PAGE):
            self.pools.delete(
                connection, state.key, examples.c.caller.in_(list(map(str, callers))[start : start + PAGE])
            )
        stored = {
            owner: one
            for owner, one in self.pools.load(connection, state.key, [EVERYONE_POOL, *tenants]).items()
            if one.pool.seen
        }
        for one in stored.values():
            one.pool.forget(hashes)
            one.versions = [
                replace(old, lines=[line for line in old.lines if line.teacher not in hashes]) for old in one.versions
            ]
        self._publish(connection, state, stored, stored)

    def withdraw(self, connection: Connection, state: ToolState, line: str) -> None:
        stored = self.pools.showing(connection, state.key, line)
        self._publish(connection, state, stored, stored)

    def _edit(
        self,
        connection: Connection,
        state: ToolState,
        calls: Sequence[Call],
        apply: Callable[[Pool, Call], None],
        *,
        choose: bool = True,
    ) -> None:
        owners = {EVERYONE_POOL, *(owner for call in calls for owner in owners_of(call.caller))}
        stored = {owner: one for owner, one in self.pools.load(connection, state.key, owners).items() if one.pool.seen}
        for call in calls:
            for owner in stored.keys() & {EVERYONE_POOL, *owners_of(call.caller)}:
                apply(stored[owner].pool, call)
        self._publish(connection, state, stored, stored if choose else ())

    def _publish(
        self, connection: Connection, state: ToolState, stored: Mapping[str, StoredPool], changed: Collection[str]
    ) -> None:
        rejected, edition = _rejected(state), 0
        for owner in changed:
            pool, versions = stored[owner].pool, stored[owner].versions
            pool.choose(state.key, state.activity.definition, rejected)
            lines = [line for line in (*pool.listings.lines(state.key), *pool.shown) if line.id not in rejected]
            if owner == EVERYONE_POOL:
                state.activity.examples = [replace(line, private=True) for line in lines]
            elif [line.id for line in lines] != [line.id for line in (versions[-1].lines if versions else ())]:
                edition, state.own_lines_changed = edition or advance(self._db, connection, EDITION), True
                stored[owner].publish(OwnLines(edition, state.activity.schema, [_owned(line, owner) for line in lines]))
        self.pools.save(connection, state.key, stored)


def _rejected(state: ToolState) -> set[str]:
    return {name for name, one in state.decisions.items() if one.line is None}


def _owned(line: Line, owner: str) -> Line:
    """A tenant's line draws on all its callers, so it reaches them as colleagues, never as its teachers."""
    reach = Reach(general=False, disclosure=int(Disclosure.CONTENT))
    if owner.endswith("\t"):
        return replace(line, reach=replace(reach, tenants=frozenset([str(tenant_of(owner))])))
    return replace(line, reach=replace(reach, callers=frozenset([witness_of(owner).caller])))
