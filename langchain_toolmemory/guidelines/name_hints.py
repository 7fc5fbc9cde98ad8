"""Hints for a name that does not exist: the correction that worked, the names that do, or where to find them."""

import re
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from typing import Any

from langchain_toolmemory.core.call import ToolKey
from langchain_toolmemory.core.context import Step
from langchain_toolmemory.guidelines.edition import View
from langchain_toolmemory.guidelines.examples.masking import KEYWORDS, blamed_words, words_in
from langchain_toolmemory.guidelines.table_names import Listing, listings_in
from langchain_toolmemory.recording.listed_names import is_lookup, listed_names
from langchain_toolmemory.rules.base import quoted
from langchain_toolmemory.search.terms import name_words

_MISSING = re.compile(r"(?i)no such|not found|does ?n[o']t exist|unknown|invalid|unrecogni[sz]ed|not valid")
_PARTS = frozenset({"column", "field"})
_LONGEST_LIST = 400
_FEW_TABLES = 16
_ASK = "Do not answer yet: call the {} tool"


def name_hints(
    tool: ToolKey, args: Any, error: str, view: View, steps: Sequence[Step | str | None], offered: Sequence[str]
) -> list[str]:
    if not (missing := _MISSING.search(error)) or not (blamed := blamed_words(args, error)):
        return []
    own = view[tool].lines if tool in view else ()
    if corrections := [line.text for line in own if line.kind == "correction" and line.parameter in blamed]:
        return corrections[:1]
    around = error[max(missing.start() - 30, 0) : missing.end() + 30]
    nouns = {word.lower().removesuffix("s") for word in words_in(around)}
    asked = [step for step in steps if isinstance(step, Step) and is_lookup(step.tool)]
    listings = [*listings_in(view, tool.origin), *map(_listing_of, asked)]
    lookup = _lookup_for(nouns, [name for name in offered if name != tool.name])
    answered = {one.subject.lower(): one for one in listings if one.tool == lookup}
    # A missing column belongs to one of the known tables that the call names.
    tables = sorted(words_in([one.names for one in listings if not one.subject])) if nouns & _PARTS else []
    subjects = sorted(words_in(args).intersection(tables)) or [""]
    examples = [line.text for line in own if line.kind == "example"]
    known = words_in([*examples, *(one.names for one in listings)])
    near = _near(blamed, known)

    # Each look-up is asked for once: told to make it again, a small model loops. Told less firmly, it gives up.
    unread = [subject for subject in subjects if subject.lower() not in answered]
    if lookup and unread and (unread[0] or not (near or answered or blamed <= known)):
        return [f"It may have another name. {_ASK.format(lookup)}{unread[0] and f' for {unread[0]}'}."]
    # A model keeps to the table whose name sounds right, so it would never come to know the others.
    unread = [table for table in tables if table.lower() not in answered]
    if lookup and unread and len(tables) <= _FEW_TABLES and not blamed <= known:
        return [f"It may be in another table. {_ASK.format(lookup)} for {unread[0]}."]
    found = [one for subject in subjects if (one := answered.get(subject.lower())) and one.names]
    if near or not found or sum(len(one.names) for one in found) > _LONGEST_LIST:
        return near
    return [" ".join(one.text for one in found)]


def _listing_of(step: Step) -> Listing:
    values = list(step.args.values()) if isinstance(step.args, dict) else []
    subject = values[0] if len(values) == 1 and isinstance(values[0], str) else ""
    return Listing(step.tool, subject, "" if step.failure else ", ".join(listed_names(step.result)))


def _lookup_for(nouns: Collection[str], tools: Sequence[str]) -> str | None:
    wanted = {"describe", "schema", *_PARTS} if _PARTS.intersection(nouns) else set(nouns) - {"list"}
    fitting = [
        name
        for name in filter(is_lookup, tools)
        if wanted & {word.removesuffix("s") for word in name_words(name)}
        and name_words(name)[2:][-1:] != ["list"]  # in `shuffle_table_list`, the first word is the verb
    ]
    return min(fitting, key=lambda name: ("list" not in name, len(name)), default=None)


def _near(blamed: Collection[str], names: Collection[str]) -> list[str]:
    known = {word.lower(): word for word in sorted(names) if word.lower() not in KEYWORDS}
    return [
        f"Known names close to {quoted(word)}: {', '.join(known[one] for one in near)}."
        for word in sorted(blamed)[:2]
        if known.get(word.lower()) != word and (near := get_close_matches(word.lower(), known, 3, 0.65))
    ]
