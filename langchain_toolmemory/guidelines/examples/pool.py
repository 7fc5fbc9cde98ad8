"""One owner's recent good calls to one tool, and the lines chosen from them.

An owner is a caller, a tenant or everyone.
"""

import glob
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from langchain_toolmemory.core.call import Call, ToolKey
from langchain_toolmemory.core.tool_spec import ToolSchema
from langchain_toolmemory.guidelines.examples.candidate import Candidate, turn_of
from langchain_toolmemory.guidelines.examples.choice import Choice, coverage
from langchain_toolmemory.guidelines.examples.listings import Listings
from langchain_toolmemory.guidelines.examples.masking import (
    GAP,
    SHARED_BY,
    blamed_words,
    words_in,
)
from langchain_toolmemory.guidelines.lines import Line
from langchain_toolmemory.rules.base import quoted
from langchain_toolmemory.rules.traits import hashed

POOL_SIZE = 48
_DOUBTS_TO_DIE = 3


class Pool(Struct, omit_defaults=True):
    candidates: list[Candidate] = []
    listings: Listings = msgspec.field(default_factory=Listings)
    shown: list[Line] = []
    """The examples, constants and corrections. They hold still until they die, or much better ones come."""
    doubts: dict[str, list[str]] = {}
    """For each line, hashes of the different failures that have pointed at it since a call like it worked."""
    failed: list[str] = []
    """The parameters of failed calls, each with a hash of its value."""
    blamed: tuple[str, list[str], list[str]] | None = None
    """The last failure's id, the words that its error repeated, and hashes of all its words."""
    seen: int = 0
    outdated: bool = False
    """Something has happened that may change the choice of lines."""

    def add_success(self, tool: ToolKey, call: Call, candidate: Candidate | None) -> None:
        if self.doubts:
            words = words_in(call.args)
            self.doubts = {
                name: own
                for name, own in self.doubts.items()
                if not any(one.partition(" ")[2] in words or one.endswith(" ") for one in own)
            }
        if candidate is None:
            return
        if self.candidates and candidate.asked is not None and (last := self.candidates[-1]).turn == candidate.turn:
            last.weight -= 0.5  # its result did not settle the request
        names = candidate.names
        self.outdated |= sum(names <= one.words for one in self.candidates) < SHARED_BY
        self.candidates.append(replace(candidate))
        if len(self.candidates) > POOL_SIZE:
            [(commonest, count)] = Counter(one.shape for one in self.candidates).most_common(1)
            alike = (one for one in self.candidates if one.shape == commonest)
            self.candidates.remove(next(alike) if count > SHARED_BY else self.candidates[0])
        if call.retry and self.blamed and self.blamed[0] == call.retry.of:
            self._add_correction(tool, candidate, *self.blamed[1:])

    def may_show_more(self, added: Candidate) -> bool:
        """Whether a word has just become common enough to show. Choosing lines is too slow to do at every call."""
        return any(sum(word in one.words for one in self.candidates) == SHARED_BY for word in added.names)

    def add_failure(self, call: Call, approved: Iterable[Line]) -> list[str]:
        """Returns the ids of the lines that it killed."""
        values = [f"{name} {hashed(str(value))}" for name, value in call.args.items()]
        self.failed, self.outdated = list(dict.fromkeys([*self.failed, *values]))[-20:], True
        words, blamed = words_in(list(call.args.values())), blamed_words(call.args, call.error or "")
        self.blamed = call.id, sorted(blamed)[:3], sorted(map(hashed, words))[:100]
        dead = []
        for line in {line.id: line for line in (*self.shown, *approved) if line.kind != "correction"}.values():
            copied = line.kind == "example" and _fits(line.text, call.args)
            if (blamed and blamed <= words_in(line.text)) or (copied and not blamed):
                doubts = self.doubts.setdefault(line.id, [])
                # A model that flails repeats one wrong name. Only copies of the line itself count more than once.
                occasion = hashed(call.id) if copied or not call.request else turn_of(call)
                doubt = f"{occasion} {min(blamed, default='')}"
                doubts += [doubt] * (doubt not in doubts)
                if len(doubts) >= _DOUBTS_TO_DIE:
                    dead.append(line)
        for line in dead:
            self.candidates = [
                one
                for one in self.candidates
                if not (blamed <= words_in(one.args) if blamed else _fits(line.text, one.args))
            ]
            self.shown = [other for other in self.shown if other.id != line.id]
            del self.doubts[line.id]
        self.listings.doubt(call)
        return [line.id for line in dead]

    def reweigh(self, call_id: str, score: float) -> None:
        if score < 0.5:
            self.remove(lambda one: one.call == call_id)
            self.shown = [line for line in self.shown if call_id not in line.calls]
        for candidate in self.candidates:
            candidate.weight += 2 * score * (candidate.call == call_id)

    def note_used(self, turn: str) -> None:
        for candidate in [one for one in self.candidates if one.turn == turn][-1:]:
            candidate.weight = max(candidate.weight, 2)

    def remove(self, gone: Callable[[Candidate], bool]) -> None:
        self.candidates = [one for one in self.candidates if not gone(one)]

    def forget(self, callers: Collection[str]) -> None:
        self.remove(lambda one: one.caller in callers)
        self.shown = [line for line in self.shown if line.teacher not in callers]
        self.doubts, self.failed, self.blamed = {}, [], None
        self.listings.forget(callers)

    def choose(self, tool: ToolKey, definition: ToolSchema | None, rejected: Collection[str]) -> None:
        old, self.outdated = [line for line in self.shown if line.id not in rejected], False
        if len(self.candidates) < SHARED_BY:
            self.shown = old
            return
        choice = Choice(tool, self.candidates, self.failed)
        constants = dict(choice.constants(definition))
        known = words_in([[path, *one.choices] for path, one in (definition.parameters if definition else {}).items()])
        examples = [line for line in old if line.kind == "example"]
        better = list(choice.varied(known, constants, rejected))
        if coverage(better) > (1.1 if self.seen > POOL_SIZE else 1) * coverage(examples):
            examples = better
        lines = [*constants.values(), *examples, *(line for line in old if line.kind == "correction")]
        self.shown = [line for line in lines if line.id not in rejected]

    def _add_correction(self, tool: ToolKey, retry: Candidate, blamed: list[str], before: list[str]) -> None:
        added = [word for word in words_in(list(retry.args.values())) if hashed(word) not in before]
        if (
            len(blamed) == len(added) == 1
            and added[0] not in (retry.asked or ())
            and re.fullmatch(r"[^\W\d]{1,80}", blamed[0] + added[0])
        ):
            line = retry.line(
                tool, "correction", f"Where {quoted(blamed[0])} failed, {quoted(added[0])} worked.", blamed[0]
            )
            others = [one for one in self.shown if one.kind == "correction" and one.parameter != blamed[0]]
            self.shown = [*(one for one in self.shown if one.kind != "correction"), *others[-7:], line]


def breaks_constant(pool: Pool, call: Call) -> bool:
    def holds(line: Line) -> bool:
        value = str(call.args.get(line.parameter))
        folders = (value[: slash.end()] for slash in re.finditer("/", value[:200]))
        return any(quoted(one, 200) in line.text for one in (value, *folders))

    return not all(holds(line) for line in pool.shown if line.kind == "value")


def _fits(example: str, args: Mapping[str, Any]) -> bool:
    """Whether the call is the example with its gaps filled."""
    pattern = "*".join(glob.escape(part) for part in example.split(GAP))
    forms = (args, *args.values()) if len(args) == 1 else (args,)
    return any(fnmatchcase(json.dumps(form, ensure_ascii=False), pattern) for form in forms)
