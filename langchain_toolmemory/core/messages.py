"""Reads chat messages, whether LangChain objects, their serialised forms, or OpenAI's dictionaries."""

from collections.abc import Iterable, Mapping
from typing import Any

_ROLES = {"human": "user", "ai": "assistant", "function": "tool", "developer": "system"}


def fields_of(message: Any) -> Mapping[str, Any]:
    if isinstance(message, tuple | list) and len(message) == 2:
        return {"role": message[0], "content": message[1]}
    if not isinstance(message, Mapping):
        return getattr(message, "__dict__", {})
    inner = message.get("kwargs") if "lc" in message else message.get("data")
    return {"type": message.get("type"), **inner} if isinstance(inner, Mapping) else message


def role_of(fields: Mapping[str, Any]) -> str:
    role = str(fields.get("role") or fields.get("type") or "").lower().removesuffix("messagechunk")
    return _ROLES.get(role, role)


def text_of(content: Any) -> str:
    if isinstance(content, str):
        return content
    if not isinstance(content, list):
        return ""
    texts = (block.get("text") if isinstance(block, Mapping) else block for block in content)
    return "\n".join(text for text in texts if isinstance(text, str))


def transcript(messages: Iterable[Any]) -> str:
    """What the user and the assistant said. Tool results are left out: a fetched page is nobody's fact."""
    said = ((role_of(fields), text_of(fields.get("content"))) for fields in map(fields_of, messages))
    return "\n".join(f"{role}: {text}" for role, text in said if text and role in ("user", "assistant"))
