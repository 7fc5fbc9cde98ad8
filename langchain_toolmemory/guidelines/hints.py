"""What a model is told after a call has failed: facts that help with the next try, each once in a thread."""

import json
import re
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

import msgspec

from langchain_toolmemory.core.call import NOWHERE, TRANSIENT
from langchain_toolmemory.core.context import Step
from langchain_toolmemory.core.messages import appended
from langchain_toolmemory.guidelines.edition import View
from langchain_toolmemory.guidelines.examples.masking import KEYWORDS, words_in
from langchain_toolmemory.guidelines.examples.pool import blamed_words
from langchain_toolmemory.guidelines.lines import Line
from langchain_toolmemory.recording.listed_names import is_lookup, listed_names
from langchain_toolmemory.recording.recorder import PendingCall
from langchain_toolmemory.recording.thread_history import ThreadHistory, is_id
from langchain_toolmemory.rules.base import quoted
from langchain_toolmemory.rules.kinds import KINDS
from langchain_toolmemory.rules.schema_check import schema_violations
from langchain_toolmemory.search.terms import name_words

HINT = "Hint: "
_MOST = 3
_MISSING = re.compile(r"(?i)no such|not found|does ?n[o']t exist|unknown|invalid|unrecogni[sz]ed|not valid")


def hints_for(
    pending: PendingCall, args: Any, rules: Sequence[Line], names: Sequence[str], steps: Sequence[Step | str | None]
) -> list[str]:
    """`rules` are the lines that the call broke, and `names` what `name_hints` found."""
    if pending.failure_kind in TRANSIENT:
        return []
    covered = {path for line in rules if line.claim for path in KINDS[line.claim.kind].covers(line.claim)}
    schema = [text for path, _, text in schema_violations(args, pending.definition) if path not in covered]
    unsourced = [
        f"This `{path.removesuffix('[]')}` is in none of the user's messages or the earlier results."
        for path, mention in (pending.mentions or {}).items()
        if pending.failure_kind == "empty" and mention.source == NOWHERE and is_id(path) and path not in covered
    ]
    earlier = [step.result for step in steps if isinstance(step, Step) and step.failure and step.result]
    repeated = ThreadHistory(steps).failed_before(pending.tool.name, args)
    # A validator's own message says what the schema does, and better.
    facts = [
        *(line.text for line in rules),
        *([] if "Validation" in (pending.error or "")[:60] else schema),
        *([] if rules else names),
        *unsourced,
    ]
    told = [text for text in facts if not any(text in one or json.dumps(text)[1:-1] in one for one in earlier)][:_MOST]
    if any(step.failure not in TRANSIENT for step in repeated):
        told += ["This exact call has already failed in this conversation.", *([] if told else schema[:1])]
    return told


def name_hints(
    pending: PendingCall, args: Any, view: View, steps: Sequence[Step | str | None], tools: Sequence[str]
) -> list[str]:
    """For a name that does not exist: the correction that worked, the nearest known names, or where to find them."""
    error = pending.error or ""
    if not (missing := _MISSING.search(error)) or not (blamed := blamed_words(args, error)):
        return []
    own = view[pending.tool].lines if pending.tool in view else ()
    if corrections := [line.text for line in own if line.kind == "correction" and line.parameter in blamed]:
        return corrections[:1]
    lists = [
        line.text.partition("returned: ")[2]
        for key, told in view.items()
        if key.origin == pending.tool.origin
        for line in told.lines
        if line.kind == "names"
    ]
    listed = [
        name
        for step in steps
        if isinstance(step, Step) and not step.failure and is_lookup(step.tool)
        for name in listed_names(step.result)
    ]
    known = {
        word.lower(): word
        for word in sorted(words_in([*lists, *listed, *(line.text for line in own if line.kind == "example")]))
        if word.lower() not in KEYWORDS
    }
    hints = [
        f"Known names close to {quoted(word)}: {', '.join(known[one] for one in near)}."
        for word in sorted(blamed)[:2]
        if known.get(word.lower()) != word and (near := get_close_matches(word.lower(), known, 3, 0.65))
    ]
    nouns = {
        word.lower().removesuffix("s") for word in words_in(error[max(missing.start() - 30, 0) : missing.end() + 30])
    }
    nouns = {"describe", "schema", "column", "field"} if nouns & {"column", "field"} else nouns - {"list"}
    lookups = [
        name
        for name in tools
        if is_lookup(name)
        and name != pending.tool.name
        and nouns & {word.removesuffix("s") for word in name_words(name)}
    ]
    lookups.sort(key=lambda name: ("list" not in name, len(name)))
    return hints or [f"`{name}` returns the names that exist." for name in lookups[:1]]


def nearest_tool(name: str, real: Sequence[str]) -> list[str]:
    by_lower = {other.lower(): other for other in real}
    return [
        f"The nearest real tool is `{by_lower[match]}`."
        for match in get_close_matches(name.lower()[:200], by_lower, 1, 0.5)
    ]


def repair_note(rules: Sequence[str]) -> str:
    return f"Note: the arguments were corrected before the call. {' '.join(rules)}"


def hinted(content: str | list[Any], hint: str) -> str | list[Any]:
    """`content` is text, or content blocks."""
    if isinstance(content, str):
        return _with_hint(content, hint)
    if len(content) == 1 and isinstance(block := content[0], dict) and isinstance(block.get("text"), str):
        return [{**block, "text": _with_hint(block["text"], hint)}]
    return appended(content, hint)


def _with_hint(result: str, hint: str) -> str:
    """A result that is JSON stays JSON: an object gains a key, and anything else is left as it is."""
    try:
        value = msgspec.json.decode(result)
    except (ValueError, RecursionError):
        return f"{result}\n\n{hint}"
    if not isinstance(value, dict):
        return result
    return f'{result.rstrip()[:-1]}{", " if value else ""}"toolmemory": {json.dumps(hint)}}}'
