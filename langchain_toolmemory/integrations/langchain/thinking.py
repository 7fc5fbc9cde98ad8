"""Keeps Claude's thinking blocks valid when what we add to a conversation changes.

A block is bound to the tools and the messages before it, and is rejected if they differ on replay. So each reply is
stamped with a digest of what we had added to its request, and a block whose stamp no longer holds is left out.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import xxhash
from langchain_core.messages import AIMessage

from langchain_toolmemory.core.digests import text_digest
from langchain_toolmemory.core.messages import text_of
from langchain_toolmemory.integrations.langchain.tool_spec import OPTIONS

_STAMP = "toolmemory_prefix"
_THINKING = frozenset({"thinking", "redacted_thinking", "reasoning_content", "reasoning"})
_UNBOUND_MODEL = re.compile(r"claude-(?:[a-z]+-)?[1-4]\b").search


class Replay(NamedTuple):
    messages: list[Any]
    stamp: str
    """For the reply to these messages."""


def replayable(
    messages: Sequence[Any], additions: str, stamp_at: Callable[[int], str | None] = lambda _: None
) -> Replay:
    """`additions` stands for ours to the tools. `stamp_at` answers by position, for replies that have no stamp."""
    digest, valid = xxhash.xxh3_64(additions.encode()), list(messages)
    turn = next((at for at in reversed(range(len(messages))) if messages[at].type == "human"), 0)
    for position, message in enumerate(messages):
        if type(message.content) is str and not (message.additional_kwargs or OPTIONS in message.response_metadata):
            continue  # as most are
        if message.type == "human" and OPTIONS in message.response_metadata:
            digest.update(text_digest(text_of(message.content)))
        elif thinks(message) and (message.response_metadata.get(_STAMP) or stamp_at(position)) != digest.hexdigest():
            digest.update(b"-")  # later blocks are bound to this one's absence
            # Older models bind nothing, but need their thinking until the turn ends.
            if position < turn or not _UNBOUND_MODEL(_model_of(message)):
                valid[position] = _without_thinking(message)
    return Replay(valid, digest.hexdigest())


def stamped(message: AIMessage, stamp: str) -> AIMessage:
    if not thinks(message):
        return message
    return message.model_copy(update={"response_metadata": {**message.response_metadata, _STAMP: stamp}})


def thinks(message: Any) -> bool:
    if message.type != "ai" or (type(message.content) is str and not message.additional_kwargs):
        return False
    provider = message.response_metadata.get("model_provider")
    if provider not in (None, "anthropic") and "claude" not in _model_of(message) and "bedrock" not in provider:
        return False  # other providers' reasoning is not bound, and some require it
    return "thinking" in message.additional_kwargs or any(map(_is_thinking, message.content))


def _is_thinking(block: object) -> bool:
    if not isinstance(block, dict):
        return False
    if block.get("type") == "non_standard":
        return _is_thinking(block.get("value"))
    return block.get("type") in _THINKING and not str(block.get("id")).startswith("rs_")  # OpenAI's


def _model_of(message: AIMessage) -> str:
    return str(message.response_metadata.get("model_name") or message.response_metadata.get("model") or "").lower()


def _without_thinking(message: AIMessage) -> AIMessage:
    content = message.content
    content = content if isinstance(content, str) else [block for block in content if not _is_thinking(block)]
    extra = {name: value for name, value in message.additional_kwargs.items() if name != "thinking"}
    return message.model_copy(update={"content": content, "additional_kwargs": extra})
