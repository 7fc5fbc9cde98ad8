"""Reads an error message: what kind of failure it is, and what it says about the arguments."""

import builtins
import re
from collections.abc import Iterable
from typing import Literal, NamedTuple, Protocol, cast

from langchain_toolmemory.core.call import Status
from langchain_toolmemory.core.string_formats import stated_layout

FailureKind = Literal["arguments", "empty", "outage", "timeout", "rate_limit", "auth", "unknown_tool", "other"]
TRANSIENT: tuple[FailureKind, ...] = ("outage", "timeout", "rate_limit")

UNKNOWN_TOOL = "UnknownTool: no tool has this name."
UNPARSEABLE = "InvalidToolCall: the arguments are not valid JSON."

_READ = 600
_KIND_LENGTH = 160
_STATUS = r"(?:\b(?:http|status|code|error|returned|response)\W{0,3}|^\W*)"
_CATEGORIES: list[tuple[FailureKind, re.Pattern[str]]] = [
    (cast("FailureKind", category), re.compile(pattern))
    for category, pattern in (
        ("unknown_tool", r"unknown ?tool|toolnotfound|is not a valid tool"),
        ("arguments", r"validation ?error|invalid arguments|-32602|(positional|keyword) argument"),
        ("rate_limit", rf"rate.?limit|too many requests|quota|throttl|{_STATUS}429\b"),
        ("timeout", r"time[d ]*out(?![_\w]* (must|should))(?!_)|deadline exceeded"),
        (
            "auth",
            r"unauthori[sz]ed|unauthenticated|forbidden|permission ?(denied|error)|access denied|authenticat"
            rf"|not (logged|signed) in|(invalid|expired|missing) (api.key|token|credentials)|{_STATUS}40[13]\b",
        ),
        (
            "outage",
            r"(service|server|temporarily|currently|upstream|backend) (is )?(unavailable|down)|outage|overloaded"
            r"|connection ?(error|refused|reset|issue|failed|closed|aborted)|connecterror|econn|unreachable"
            r"|bad gateway|internal server|server error|fetch failed|(failed|unable) to connect|maintenance"
            rf"|try again later|network ?error|{_STATUS}5(0[0234]|29)\b",
        ),
        (
            "empty",
            r"not ?found|\bno [\w ]{0,40}(found|results?|matches)|no such|does ?n[o']t exist|empty result"
            rf"|{_STATUS}404\b",
        ),
        (
            "arguments",
            r"invalid|must|should be|required|missing|expect|format|malformed|unsupported|not (a )?valid|at most"
            r"|at least|out of range|too (large|long|many|big|small|high|low)|exceed|maximum|minimum|unknown"
            r"|unrecogni[sz]ed|not (allowed|supported|permitted)|pars(e|ing)|typeerror|valueerror|keyerror"
            rf"|bad request|{_STATUS}4(00|22)\b",
        ),
    )
]  # fmt: skip

_ECHOED_INPUT = re.compile(
    r"input_value=.*?, input_type=\w+|For further information visit \S+|with kwargs \{.*?\} with"
)
_VALUES = re.compile(
    r"""(?<!\w)'[^'\n]*'|"[^"\n]*"|`[^`\n]*`|[“«][^”»\n]*[”»]|\{.*\}|[^\s(\[]*[\d@/\\][^\s,;)\]]*"""
    r"|(?<=[a-z,] )[A-Z][a-z]\w*"
)
_NUMBER = re.compile(r"(?<![\w.-])-?\d[\d,]{0,14}(?:\.\d+)?(?![\w-])")
_MISSING = re.compile(
    r"missing \d+ required [\w -]*arguments?: (?P<list>.*)|^(?P<above>[\w.]+)\n\s+Field required"
    r"|(?P<before>\w+)['\"`]?(?: is (?:a )?required|: (?:Field )?required)"
    r"|[Mm]issing (?:required )?(?:argument|parameter|field|property|key)\W{1,3}(?P<after>\w+)",
    re.MULTILINE,
)
_EXPECTED_TYPE = re.compile(
    r"(?i)(?:should be|must be|expected|not of type)\W{1,4}(?:an? |of type )?(?:valid )?"
    r"(list|array|str|string|int|integer|bool|boolean|dict|dictionary|object|number|float)s?\b"
)
_TYPE_NAMES = {
    "list": "array", "str": "string", "int": "integer", "bool": "boolean", "dict": "object",
    "dictionary": "object", "float": "number",
}  # fmt: skip


class Ending(Protocol):
    @property
    def status(self) -> Status: ...
    @property
    def error(self) -> str | None: ...


class Complaint(NamedTuple):
    """What a message points at. Names in it are the tool's words, to be matched and not repeated."""

    text: str
    words: frozenset[str]
    missing: list[str]
    expected_type: str | None
    expected_layout: str | None
    numbers: list[float]


def category_of(call: Ending) -> FailureKind:
    if call.status == "timeout":
        return "timeout"
    message = (call.error or "")[:_READ].lower()
    return next((category for category, pattern in _CATEGORIES if pattern.search(message)), "other")


def kind_of(message: str, values: Iterable[object]) -> str:
    """The message on one line with its values masked, so that failures of one kind read the same."""
    text = _ECHOED_INPUT.sub("", message[:_READ])
    echoes = {value for value in values if isinstance(value, str) and len(value) > 1}
    echoes |= {word for value in echoes for word in value.split()[:50] if len(word) > 7}
    for echo in sorted(echoes, key=len, reverse=True):
        if echo.lower() in text.lower():
            text = re.sub(rf"(?i)(?<![a-z]){re.escape(echo)}(?![a-z])", "…", text)
    text = re.sub(r"…(\W{0,2}…)+", "…", _VALUES.sub("…", text))
    return " ".join(text.split())[:_KIND_LENGTH]


def error_class(message: str) -> str | None:
    """Only Python's own: any other name could have been written by a tool."""
    name = message.partition(":")[0]
    return name if name.endswith("Error") and hasattr(builtins, name) else None


def complaint_in(message: str) -> Complaint:
    text = message[: 2 * _READ]
    own = _ECHOED_INPUT.sub("", text)
    missing = []
    for found in _MISSING.finditer(own):
        missing += re.findall(r"'(\w+)'", found["list"] or "") or [found[found.lastgroup or 0].rpartition(".")[2]]
    expected = {_TYPE_NAMES.get(name.lower(), name.lower()) for name in _EXPECTED_TYPE.findall(own)}
    return Complaint(
        text=text,
        words=frozenset(re.findall(r"\w+", own.lower())),
        missing=missing[:8],
        expected_type=expected.pop() if len(expected) == 1 else None,
        expected_layout=stated_layout(own),
        numbers=[float(number.replace(",", "")) for number in _NUMBER.findall(own.replace("1 validation", ""))[:8]],
    )
