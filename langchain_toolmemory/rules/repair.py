"""Rewrites a call into the form that works, only where its meaning cannot change."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

from langchain_toolmemory.core.string_formats import fits, format_of, is_date, reads_one_way, rewritten_date
from langchain_toolmemory.core.tool_spec import MAX_PATH_DEPTH, ToolSchema, child_path
from langchain_toolmemory.redaction.preview import json_type
from langchain_toolmemory.rules.base import Rule, offends
from langchain_toolmemory.rules.evidence import values_of

_PAIRS_TO_RENAME = 2
# With a space or any other mark in it, a text could be several items. So could a range, or a word for all or none.
_ONE_ITEM = re.compile(r"[\w@./#-]+|https?://[^\s,;|]+")
_NOT_AN_ITEM = re.compile(r"(?i)all|any|none|null|nil|n/a|-|\d+(-|\.\.)\d+")
_PLAIN_INTEGER = re.compile(r"0|-?[1-9]\d{0,14}")


def repaired(
    args: dict[str, Any], rules: Iterable[Rule], definition: ToolSchema | None, caller: str | None
) -> tuple[dict[str, Any], list[Rule]]:
    """A copy of the arguments, and the rules that changed it."""
    by_path: dict[str, list[Rule]] = {}
    for rule in rules:
        if rule.failures and rule.kind in ("rename", "type", "format"):
            by_path.setdefault(rule.parameter, []).append(rule)
    applied: list[Rule] = []

    def visit(value: Any, path: str, depth: int) -> Any:
        for rule in by_path.get(path, ()):
            declared = definition.parameters.get(path) if definition else None
            if rule.kind == "type" and declared and json_type(value) in declared.types:
                continue  # the tool takes both types, and may read them differently
            if rule.kind != "rename" and (fixed := _converted(value, rule, caller in rule.callers)) is not None:
                value = fixed
                applied.append(rule)
        if depth < MAX_PATH_DEPTH and isinstance(value, list):
            return [visit(item, f"{path}[]", depth + 1) for item in value]
        if depth < MAX_PATH_DEPTH and isinstance(value, dict):
            result: dict[str, Any] = {}
            for key, item in value.items():
                renames = [rule for rule in by_path.get(child_path(path, key), ()) if rule.kind == "rename"]
                if len(renames) == 1 and renames[0].failures >= _PAIRS_TO_RENAME:
                    [name] = renames[0].accepted
                    if name not in value and name not in result:
                        key = name
                        applied.append(renames[0])
                result[key] = visit(item, child_path(path, key), depth + 1)
            return result
        return value

    result = visit(args, "", 0) if by_path else args
    return result, list({id(rule): rule for rule in applied}.values())


def _converted(value: Any, rule: Rule, own_lesson: bool) -> Any:
    accepted, given = [form for form in rule.accepted if form != "null"], values_of({"value": value}, None)[0]
    if len(accepted) != 1 or not offends(rule, given):
        return None
    if fits(format_of(value) if rule.kind == "format" else json_type(value), rule.worked):
        return None
    [wanted] = accepted
    if rule.kind == "format":
        date = rewritten_date(value, wanted) if is_date(wanted) else None
        return date if date and (own_lesson or reads_one_way(date, wanted)) else None
    if isinstance(value, str) and wanted in ("array", "object"):
        with suppress(ValueError, RecursionError):
            parsed = msgspec.json.decode(value)
            if isinstance(parsed, list if wanted == "array" else dict):
                return parsed
    if wanted == "array" and isinstance(value, str):
        return [value] if _ONE_ITEM.fullmatch(value) and not _NOT_AN_ITEM.fullmatch(value) else None
    if wanted == "array" and type(value) in (int, float, dict) and value:
        return [value]
    if wanted == "integer" and isinstance(value, float) and value.is_integer():
        return int(value)
    if wanted in ("integer", "number") and isinstance(value, str) and _PLAIN_INTEGER.fullmatch(value):
        return int(value)
    return None
