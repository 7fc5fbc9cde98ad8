"""Hints for a name that does not exist: the correction that worked, the names that do, or where to find them."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from langchain_toolmemory.core.call import ToolKey
from langchain_toolmemory.core.context import Step
from langchain_toolmemory.core.tool_spec import ToolSpec, is_name
from langchain_toolmemory.guidelines.edition import View
from langchain_toolmemory.guidelines.examples.masking import KEYWORDS, blamed_words, words_in
from langchain_toolmemory.guidelines.table_names import Listing, listings_in
from langchain_toolmemory.recording.listed_names import MORE, is_lookup, listed_names
from langchain_toolmemory.recording.side_effects import effect_of
from langchain_toolmemory.rules.base import quoted
from langchain_toolmemory.search.terms import name_words

# The group holds the word for what is missing.
_MISSING = re.compile(
    r"(?i)(?:no such|unknown|invalid|unrecogni[sz]ed) (\w+)|(.{0,40})(?:not found|does ?n[o']t exist|not valid)"
)
_SYNONYMS = {"relation": "table", "field": "column", "identifier": "column"}
_LONGEST_LIST = 400
_FEW_TABLES = 16
_ASK = "Do not answer yet: call the {} tool"


def name_hints(
    tool: ToolKey,
    args: Any,
    error: str,
    view: View,
    steps: Sequence[Step | str | None],
    offered: Mapping[str, ToolSpec],
) -> list[str]:
    """`offered` has the tools by the names that the model knows."""
    if not (missing := _MISSING.search(error[:1000])) or not (blamed := blamed_words(args, error)):
        return []
    own = view[tool].lines if tool in view else ()
    if corrections := [line.text for line in own if line.kind == "correction" and line.parameter in blamed]:
        return corrections[:1]
    nouns = _nouns(words_in(missing[1] or missing[2]))
    lookups = {name: one for name, one in offered.items() if one.key != tool and _only_looks(one, tool)}
    names = {one.key.name for one in lookups.values()}
    asked = (step for step in steps if isinstance(step, Step) and step.tool in names)
    listings = [*listings_in(view, tool), *(one for step in asked for one in _listings_of(step))]
    known = words_in([*(line.text for line in own if line.kind == "example"), *(one.names for one in listings)])
    near = _near(blamed, known - words_in(MORE))
    if (lookup := _lookup_for(nouns, lookups)) is None:
        return near

    # Each look-up is asked for once: told to make it again, a small model loops. Told less firmly, it gives up.
    answered = {one.subject.lower(): one for one in listings if one.tool == lookups[lookup].key.name}
    tables = _tables_in(listings) if "column" in nouns and _required(lookups[lookup]) else []
    subjects = [table for table in tables if words_in(table) <= words_in(args)] or [""]
    unread = [subject for subject in subjects if subject.lower() not in answered]
    if unread and (unread[0] or not (near or answered or blamed <= known)):
        return [f"It may have another name. {_ASK.format(lookup)}{unread[0] and f' for {unread[0]}'}."]
    # A model keeps to the table whose name sounds right, so it would never come to know the others.
    unread = [table for table in tables if table.lower() not in answered]
    if unread and len(tables) <= _FEW_TABLES and not blamed <= known:
        return [f"It may be in another table. {_ASK.format(lookup)} for {unread[0]}."]
    found = " ".join(one.text for subject in subjects if (one := answered.get(subject.lower())) and one.names)
    return near or [found] * (0 < len(found) <= _LONGEST_LIST)


def _nouns(words: Iterable[str]) -> set[str]:
    return {_SYNONYMS.get(noun := word.lower().removesuffix("s"), noun) for word in words}


def _only_looks(other: ToolSpec, failed: ToolKey) -> bool:
    name = other.key.name
    if other.key.source != failed.source or not is_lookup(name):
        return False
    # In `shuffle_table_list`, the first word is the verb.
    return name_words(name)[2:][-1:] != ["list"] and effect_of(name, other.definition, frozenset()) != "writes"


def _required(tool: ToolSpec) -> list[str]:
    parameters = tool.definition.parameters if tool.definition else {}
    return [path for path, one in parameters.items() if one.required and is_name(path)]


def _lookup_for(nouns: set[str], lookups: Mapping[str, ToolSpec]) -> str | None:
    """One for columns may take a table. Any other must need no argument, which rules out `list_item_for_sale`."""

    def fits(name: str) -> bool:
        words = _nouns(name_words(name))
        if "column" in nouns:
            return "column" in words or ("list" not in words and bool(words & {"describe", "schema"}))
        return bool(words & nouns - {"list"}) and not _required(lookups[name])

    return min(filter(fits, lookups), key=lambda name: ("list" not in name, len(name)), default=None)


def _listings_of(step: Step) -> Iterator[Listing]:
    values = step.args.values() if isinstance(step.args, dict) else ()
    names = "" if step.failure else ", ".join(listed_names(step.result))
    for subject in [value for value in values if isinstance(value, str)] or [""]:
        yield Listing(step.tool, subject, names)


def _tables_in(listings: Iterable[Listing]) -> list[str]:
    lists = (one.names for one in listings if "table" in one.tool.lower() and not one.subject)
    return sorted({name.strip('"') for names in lists for name in names.split(", ")} - {"", MORE})


def _near(blamed: Collection[str], names: Collection[str]) -> list[str]:
    known = {word.lower(): word for word in sorted(names) if word.lower() not in KEYWORDS}
    return [
        f"Known names close to {quoted(word)}: {', '.join(known[one] for one in near)}."
        for word in sorted(blamed)[:2]
        if known.get(word.lower()) != word and (near := get_close_matches(word.lower(), known, 3, 0.65))
    ]
