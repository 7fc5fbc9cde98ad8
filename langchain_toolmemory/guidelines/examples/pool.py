"""One owner's recent good calls to one tool, and the lines chosen from them.

An owner is a caller, a tenant or everyone.
Lines are chosen for variety, never for a request: shown the nearest call, a model copies it.
"""

import glob
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from langchain_toolmemory.core.call import Call, ToolKey
from langchain_toolmemory.core.tool_spec import ToolSchema
from langchain_toolmemory.guidelines.audience import MAX_EXAMPLES, witness_of
from langchain_toolmemory.guidelines.examples.listings import Listings
from langchain_toolmemory.guidelines.examples.masking import (
    GAP,
    KEYWORDS,
    SHARED_BY,
    Vocabulary,
    is_code,
    phrases_in,
    takes_code_or_names,
    without_private_text,
    words_in,
)
from langchain_toolmemory.guidelines.lines import Line, LineKind, Reach, line_id
from langchain_toolmemory.rules.base import Disclosure, quoted
from langchain_toolmemory.rules.dates import layout_of
from langchain_toolmemory.rules.traits import hashed
from langchain_toolmemory.search.terms import name_words

POOL_SIZE = 48
_BUDGET = 1200  # characters, or about 300 tokens
_DOUBTS_TO_DIE = 3
_PLACES = frozenset({"repo", "repository", "root", "cwd", "workdir", "workspace", "database"})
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
        constants = dict(self._constants(tool, definition))
        known = words_in([[path, *one.choices] for path, one in (definition.parameters if definition else {}).items()])
        examples = [line for line in old if line.kind == "example"]
        better = list(self._varied(tool, known, constants, rejected))
        if _coverage(better) > (1.1 if self.seen > POOL_SIZE else 1) * _coverage(examples):
            examples = better
        lines = [*constants.values(), *examples, *(line for line in old if line.kind == "correction")]
        self.shown = [line for line in lines if line.id not in rejected]

    def _constants(self, tool: ToolKey, definition: ToolSchema | None) -> Iterator[tuple[str, Line]]:
        last = self.candidates[-1]
        for name, value in last.args.items():
            declared = definition.parameters.get(name) if definition else None
            if (
                not isinstance(value, str)
                or GAP in value
                or not 0 < len(value) <= 200
                or is_code(name, value)
                or (declared and declared.choices)
            ):
                continue
            values = [str(one.args.get(name)) for one in self.candidates]
            constant, verb = set(values) == {value}, "been"
            if not constant and value.startswith("/"):  # a model overlooks the folder in an example
                value, verb = _common_folder(values), "started with"
                constant = len(value) > 1 and GAP not in value
            own = words_in(value)
            unasked = sum(not own <= set(one.asked or ()) for one in self.candidates) >= max(
                SHARED_BY, 0.9 * len(self.candidates)
            )
            # Otherwise it may be a mere habit, such as the person whom this user usually pays.
            matters = value.startswith("/") or any(
                one.startswith(f"{name} ") and one != f"{name} {hashed(value)}" for one in self.failed
            )
            # With no request to show that the user did not supply it, only the place of work is stated.
            unasked &= last.asked is not None or not _PLACES.isdisjoint(name_words(name))
            if constant and unasked and matters and (takes_code_or_names({name: value}) or not layout_of(value)):
                text = f"`{name}` has {verb} {quoted(value, 200)} in every call that worked."
                yield name, replace(_line(tool, "value", text, last), parameter=name)

    def _varied(
        self, tool: ToolKey, known: set[str], constants: Mapping[str, Line], rejected: Collection[str]
    ) -> Iterator[Line]:
        vocabulary = Vocabulary(((one.words, one.asked or ()) for one in self.candidates), known)
        options, best = [], dict[str, Candidate]()
        for one in self.candidates:
            if (text := vocabulary.shown(one.args)) not in best or one.weight > best[text].weight:
                best[text] = one
        for text, one in best.items():
            values = {name: value for name, value in one.args.items() if name not in constants}
            taught = {phrase for name in values for phrase in self._taught(name, values[name], vocabulary)} - known
            if self.failed and any(
                isinstance(value, dict) or (isinstance(value, list) and any(isinstance(item, dict) for item in value))
                for value in one.args.values()
            ):
                taught |= words_in(text)
            legible = text.count(GAP) <= max(2, len(words_in(text)) / 2)
            if legible and not any(
                name in constants and GAP in json.dumps(vocabulary.shown({name: one.args[name]}), ensure_ascii=False)
                for name in one.args
            ):
                options.append(
                    ({word for word in taught if not word[0].isdigit()}, _line(tool, "example", text, one), one.weight)
                )
        covered, room = set[str](), _BUDGET
        for _ in range(MAX_EXAMPLES):
            options = [
                one for one in options if one[0] - covered and len(one[1].text) < room and one[1].id not in rejected
            ]
            if not options:
                return
            words, line, _ = max(
                options, key=lambda one: _worth(one[0] - covered) * max(one[2], 0.25) / (len(one[1].text) + 100)
            )
            covered, room = covered | words, room - len(line.text) - 1
            yield line

    def _taught(self, name: str, value: Any, vocabulary: Vocabulary) -> set[str]:
        text = vocabulary.shown({name: value})
        if is_code(name, value):
            return phrases_in(text)
        # Shown "Asia/…", a model that knew the right name fills in a wrong one. Half a name needs a reason.
        needed = str(value).startswith("/") or any(one.startswith(f"{name} ") for one in self.failed)
        return words_in(text) & words_in(value) if needed or GAP not in text or not isinstance(value, str) else set()

    def _add_correction(self, tool: ToolKey, retry: Candidate, blamed: list[str], before: list[str]) -> None:
        added = [word for word in words_in(list(retry.args.values())) if hashed(word) not in before]
        if (
            len(blamed) == len(added) == 1
            and added[0] not in (retry.asked or ())
            and re.fullmatch(r"[^\W\d]{1,80}", blamed[0] + added[0])
        ):
            line = replace(
                _line(tool, "correction", f"Where {quoted(blamed[0])} failed, {quoted(added[0])} worked.", retry),
                parameter=blamed[0],
            )
            others = [one for one in self.shown if one.kind == "correction" and one.parameter != blamed[0]]
            self.shown = [*(one for one in self.shown if one.kind != "correction"), *others[-7:], line]


