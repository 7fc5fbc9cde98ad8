"""The names that a look-up keeps returning, so that no thread has to find them again."""

from collections.abc import Collection, Iterator

from msgspec import Struct

from langchain_toolmemory.core.call import Call, ToolKey
from langchain_toolmemory.core.tool_spec import is_name
from langchain_toolmemory.guidelines.audience import witness_of
from langchain_toolmemory.guidelines.examples.masking import GAP
from langchain_toolmemory.guidelines.lines import Line, content_line
from langchain_toolmemory.recording.listed_names import MORE, listed_names
from langchain_toolmemory.redaction.scanner import MASK
from langchain_toolmemory.rules.base import quoted

_MAX_LISTINGS = 24
_BUDGET = 1600  # characters


class NameList(Struct, array_like=True):
    names: list[str]
    caller: str
    call: str
    times: int = 1


class Listings(Struct, omit_defaults=True):
    by_subject: dict[str, NameList] = {}
    """The subject is the call's one argument, such as a table's name, or empty."""
    changed: bool = False
    """A list has differed from the one before it."""

    def add(self, call: Call) -> None:
        if call.names is None or (subject := subject_of(call)) is None:
            return
        listed, old = call.names.splitlines(), self.by_subject.get(subject)
        names = [name for name in listed if MASK not in name and GAP not in name and "[" not in name]
        names += [MORE] * (0 < len(names) < len(listed) and MORE not in names)
        if old and old.names == names:
            old.times += 1
            return
        self.changed |= old is not None
        self.by_subject.pop(subject, None)
        if names and len(self.by_subject) < _MAX_LISTINGS:
            self.by_subject[subject] = NameList(names, witness_of(call.caller or call.id).caller, call.id)

    def doubt(self, failure: Call) -> None:
        for subject in (value for value in failure.args.values() if isinstance(value, str)):
            self.by_subject.pop(subject, None)

    def forget(self, callers: Collection[str]) -> None:
        self.by_subject = {subject: one for subject, one in self.by_subject.items() if one.caller not in callers}

    def lines(self, tool: ToolKey) -> Iterator[Line]:
        # Once one list has come back the same, and none has changed, a first answer is trusted too.
        steady, room = not self.changed and any(one.times > 1 for one in self.by_subject.values()), _BUDGET
        for subject, one in self.by_subject.items():
            names = ", ".join(name if is_name(name) or name == MORE else quoted(name) for name in one.names)
            text = f"For {quoted(subject)} it has returned: {names}." if subject else f"It has returned: {names}."
            if (steady or one.times > 1) and len(text) < room:
                room -= len(text)
                yield content_line(tool, "names", text, "from a look-up", one.call, one.caller)


def subject_of(call: Call) -> str | None:
    """None unless it is a look-up that takes at most one name."""
    values = list(call.args.values()) if isinstance(call.args, dict) else []
    subject = values[0] if values else ""
    if call.names is None or len(values) > 1 or not isinstance(subject, str):
        return None
    return subject if not subject or listed_names([subject.lstrip("/")]) else None
