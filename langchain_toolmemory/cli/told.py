"""Works out, for the report, exactly what is added to each tool's definition, and for whom."""

import json
from collections.abc import Iterable
from functools import cache, partial
from typing import NamedTuple

from langchain_toolmemory.core.call import CHARACTERS_PER_TOKEN, Call
from langchain_toolmemory.core.caller import Caller, caller_as_typed, caller_in, tenant_of
from langchain_toolmemory.core.tool_spec import ToolSchema, ToolSpec
from langchain_toolmemory.core.wording import counted
from langchain_toolmemory.guidelines.audience import Audience, Sharing
from langchain_toolmemory.guidelines.description import MAX_DESCRIPTION, described, parameter_descriptions
from langchain_toolmemory.guidelines.edition import Told
from langchain_toolmemory.guidelines.lines import no_guideline
from langchain_toolmemory.guidelines.repository import ToolState
from langchain_toolmemory.guidelines.snapshot import SnapshotCache
from langchain_toolmemory.guidelines.table_names import runs_sql, told_about

CALLERS_READ = 50


class Addition(NamedTuple):
    description: str
    parameters: tuple[tuple[str, str], ...]
    examples: int
    tokens: int


class Variant(NamedTuple):
    whom: str
    addition: Addition


class Additions:
    def __init__(self, sharing: Sharing, snapshots: SnapshotCache, tenant: str | None) -> None:
        snapshots.refresh()
        self._sharing, self._own_lines, self._edition = sharing, cache(snapshots.own_lines), snapshots.current.contents
        self._newcomer = None if tenant is None else caller_in(caller_as_typed(tenant), None)

    def variants(self, state: ToolState, calls: Iterable[Call]) -> list[Variant]:
        """What a newcomer is told, then each other text that the tool's latest callers are, commonest first."""
        definition = state.activity.definition or ToolSchema("")
        spec = ToolSpec(
            state.key, definition.description, partial(json.loads, definition.json) if definition.json else None
        )
        addition = cache(partial(_addition, spec))

        def told(caller: str | None) -> Addition:
            if runs_sql(spec):  # it is also told what other tools have returned
                view = self._edition.view(Audience.of(caller), self._own_lines(caller))
                return addition(told_about(spec, view) or Told((), None))
            own = self._own_lines(caller).get(state.key) if caller else None
            return addition(
                Told.of(self._sharing, Audience.of(caller), state.guideline or no_guideline(state.key, None), own)
            )

        common, others = told(self._newcomer), dict[Addition, list[str]]()
        named = (call.caller for call in calls if call.caller and Caller(call.caller).named)
        for caller in list(dict.fromkeys(reversed(list(named))))[:CALLERS_READ]:
            if (own := told(caller)) != common:
                others.setdefault(own, []).append(caller)
        everyone = "Everyone" + " else" * bool(others) + " in this tenant" * bool(self._newcomer)
        ranked = sorted(others.items(), key=lambda item: -len(item[1]))
        return [*(Variant(_whom(callers), own) for own, callers in ranked), Variant(everyone, common)]


def _addition(spec: ToolSpec, told: Told) -> Addition:
    shown = described(spec, told, MAX_DESCRIPTION)
    text, parameters = shown.text[len(spec.description) :].strip(), parameter_descriptions(shown.schema)
    sent = " ".join([text, *parameters.values()])
    examples = sum(line.kind == "example" and line.text in sent for line in told.lines)
    return Addition(text, tuple(parameters.items()), examples, -(-shown.added // CHARACTERS_PER_TOKEN))


def _whom(callers: list[str]) -> str:
    tenants = sorted(filter(None, set(map(tenant_of, callers))))
    where = ", ".join(tenants[:3]) + (f" and {len(tenants) - 3} more" if tenants[3:] else "")
    return counted(len(callers), "recent caller") + (f" in {where}" if tenants else "")
