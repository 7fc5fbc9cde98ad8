"""Takes an erased caller, or tenant, out of stored lines. The tool has already been relearned without them."""

from collections.abc import Collection, Iterable, Mapping

from msgspec.structs import replace

from langchain_toolmemory.guidelines.lines import Decision, Line, Reach
from langchain_toolmemory.guidelines.publisher import MAX_TEACHERS, learned_lines
from langchain_toolmemory.guidelines.repository import ToolState
from langchain_toolmemory.rules.base import Disclosure


class Striker:
    def __init__(self, state: ToolState, callers: Collection[str], tenant: str | None) -> None:
        self._callers, self._tenants = frozenset(callers), frozenset([tenant] if tenant else [])
        learned, _ = learned_lines(replace(state, guideline=None))
        self._supported = {name: line for line in learned for name in (line.id, line.text)}

    def from_lines(self, lines: Iterable[Line]) -> list[Line]:
        return [kept for line in lines if (kept := self._struck(line))]

    def from_decisions(self, decisions: Mapping[str, Decision]) -> dict[str, Decision]:
        kept = {name: replace(one, line=one.line and self._struck(one.line)) for name, one in decisions.items()}
        return {name: one for name, one in kept.items() if one.line or not decisions[name].line}

    def _struck(self, line: Line) -> Line | None:
        if line.approved_for and line.approved_for <= self._tenants:
            return None
        line, reach = replace(line, approved_for=line.approved_for - self._tenants), line.reach
        live = self._supported.get(line.id or line.text)
        if reach is None:
            # Format 1 did not say who taught a line.
            return line if live or line.approved or line.kind in ("note", "figures", "failures") else None
        theirs = reach.callers & self._callers or reach.tenants & self._tenants
        # Where the list is full or frozen, they may have taught it unlisted.
        if not (
            theirs
            or len(reach.callers) >= MAX_TEACHERS
            or line.kind == "quote"
            or (line.kind == "summary" and not reach.callers)
        ):
            return line
        if live:
            return replace(line, reach=live.reach, calls=live.calls, teacher=live.teacher)
        if line.kind == "figures" or (line.approved and line.kind == "rule" and reach.disclosure == Disclosure.PATTERN):
            left = reach.callers - self._callers, reach.tenants - self._tenants, reach.confirmed - self._tenants
            return replace(line, calls=[], reach=Reach(*left, reach.widespread, reach.general))
        return None
