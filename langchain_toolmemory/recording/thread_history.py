"""What has happened so far in one thread, and what that says of the next call's arguments.

It holds unmasked text, so it lives in memory only. What is stored of it is tools' names and single words of status.
"""

import json
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from langchain_toolmemory.core.call import NOWHERE, REQUEST, Mention
from langchain_toolmemory.core.context import Step
from langchain_toolmemory.core.tool_spec import leaf_name, values_by_path
from langchain_toolmemory.recording.side_effects import effect_of
from langchain_toolmemory.redaction.preview import LONG_NUMBER
from langchain_toolmemory.redaction.scanner import MASK
from langchain_toolmemory.search.terms import name_words

MAX_CHARACTERS_HELD = 200_000

_MAX_STEPS = 200
_MAX_TOOLS = 12
_LONGEST_NAME = 200
_MAX_MENTIONS = 20
_STATUS = r"""["']?: ?["']?([A-Za-z][A-Za-z_-]{2,23}(?: [a-z]{2,16}(?=["']))?)(?![\w@/=+])"""
# In order of trust: a `state` may be part of an address. A pattern is found much faster if it starts with letters.
_STATUSES = [re.compile(rf"{name}(?<!\w{name}){_STATUS}") for name in ("status", "state")]
_is_moment = re.compile(r"[\d:/. TZ+-]*[:/.-][\d:/. TZ+-]*").fullmatch


class ThreadHistory:
    __slots__ = ("_results", "_said", "_uses", "failures", "size", "succeeded", "whole")

    def __init__(self, steps: Iterable[Step | str | None] = ()) -> None:
        self._said: list[str] = []
        self._results: list[tuple[str, str]] = []
        self._uses: dict[str, tuple[tuple[str, ...], str | None]] = {}
        self.failures: list[Step] = []
        """Since the last call that may have changed something."""
        self.succeeded: tuple[str, ...] = ()
        self.whole, self.size = True, 0
        for step in steps:
            self.add(step)

    def add(self, step: Step | str | None) -> None:
        """A call, something that a person said, or None for a part that is lost."""
        if isinstance(step, str):
            if self.whole and (said := step.lower()) not in self._said[-1:]:
                self._said.append(said)
                self.size += len(said)
        elif step and step.failure:
            self.failures = [*self.failures[-9:], step]
        elif step:
            self._add_success(step)
        if step is None or self.size > MAX_CHARACTERS_HELD or len(self._results) > _MAX_STEPS:
            self._said, self._results, self.whole, self.size = [], [], False, 0
            self._uses = {name: (tools, None) for name, (tools, _) in list(self._uses.items())[-_MAX_STEPS:]}

    def before(self, tool: str) -> tuple[str, ...]:
        """The other tools that have succeeded, latest last."""
        at = self.succeeded.index(tool) if tool in self.succeeded else len(self.succeeded)
        return self.succeeded[:at] + self.succeeded[at + 1 :]

    def failed_before(self, tool: str, args: Any) -> list[Step]:
        return [step for step in self.failures if step.tool == tool and step.args == args]

    def mentions(self, args: Any, request: str | None = None) -> dict[str, Mention]:
        """For each id or name in the arguments. Among the items of a list, one that came from nowhere counts."""
        found: dict[str, Mention] = {}
        said = [*self._said, request.lower()] if request else self._said
        for path, name in _names_in(args):
            if path not in found or found[path].source != NOWHERE:
                tools, result = self._uses.get(name) or ((), None)
                source = self._source(name, said) if self.whole and said else ""
                found[path] = Mention(source, tools, _status_in(result) if result else "")
        return found

    def _add_success(self, step: Step) -> None:
        if self.succeeded[-1:] != (step.tool,):
            self.succeeded = (*self.before(step.tool), step.tool)[-_MAX_TOOLS:]
        if self.failures and effect_of(step.tool, None, frozenset()) != "reads":
            self.failures = []
        result = step.result if step.result is None or len(step.result) <= MAX_CHARACTERS_HELD else None
        names = _names_in(step.args)
        subject = next((name for path, name in names if is_id(path)), names[0][1]) if names else None
        for _, name in names:  # a status in the result is that of the call's subject alone
            tools = self._uses.pop(name, ((), None))[0]
            if tools[-1:] != (step.tool,):
                tools = (*[tool for tool in tools[-3:] if tool != step.tool], step.tool)
            self._uses[name] = tools, result if name == subject else None
        if result is None:
            self.add(None)
        else:
            self._results.append((step.tool, result))
            self.size += len(result)

    def _source(self, name: str, said: list[str]) -> str:
        bare = name.lstrip("#@")
        if len(bare) < 3 or bare == MASK:
            return ""
        lower = bare.lower()
        if any(lower in text for text in said):
            return REQUEST
        escaped = json.dumps(bare)[1:-1]
        exact = next((tool for tool, text in self._results if escaped in text), None)
        return exact or next((tool for tool, text in self._results if lower in text.lower()), NOWHERE)


def _status_in(result: str) -> str:
    for pattern in _STATUSES:
        if found := set(pattern.findall(result)):
            return found.pop().lower() if len(found) == 1 else ""
    return ""


def _names_in(args: Any) -> list[tuple[str, str]]:
    """The values that could be an id or a name: not sentences, dates or quantities."""
    return [
        (path, str(value))
        for path, value in values_by_path(args)
        if (type(value) is str and 0 < len(value) <= _LONGEST_NAME and value.count(" ") < 3 and not _is_moment(value))
        or (type(value) is int and abs(value) < LONG_NUMBER and is_id(path))
    ][:_MAX_MENTIONS]


@lru_cache(maxsize=4096)
def is_id(path: str) -> bool:
    return not {"id", "ids", "uuid", "number", "email", "sku"}.isdisjoint(name_words(leaf_name(path))[-1:])
