"""Reads the names out of a look-up's result: the tables that exist, their columns, the projects."""

import ast
import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from langchain_toolmemory.recording.side_effects import effect_of
from langchain_toolmemory.redaction.untrusted import gives_order, is_address
from langchain_toolmemory.search.terms import name_words

MAX_NAMES = 60
MORE = "and more"
"""Ends a list that is not whole."""
_LONGEST_READ = 50_000
_LISTS, _GETS = frozenset({"list", "describe"}), frozenset({"get", "show", "read", "fetch", "inspect"})
_PARTS = frozenset({"schema", "schemas", "tables", "columns", "fields"})
_QUALIFIERS = frozenset({"sql", "db", "database", "table", "index", "collection", "info"})
_PLACES = frozenset(
    {"projects", "databases", "collections", "indexes", "boards", "channels", "branches", "repos", "repositories"}
)
_PEOPLE = re.compile(r"(?i)mail|message|contact|user|people|member|customer|secret|token|credential|password|key")
_NAME_KEYS = ("name", "table_name", "column_name", "key", "slug", "title")
_is_name = re.compile(r"(?!.*\d{4})[^\W\d][\w-]{0,39}(?:[./ ][\w-]{1,30}){0,2}").fullmatch
_MARKS = re.compile(r"^\s*(?:[-*•]|\[[A-Z]+\]|\d+\.)?\s*|\s*[(:].*$")


@lru_cache(maxsize=4096)
def is_lookup(tool: str) -> bool:
    own = tool.rpartition("__")[2]
    words = set(name_words(own))
    # A noun alone is not enough: `truncate_tables` has one, and a hint may send a model to call a look-up.
    named = words & _PARTS and words <= _PARTS | _QUALIFIERS
    lists = named or words & _LISTS or (words & (_PARTS | _PLACES) and words & _GETS)
    return (
        bool(lists)
        and not words & {"and", "or"}
        and not _PEOPLE.search(own)
        and effect_of(tool, None, frozenset()) in ("reads", "unknown")
    )


def listed_names(result: Any) -> list[str]:
    """Nothing, unless nearly all of the result is names. Prose is never read."""
    if isinstance(result, str):
        result = _parsed(result) if len(result) <= _LONGEST_READ else None
    if isinstance(result, dict):
        lists = [value for value in result.values() if isinstance(value, list)]
        result = lists[0] if len(lists) == 1 else None
    if not isinstance(result, list | tuple):
        return []
    items = [_name_of(item) for item in result[:MAX_NAMES]]
    names = [
        item
        for item in items
        if isinstance(item, str) and _is_name(item) and not is_address(item) and not gives_order(item.replace("_", " "))
    ]
    return [*dict.fromkeys(names), *[MORE] * (len(names) < len(result))] if len(names) >= 0.8 * len(items) else []


def _parsed(text: str) -> Any:
    if not text.lstrip().startswith(("[{", "['", '["', "[(", "[\n", "{")):
        return [
            _MARKS.sub("", part) for part in re.split(r"\n|, ", text.strip()) if part.strip() and not part.endswith(":")
        ]
    for parse in (json.loads, ast.literal_eval):  # many tools return a list's `str`
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text)
    return None


def _name_of(item: Any) -> Any:
    if isinstance(item, dict):
        return next((item[key] for key in _NAME_KEYS if key in item), None)
    return next((part for part in item if isinstance(part, str)), None) if isinstance(item, list | tuple) else item
