"""Chooses what to show from some good calls: the values that never change, and a few examples.

Examples are chosen for variety, never for a request: shown the nearest call, a model copies it.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from langchain_toolmemory.core.call import ToolKey
from langchain_toolmemory.core.tool_spec import ToolSchema
from langchain_toolmemory.guidelines.audience import MAX_EXAMPLES
from langchain_toolmemory.guidelines.examples.candidate import Candidate
from langchain_toolmemory.guidelines.examples.masking import (
    GAP,
    KEYWORDS,
    SHARED_BY,
    Vocabulary,
    is_code,
    phrases_in,
    takes_code_or_names,
    words_in,
)
from langchain_toolmemory.guidelines.lines import Line
from langchain_toolmemory.rules.base import quoted
from langchain_toolmemory.rules.dates import layout_of
from langchain_toolmemory.rules.traits import hashed
from langchain_toolmemory.search.terms import name_words

_BUDGET = 1200  # characters, or about 300 tokens
_PLACES = frozenset({"repo", "repository", "root", "cwd", "workdir", "workspace", "database"})


class Choice(NamedTuple):
    tool: ToolKey
    candidates: Sequence[Candidate]
    failed: Sequence[str]
    """As in `Pool`."""

    def constants(self, definition: ToolSchema | None) -> Iterator[tuple[str, Line]]:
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
                yield name, last.line(self.tool, "value", text, name)

    def varied(self, known: set[str], constants: Mapping[str, Line], rejected: Collection[str]) -> Iterator[Line]:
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
                    (
                        {word for word in taught if not word[0].isdigit()},
                        one.line(self.tool, "example", text),
                        one.weight,
                    )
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


def _common_folder(paths: Sequence[str]) -> str:
    steps = zip(*(path.split("/")[:-1] for path in paths), strict=False)
    return "".join(f"{names[0]}/" for names in takewhile(lambda names: len(set(names)) == 1, steps))


def _worth(words: Collection[str]) -> float:
    return sum(0.2 if word.lower() in KEYWORDS or len(word) < 3 else 0.5 if " " in word else 1 for word in words)


def coverage(lines: Iterable[Line]) -> float:
    return _worth({phrase for line in lines for phrase in phrases_in(line.text)})
