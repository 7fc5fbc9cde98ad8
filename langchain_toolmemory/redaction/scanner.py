"""Finds and masks secrets, by the name that they are stored under and by their own form.

Patterns run on RE2, so time is linear in the text, the user's patterns included.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import re2

from langchain_toolmemory.errors import InputError
from langchain_toolmemory.redaction.secret_names import NAME_IN_TEXT, is_secret_in_text
from langchain_toolmemory.runtime import forking

MASK = "[masked]"

_MAX_NESTING = 4
_LINE_ANCHORS = {r"\A": "^", r"\z": "$"}


class Pattern(NamedTuple):
    """If the expression has groups, the first that matched is the secret and the rest is context.

    A group called `name` is not the secret but what it is stored under.
    """

    kind: str
    expression: str
    confirms: Callable[[str], bool] | None = None


class Match(NamedTuple):
    start: int
    end: int
    kind: str


class Scanner:
    """Finds a set of patterns. Clean text, the usual case, costs one pass."""

    def __init__(self, patterns: Iterable[Pattern]) -> None:
        self._patterns = list(patterns)
        self._programs: tuple[Any, list[Any]] | None = self._compile()
        forking.reset_in_children(self)

    def reset_after_fork(self) -> None:
        # Another thread may have been inside RE2, holding a lock of these programs.
        self._programs = None
        re2.purge()

    def suspects(self, lines: str) -> bool:
        """False only if the lines are storable as they are, and `find` would find nothing in any run of them."""
        try:
            return "\0" in lines or bool(self._present(lines))
        except UnicodeEncodeError:
            return True

    def find(self, text: str) -> list[Match]:
        return sorted(match for index, program in self._present(text) for match in self._matches(index, program, text))

    def _present(self, text: str) -> list[tuple[int, Any]]:
        any_of, programs = self._programs = self._programs or self._compile()
        return [(index, programs[index]) for index in any_of.Match(text.encode()) or ()]

    def _compile(self) -> tuple[Any, list[Any]]:
        options = re2.Options()
        options.log_errors, options.max_mem = False, 64 << 20
        any_of, programs = re2.Set.SearchSet(options), []
        for pattern in self._patterns:
            try:
                programs.append(re2.compile(pattern.expression, options))
            except re2.error as error:
                raise InputError(
                    f"The pattern {pattern.expression!r} is not valid RE2, which has no look-around or "
                    f"back-references: {error}"
                ) from None
            # Texts are scanned together as lines, so what is anchored to a text must be anchored to a line.
            by_line = re.sub(r"\\.", lambda escape: _LINE_ANCHORS.get(escape[0], escape[0]), pattern.expression)
            any_of.Add(f"(?m){by_line}")
        any_of.Compile()
        return any_of, programs

    def _matches(self, index: int, program: Any, text: str, depth: int = 0) -> Iterator[Match]:
        kind, expression, confirms = self._patterns[index]
        name = program.groupindex["name"] if NAME_IN_TEXT in expression else None
        for found in program.finditer(text):
            group = next((number for number, value in enumerate(found.groups(), 1) if value and number != name), 0)
            start, end = found.span(group)
            if name and not is_secret_in_text(found[name], text[start:end]):
                if depth < _MAX_NESTING:  # a harmless name's value may hold a name that is not
                    inner = self._matches(index, program, text[start:end], depth + 1)
                    yield from (Match(start + one.start, start + one.end, kind) for one in inner)
                continue
            if start < end and (confirms is None or confirms(text[start:end])):
                yield Match(start, end, kind)


def masked(text: str, matches: Iterable[Match], limit: int | None = None) -> str:
    """Replaces the matches. `limit` cuts the original text, so a secret across the cut is masked whole."""
    pieces, position = [], 0
    for start, end, _ in matches:
        if limit is not None and start >= limit:
            break
        if start >= position:
            pieces += [text[position:start], MASK]
        position = max(position, end)
    return "".join([*pieces, text[position:limit]])


def storable(text: str) -> str:
    """PostgreSQL rejects NUL, and UTF-8 cannot hold a lone surrogate."""
    if not text.isascii():
        text = text.encode(errors="replace").decode()
    return text.replace("\0", "\ufffd")
