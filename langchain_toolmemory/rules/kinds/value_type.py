"""A parameter of the wrong JSON type."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from langchain_toolmemory.core.tool_spec import ToolSchema
from langchain_toolmemory.redaction.preview import json_type
from langchain_toolmemory.rules.base import CallView, Claim, Fix, Ground, RuleKind, ToolFacts, rewritten
from langchain_toolmemory.rules.error_parsing import ParsedError
from langchain_toolmemory.rules.traits import Traits, Value, Worked

TYPE = "type:"

_EXPECTED = re.compile(
    r"(?i)(?:should be|must be|expected|expects|not of type|cannot be interpreted as)\W{1,4}(?:an? "
    r"|of type )?(?:valid )?"
    r"(list|array|str|string|int|integer|bool|boolean|dict|dictionary|object|number|float)s?\b(?! (?:of|between"
    r"|from|greater|less|with))"
)
_JSON_NAMES = {
    "list": "array",
    "str": "string",
    "int": "integer",
    "bool": "boolean",
    "dict": "object",
    "dictionary": "object",
    "float": "number",
}
_IN_WORDS = {
    "array": "a list", "string": "a string", "integer": "an integer", "number": "a number",
    "boolean": "true or false", "object": "an object",
}  # fmt: skip
# With a space or any other mark in it, a text could be several items. So could a range, or a word for all or none.
_ONE_ITEM = re.compile(r"[\w@./#-]+|https?://[^\s,;|]+")
_NOT_AN_ITEM = re.compile(r"(?i)all|any|none|null|nil|n/a|-|\d+(-|\.\.)\d+")
_PLAIN_INTEGER = re.compile(r"0|-?[1-9]\d{0,14}")
_HABIT = 4


def _is(given: str, wanted: str) -> bool:
    return given == wanted or (given, wanted) == ("integer", "number")


class ValueType(RuleKind):
    """`rejects` matters only for null, which is often how a model leaves a parameter out."""

    name = "type"
    prefixes = (TYPE,)
    supersedes = ("text_form", "date_layout", "failing_word", "source")
    several_at_once = one_answer = True

    def of_value(self, value: Value) -> Iterable[str]:
        return (TYPE + value.type,) if value.type else ()

    def stated(self, call: CallView, error: ParsedError, worked: Worked) -> Iterator[tuple[Claim, Ground]]:
        floats = {value.path for value in call.values if value.type == "number"}
        for value in (value for value in call.values if value.type):
            said = error.about(value.path) or (error.text if floats == {value.path} else "")
            expected = {_JSON_NAMES.get(name.lower(), name.lower()) for name in _EXPECTED.findall(said)}
            expected &= set(_IN_WORDS) if error.about(value.path) else {"integer"}
            declared = call.declared(value.path)
            allowed = set(declared.types if declared else ())
            if any(_is(value.type, one) for one in allowed or expected):
                continue
            if len(wanted := expected or (allowed - {"null"}) & set(_IN_WORDS)) == 1 and (
                expected or error.kind == "arguments"
            ):
                yield Claim(self.name, value.path, tuple(wanted), (value.type,)), "stated" if expected else "schema"

    def retried(self, fix: Fix, path: str) -> Iterator[Claim]:
        before, after = set(fix.before.named(path, TYPE)), set(fix.after.traits.named(path, TYPE))
        declared = fix.after.declared(path)
        if (
            len(after) == 1
            and "null" not in after
            and before - after
            and not (declared and before <= set(declared.types))
        ):
            yield Claim(self.name, path, tuple(after), tuple(before - after))

    def settle(self, claim: Claim, tool: ToolFacts) -> Claim | None:
        worked = tool.worked.named(claim.parameter, TYPE)
        if not all(_is(one, claim.accepts[0]) for one in worked.keys() - {"null"}) or set(claim.rejects) <= set(worked):
            return None
        return replace(claim, rejects=("null",) if "null" in claim.rejects and "null" not in worked else ())

    def broken_by(self, claim: Claim, traits: Traits) -> bool:
        given = traits.named(claim.parameter, TYPE)
        return any(one in claim.rejects if one == "null" else not _is(one, claim.accepts[0]) for one in given)

    def sentence(self, claim: Claim) -> str:
        return f"`{claim.parameter}` must be {_IN_WORDS[claim.accepts[0]]}{', not null' * bool(claim.rejects)}."

    def repair(self, claim: Claim, args: dict[str, Any], definition: ToolSchema | None, *, own: bool) -> dict[str, Any]:
        declared = definition.parameters.get(claim.parameter) if definition else None
        allowed = declared.types if declared else []  # the tool takes these, and may read each differently

        def convert(value: Any) -> Any:
            return value if json_type(value) in allowed else _converted(value, claim.accepts[0])

        return dict(rewritten(args, claim.parameter, convert))

    def suspicion(self, path: str, trait: str, failures: int, tool: ToolFacts) -> str | None:
        usual, given = tool.worked.named(path, TYPE), trait.removeprefix(TYPE)
        numeric = {given, *usual} <= {"integer", "number", "null"}
        habit = len(usual) == 1 and sum(usual.values()) >= (4 * _HABIT if given == "null" else _HABIT) and not numeric
        if (failures and (usual or failures > 1) and (given != "null" or usual)) or (
            habit and not tool.worked.times_absent(path)
        ):
            return f"`{path}` has never worked as {_IN_WORDS.get(given, given)}." if usual or numeric else None
        return None


def _converted(value: Any, wanted: str) -> Any:
    if isinstance(value, str) and wanted in ("array", "object"):
        with suppress(ValueError, RecursionError):
            if isinstance(parsed := msgspec.json.decode(value), list if wanted == "array" else dict):
                return parsed
    if wanted == "array" and isinstance(value, str):
        return [value] if _ONE_ITEM.fullmatch(value) and not _NOT_AN_ITEM.fullmatch(value) else value
    if wanted == "array" and type(value) in (int, float, dict) and value:
        return [value]
    if wanted == "integer" and isinstance(value, float) and value.is_integer():
        return int(value)
    if wanted in ("integer", "number") and isinstance(value, str) and _PLAIN_INTEGER.fullmatch(value):
        return int(value)
    return (
        {"true": True, "false": False}.get(value.lower(), value)
        if wanted == "boolean" and isinstance(value, str)
        else value
    )


KIND = ValueType()
