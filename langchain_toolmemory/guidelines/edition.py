"""All the guidelines at one moment, and what each audience is told of them.

Audiences that are told the same get the same object, so that an adapter can reuse what it made from it.
"""

from collections.abc import Mapping
from functools import cached_property
from itertools import count
from typing import NamedTuple

from cachebox import LRUCache

from langchain_toolmemory.core.call import ToolKey
from langchain_toolmemory.guidelines.audience import STRANGER, Audience, Sharing
from langchain_toolmemory.guidelines.examples.repository import Own, OwnLines
from langchain_toolmemory.guidelines.lines import GuidelineVersion, LineKind, no_guideline

_views: LRUCache[object, "View"] = LRUCache(1024)
_serials = count()


class ToldLine(NamedTuple):
    kind: LineKind
    text: str
    parameter: str


class Told(NamedTuple):
    """One tool's lines, for one audience."""

    lines: tuple[ToldLine, ...]
    schema: str | None

    @staticmethod
    def of(sharing: Sharing, audience: Audience, guideline: GuidelineVersion, own: OwnLines | None) -> "Told":
        lines = sharing.told(audience, guideline, own.lines if own else ())
        schema = guideline.schema or (own.schema if own else None)
        return Told(tuple(ToldLine(line.kind, line.text, line.parameter) for line in lines), schema)


View = Mapping[ToolKey, Told]


class Edition:
    def __init__(self, guidelines: Mapping[ToolKey, GuidelineVersion], sharing: Sharing) -> None:
        self.guidelines, self._sharing, self._serial = guidelines, sharing, next(_serials)

    def view(self, audience: Audience, own: Own) -> View:
        keys = [
            key
            for key, callers, tenants in self._restricted
            if audience.caller in callers or audience.tenant in tenants
        ]
        if not (keys or own):
            return self._common
        extra = tuple(
            (key, told)
            for key in dict.fromkeys([*keys, *own])
            if (told := self._told(audience, key, own.get(key))).lines and told != self._common.get(key)
        )
        if not extra:
            return self._common
        return _views.get((self._serial, extra)) or _views.setdefault(
            (self._serial, extra), {**self._common, **dict(extra)}
        )

    @cached_property
    def _common(self) -> View:
        return {key: told for key in self.guidelines if (told := self._told(STRANGER, key)).lines}

    @cached_property
    def _restricted(self) -> list[tuple[ToolKey, set[str], set[str]]]:
        """The tools with lines that a stranger is not told, and all who possibly are."""
        found = []
        for key, guideline in self.guidelines.items():
            callers, tenants = set[str](), set[str]()
            for line in guideline.lines:
                if not line.private and not self._sharing.allows(STRANGER, key.name, line):
                    callers.update(line.reach.callers if line.reach else ())
                    tenants.update(line.approved_for, line.reach.tenants if line.reach else ())
            found += [(key, callers, tenants)] if callers or tenants else []
        return found

    def _told(self, audience: Audience, key: ToolKey, own: OwnLines | None = None) -> Told:
        return Told.of(self._sharing, audience, self.guidelines.get(key) or no_guideline(key, None), own)
