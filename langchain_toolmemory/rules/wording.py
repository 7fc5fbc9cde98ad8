"""Our own words for what was learned. Nothing that a tool or a caller wrote passes through here unquoted."""

import json

from langchain_toolmemory.core.string_formats import TEXT, notation
from langchain_toolmemory.recording.failure_kinds import FailureKind
from langchain_toolmemory.rules.base import Rule

FAILURE_NAMES: dict[FailureKind, str] = {
    "arguments": "invalid arguments",
    "empty": "nothing found",
    "outage": "service unavailable",
    "timeout": "timeouts",
    "rate_limit": "rate limits",
    "auth": "not authorised",
    "unknown_tool": "no such tool",
    "other": "other errors",
}
_TYPE_NAMES = {
    "array": "a list", "string": "a string", "integer": "an integer", "number": "a number",
    "boolean": "true or false", "object": "an object", "null": "null",
}  # fmt: skip


def instruction(rule: Rule) -> str:
    name = f"`{rule.parameter}`"
    match rule.kind:
        case "rename":
            return f"Use `{rule.accepted[0]}`, not {name}."
        case "required":
            return f"Always pass {name}."
        case "never":
            return f"Do not pass {name}."
        case "first":
            return f"Call `{rule.accepted[0]}` first."
        case "type":
            kinds = [kind for kind in rule.accepted if kind != "integer" or "number" not in rule.accepted]
            return f"{name} must be {' or '.join(_TYPE_NAMES[kind] for kind in kinds)}."
        case "format" if TEXT in rule.accepted or "varied" in rule.accepted:
            return f"{name} fails as {' or '.join(map(notation, rule.rejected))}."
        case "format":
            return f"Write {name} as {' or '.join(map(notation, rule.accepted))}."
        case "value":
            failing = ", ".join(quoted(value) for value in rule.rejected if value != "?")
            working = ", ".join(quoted(value) for value in rule.accepted[:8] if value != "?")
            return f"{name} works with {working or 'other values'}; it fails with {failing or 'unlisted values'}."
        case _:
            bound = "at most" if rule.kind == "maximum" else "at least"
            return f"Keep {name} {bound} {rule.limit:.15g}{rule.unit and ' '}{rule.unit}."


def vague_warning(rule: Rule) -> str:
    """For a rule that is not yet this caller's to read. It names only what their own call holds."""
    if rule.kind == "required":
        return "A parameter that this tool needs is missing."
    return f"Calls that passed `{rule.parameter}` like this have failed."


def support(rule: Rule) -> str:
    if not rule.failures:
        return f"all {rule.successes} successes agree"
    callers = f"{len(rule.callers)} caller{'s' * (len(rule.callers) != 1)}"
    return f"{rule.failures} failed against it, from {callers} or more; {rule.successes} succeeded with it"


def quoted(text: str, limit: int = 120) -> str:
    line = " ".join("".join(character if character.isprintable() else " " for character in text).split())
    return json.dumps(line if len(line) <= limit else f"{line[: limit - 1]}…", ensure_ascii=False)


def rounded(value: float) -> str:
    return f"{float(f'{value:.0e}'):,.15g}"
