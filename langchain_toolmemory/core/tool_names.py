"""The tool names that options declare. One that fits no tool is probably misspelt, so it is never passed over.

Tools arrive long after the options do, so this cannot be an error at the time of the declaration.
"""

import fnmatch
from collections.abc import Iterable
from difflib import get_close_matches
from fnmatch import fnmatchcase

from cachebox import LRUCache

from langchain_toolmemory.errors import warn_once

_MAX_SEEN = 10_000


def misspelt(name: str, real: Iterable[str]) -> str | None:
    """The real name that this one was probably meant to be. `get_x` is not a misspelling of `set_x`."""
    alike = {other.lower(): other for other in real if other[:1].lower() == name[:1].lower()}
    return next((alike[match] for match in get_close_matches(name.lower(), alike, 1, 0.83)), None)


class ToolNames:
    """The names, or globs, given to one option."""

    def __init__(self, option: str, names: Iterable[str] = ()) -> None:
        self._option = option
        self.patterns: frozenset[str] = frozenset()
        self._unmatched: set[str] = set()
        self._seen: LRUCache[str, tuple[list[str], list[str]]] = LRUCache(_MAX_SEEN)
        self.add(names)

    def add(self, names: Iterable[str], *, real: bool = False) -> None:
        """`real` names were read off the tools themselves."""
        if new := set(names) - self.patterns:
            self._unmatched |= set() if real else new
            self.patterns |= new
            self._seen.clear()

    def __contains__(self, tool: str) -> bool:
        return bool(self.patterns and self._compare(tool)[0])

    def meant_for(self, tool: str) -> list[str]:
        """The names that match it, and those that look like its misspelling. For options where too much is safe."""
        if not self.patterns:
            return []
        exact, near = self._compare(tool)
        return [*exact, *(name for name in near if name in self._unmatched)]

    def note(self, tools: Iterable[str]) -> None:
        """Takes in real tools' names, together, so that none is taken for the misspelling of another."""
        if self._unmatched:
            listed = list(tools)
            self._unmatched -= {name for name in list(self._unmatched) if fnmatch.filter(listed, name)}
            for tool in listed:
                self._compare(tool)

    def warn_of_unmatched(self) -> None:
        for name in sorted(self._unmatched):
            warn_once(f"{self._option} names {name!r}, which matches no tool seen so far. Check its spelling.")

    def _compare(self, tool: str) -> tuple[list[str], list[str]]:
        if (found := self._seen.get(tool)) is None:
            exact = [name for name in self.patterns if name == tool or fnmatchcase(tool, name)]
            self._unmatched.difference_update(exact)
            near = [] if exact else [name for name in list(self._unmatched) if misspelt(name, [tool])]
            for name in near:
                warn_once(f"{self._option} names {name!r}, which matches no tool seen so far. Did you mean {tool!r}?")
            found = self._seen[tool] = exact, near
        return found
