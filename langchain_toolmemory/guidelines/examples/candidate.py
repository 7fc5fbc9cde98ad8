"""A call that worked, and that an example may be made of."""

import re
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from langchain_toolmemory.core.call import Call, ToolKey
from langchain_toolmemory.guidelines.audience import witness_of
from langchain_toolmemory.guidelines.examples.masking import (
    without_private_text,
    words_in,
)
from langchain_toolmemory.guidelines.lines import Line, LineKind, content_line
from langchain_toolmemory.rules.traits import hashed

_EMPTY = re.compile(r"(?i)\W*(?:none|null|no \w+(?: \w+)? (?:found|matched)|no (?:results?|rows|matches))?\W*")
_PROBE = re.compile(
    r"(?i)sqlite_(?:master|schema)|information_schema|pg_catalog|^\W*(?:pragma|show|describe) |^select 1\W*$"
)


class Candidate(Struct, array_like=True):
    call: str
    caller: str
    turn: str
    """A hash of the conversation and its request."""
    args: dict[str, Any]
    asked: list[str] | None
    """Its words that the request had. None if there was no request."""
    weight: float
    words: frozenset[str] = frozenset()

    @property
    def shape(self) -> frozenset[str]:
        return self.words.difference(self.asked or ())

    @property
    def names(self) -> set[str]:
        return {word for word in self.words if not word[0].isdigit()}

    def line(self, tool: ToolKey, kind: LineKind, text: str, parameter: str = "") -> Line:
        return replace(
            content_line(tool, kind, text, "from a call that worked", self.call, self.caller), parameter=parameter
        )

    @staticmethod
    def of(call: Call) -> "Candidate | None":
        empty = call.output is not None and len(output := str(call.output)) < 40 and _EMPTY.fullmatch(output)
        if empty or (call.score is not None and call.score < 0.5) or not (args := without_private_text(call)):
            return None
        if any(isinstance(value, str) and _PROBE.search(value) for value in args.values()):
            return None
        said = {word.lower() for word in words_in(call.request)}
        words = frozenset(words_in(args))
        asked = sorted(word for word in words if word.lower() in said) if call.request else None
        weight = 1 + bool(call.retry and call.retry.changed) + 2 * (call.score or 0)
        return Candidate(call.id, witness_of(call.caller or call.id).caller, turn_of(call), args, asked, weight, words)


def turn_of(call: Call) -> str:
    return hashed(repr((call.conversation, call.request)))
