"""What a model is told after a call has failed: facts that help with the next try, each once in a thread."""

import json
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

import msgspec

from langchain_toolmemory.core.call import NOWHERE, TRANSIENT
from langchain_toolmemory.core.context import Step
from langchain_toolmemory.core.messages import appended
from langchain_toolmemory.guidelines.lines import Line
from langchain_toolmemory.recording.recorder import PendingCall
from langchain_toolmemory.recording.thread_history import ThreadHistory, is_id
from langchain_toolmemory.rules.kinds import KINDS
from langchain_toolmemory.rules.schema_check import schema_violations

HINT = "Hint: "
_MOST = 3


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
