"""Looks at a call through every kind of rule."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_toolmemory.core.call import Call, Mention
from langchain_toolmemory.core.tool_spec import ToolSchema
from langchain_toolmemory.rules.base import CallView, Claim, RuleKind
from langchain_toolmemory.rules.kinds import KINDS
from langchain_toolmemory.rules.traits import PRESENT, Traits, values_of


def _defined(hook: str) -> list[Any]:
    return [getattr(kind, hook) for kind in KINDS.values() if getattr(type(kind), hook) is not getattr(RuleKind, hook)]


_BY_VALUE, _BY_TEXT, _BY_MENTION, _BY_CALL = map(_defined, ("of_value", "of_text", "of_mention", "of_call"))


def view_of(
    args: Any,
    definition: ToolSchema | None,
    mentions: Mapping[str, Mention] | None = None,
    after: Sequence[str] | None = None,
) -> CallView:
    view = CallView(args, values_of(args, definition), definition, mentions or {}, after, Traits())
    traits, sizes = view.traits.of, view.traits.sizes
    for value in view.values:
        own = traits.setdefault(value.path, [])
        own.append(PRESENT)
        for of_value in _BY_VALUE:
            own += of_value(value)
        for of_text in _BY_TEXT if value.text is not None else ():
            own += of_text(value.text)
        if (size := value.size) is not None:
            known = sizes.get(value.path)
            sizes[value.path] = (min(known[0], size), max(known[1], size)) if known else (size, size)
    for path, mention in view.mentions.items():
        for of_mention in _BY_MENTION:
            traits.setdefault(path, []).extend(of_mention(mention))
    for of_call in _BY_CALL:
        for path, trait in of_call(view):
            traits.setdefault(path, []).append(trait)
    return view


def broken(claim: Claim, traits: Traits) -> bool:
    """A kind that this release does not know is never broken, so it is kept and skipped."""
    return claim.kind in KINDS and KINDS[claim.kind].broken_by(claim, traits)


def view_of_call(call: Call, definition: ToolSchema | None) -> CallView:
    return view_of(call.args, definition, call.mentions, call.after if call.caller else None)