def _common_folder(paths: Sequence[str]) -> str:
    steps = zip(*(path.split("/")[:-1] for path in paths), strict=False)
    return "".join(f"{names[0]}/" for names in takewhile(lambda names: len(set(names)) == 1, steps))


def breaks_constant(pool: Pool, call: Call) -> bool:
    def holds(line: Line) -> bool:
        value = str(call.args.get(line.parameter))
        folders = (value[: slash.end()] for slash in re.finditer("/", value[:200]))
        return any(quoted(one, 200) in line.text for one in (value, *folders))

    return not all(holds(line) for line in pool.shown if line.kind == "value")


def turn_of(call: Call) -> str:
    return hashed(repr((call.conversation, call.request)))


def blamed_words(args: Any, error: str) -> set[str]:
    """The words of a call's values that its error repeats."""
    values = list(args.values()) if isinstance(args, dict) else []
    return {word for word in words_in(values) & words_in(error[:300]) if len(word) > 2 and word.lower() not in KEYWORDS}


def _line(tool: ToolKey, kind: LineKind, text: str, source: Candidate) -> Line:
    reach = Reach(frozenset([source.caller]), disclosure=int(Disclosure.CONTENT))
    return Line(
        kind,
        text,
        "from a call that worked",
        calls=[source.call],
        id=line_id(tool, text),
        reach=reach,
        successes=1,
        teacher=source.caller,
    )


def _worth(words: Collection[str]) -> float:
    return sum(0.2 if word.lower() in KEYWORDS or len(word) < 3 else 0.5 if " " in word else 1 for word in words)


def _coverage(lines: Iterable[Line]) -> float:
    return _worth({phrase for line in lines for phrase in phrases_in(line.text)})


def _fits(example: str, args: Mapping[str, Any]) -> bool:
    """Whether the call is the example with its gaps filled."""
    pattern = "*".join(glob.escape(part) for part in example.split(GAP))
    forms = (args, *args.values()) if len(args) == 1 else (args,)
    return any(fnmatchcase(json.dumps(form, ensure_ascii=False), pattern) for form in forms)
