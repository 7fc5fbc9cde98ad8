"""The YAML file that carries an operator's decisions, notes and pins from one store to another. It holds no calls."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import yaml
from msgspec import Meta, Struct
from msgspec.structs import replace

from langchain_toolmemory.core.call import ToolKey
from langchain_toolmemory.core.caller import safe_name
from langchain_toolmemory.errors import InputError
from langchain_toolmemory.guidelines.audience import STRANGER, Sharing
from langchain_toolmemory.guidelines.lines import SHOWN_KINDS, Decision, Line, home_of, line_id
from langchain_toolmemory.guidelines.publisher import MAX_NOTE, note_of, operators_text, publish, set_note
from langchain_toolmemory.guidelines.repository import ToolState
from langchain_toolmemory.redaction.scanner import Scanner
from langchain_toolmemory.rules.base import Claim
from langchain_toolmemory.rules.kinds import KINDS
from langchain_toolmemory.rules.traits import Traits
from langchain_toolmemory.rules.view import broken

FROM_FILE = "file"
_LARGEST = 10 << 20
_LONGEST_LINE = 2000
_Text = Annotated[str, Meta(max_length=MAX_NOTE, pattern=r"\S")]


class RuleEntry(Struct, omit_defaults=True, forbid_unknown_fields=True):
    kind: str
    parameter: str = ""
    accepts: list[str] = []
    rejects: list[str] = []

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"A rule's kind is one of {', '.join(KINDS)}, not {self.kind!r}")
        try:
            KINDS[self.kind].sentence(self.claim)
            broken(self.claim, Traits({self.parameter: ["type:number"]}, {self.parameter: (0, 0)}))
            home_of(self.claim)
        except (LookupError, ValueError):
            raise ValueError(f"A {self.kind} rule cannot have accepts: {self.accepts}") from None

    @property
    def claim(self) -> Claim:
        return Claim(self.kind, self.parameter, tuple(self.accepts), tuple(self.rejects))


class LineEntry(Struct, omit_defaults=True, forbid_unknown_fields=True):
    text: Annotated[str, Meta(max_length=_LONGEST_LINE, pattern=r"\S")]
    rule: RuleEntry | None = None
    kind: Literal["figures", "quote", "summary", "value", "names", "example", "correction"] = "summary"
    parameter: str = ""
    id: str = ""
    """Only where there is no rule to derive it from."""
    tenants: list[_Text] = []

    @staticmethod
    def of(line: Line) -> "LineEntry":
        if claim := line.claim:
            rule = RuleEntry(claim.kind, claim.parameter, list(claim.accepts), list(claim.rejects))
            return LineEntry(line.text, rule, tenants=sorted(line.approved_for))
        kind: Any = line.kind if line.kind in ("figures", "quote", *SHOWN_KINDS) else "summary"
        return LineEntry(line.text, None, kind, line.parameter, line.id, sorted(line.approved_for))

    def line(self, tool: ToolKey, scanner: Scanner) -> Line:
        line = Line(
            self.kind,
            operators_text(self.text, scanner, _LONGEST_LINE),
            "approved in a file",
            approved=True,
            approved_for=frozenset(self.tenants),
        )
        if self.rule is None:
            return replace(line, parameter=self.parameter, id=self.id or line_id(tool, self.text))
        claim = self.rule.claim
        return replace(line, kind="rule", parameter=home_of(claim), id=line_id(tool, claim), claim=claim)


class ToolEntry(Struct, omit_defaults=True, forbid_unknown_fields=True):
    tool: _Text
    origin: str = ""
    note: _Text | None = None
    approved: list[LineEntry] = []
    rejected: list[str] = []
    pinned: list[LineEntry] | None = None

    @property
    def key(self) -> ToolKey:
        return ToolKey(safe_name(self.tool), safe_name(self.origin))


class GuidelineFile(Struct, forbid_unknown_fields=True):
    toolmemory_guidelines: Literal["1"]
    tools: list[ToolEntry]


def entry_of(state: ToolState, sharing: Sharing) -> ToolEntry:
    shown, decisions = state.guideline, state.decisions
    note = note_of(shown)
    approved = [one.line for one in decisions.values() if one.line and not one.disputed]
    entry = ToolEntry(*state.key, note.text if note else None)
    entry.approved = [LineEntry.of(line) for line in sorted(approved, key=lambda line: (line.parameter, line.id))]
    entry.rejected = sorted(name for name, one in decisions.items() if one.line is None)
    if shown and shown.pinned:
        public = sharing.lines_for(STRANGER, shown)
        entry.pinned = [
            LineEntry.of(line) for line in shown.lines if line is not note and (line.approved or line in public)
        ]
    return entry


def take_up(entry: ToolEntry, state: ToolState, scanner: Scanner) -> None:
    """What was decided in this store stays, unless the file decides it otherwise."""
    pinned = [one.line(state.key, scanner) for one in entry.pinned or ()]
    lines = [*(line for line in pinned if line.claim), *(one.line(state.key, scanner) for one in entry.approved)]
    state.decisions = {name: one for name, one in state.decisions.items() if not one.from_file}
    state.decisions |= {line.id: Decision(line, from_file=True) for line in lines}
    state.decisions |= {name: Decision(from_file=True) for name in entry.rejected}
    note, text = note_of(state.guideline), operators_text(entry.note or "", scanner)
    if text != (note.text if note else "") and (text or (note and note.evidence.endswith(f" {FROM_FILE}"))):
        set_note(state, text, FROM_FILE)
    shown, notes = state.guideline, list(filter(None, [note_of(state.guideline)]))
    if entry.pinned is not None:
        if not (shown and shown.pinned and shown.lines == [*notes, *pinned]):
            publish(state, [*notes, *pinned], None, FROM_FILE, pinned=True)
    elif shown and shown.pinned and shown.author == FROM_FILE and not state.published:
        publish(state, notes, None, FROM_FILE)


def write_file(path: Path, entries: Iterable[ToolEntry]) -> None:
    if path.is_file() and path.stat().st_size and path.suffix not in (".yaml", ".yml"):
        raise InputError(f"{path} exists and is not a YAML file. Name another.")
    tools = [entry for entry in entries if entry != ToolEntry(entry.tool, entry.origin)]
    contents = {"toolmemory_guidelines": 1, "tools": msgspec.to_builtins(tools)}
    try:
        path.write_text(yaml.safe_dump(contents, sort_keys=False, allow_unicode=True, width=1000), encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def read_file(path: Path) -> list[ToolEntry]:
    lines = {"$": 1}
    try:
        if path.stat().st_size > _LARGEST:
            raise InputError(f"{path} is larger than {_LARGEST >> 20} MB. Nothing was loaded.")
        root = yaml.compose(path.read_bytes(), yaml.SafeLoader)
        entries = msgspec.convert(_plain(root, "$", lines, set()) if root else {}, GuidelineFile).tools
        if not entries:
            raise msgspec.ValidationError("It names no tool")
        seen = set()
        for place, entry in enumerate(entries):
            if entry.key in seen:
                raise msgspec.ValidationError(f"{entry.tool} is listed twice - at `$.tools[{place}]`")
            seen.add(entry.key)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        raise InputError(f"{path}, line {mark.line + 1 if mark else 1}: {error.problem}. Nothing was loaded.") from None
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{path} is not YAML text in UTF-8 or UTF-16. Nothing was loaded.") from None
    except msgspec.ValidationError as error:
        problem, _, at = str(error).partition(" - at ")
        where, unknown = at.strip("`") or "$", re.search(r"unknown field `(.*)`", problem)
        number = lines.get(f"{where}.{unknown[1]}" if unknown else where, 1)
        raise InputError(f"{path}, line {number}: {problem}. Nothing was loaded.") from None
    return entries


def _plain(node: yaml.Node, where: str, lines: dict[str, int], seen: set[int]) -> Any:
    """Every scalar stays text, so that `no` and `1.10` mean what they say. It notes the line of each value."""
    lines[where] = node.start_mark.line + 1
    if id(node) in seen:
        raise yaml.MarkedYAMLError(problem="aliases are not supported", problem_mark=node.start_mark)
    seen.add(id(node))
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, f"{where}[{place}]", lines, seen) for place, item in enumerate(node.value)]
    if not isinstance(node, yaml.MappingNode):
        return node.value
    fields = {}
    for key, value in node.value:
        if not isinstance(key.value, str) or key.value in fields:
            raise yaml.MarkedYAMLError(problem="this key is repeated, or is not a name", problem_mark=key.start_mark)
        fields[key.value] = _plain(value, f"{where}.{key.value}", lines, seen)
    return {name: value for name, value in fields.items() if value != ""}
