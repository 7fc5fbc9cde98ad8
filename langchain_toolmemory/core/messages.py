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
    if not isinstance(inner, Mapping):
        return message
    path = message.get("id") if "lc" in message else None  # LangChain's JavaScript gives only the class
    return {
        "type": str(path[-1]).removesuffix("Message") if isinstance(path, list) and path else message.get("type"),
        **inner,
    }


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


def appended(content: str | list[Any], text: str) -> str | list[Any]:
    return f"{content}\n\n{text}" if isinstance(content, str) else [*content, {"type": "text", "text": text}]


def tool_result(output: Any) -> tuple[Any, bool]:
    """What the model reads of a tool's output, and whether a message around it is marked as an error."""
    if type(output) is str:
        return output, False
    if _is_tool_message(output):
        return _joined_blocks(output.content), output.status == "error"
    if is_command(output):
        messages = output.update.get("messages") if isinstance(output.update, Mapping) else None
        last = messages[-1] if isinstance(messages, list) and messages else messages
        return tool_result(last) if _is_tool_message(last) else ("<Command>", False)
    if type(output) is list and output and (_is_tool_message(output[0]) or is_command(output[0])):
        return tool_result(output[-1])
    return _joined_blocks(output), False


def is_command(value: object) -> bool:
    """LangGraph's `Command`, which steers the graph as well as answering."""
    return {"goto", "update", "resume"} <= getattr(type(value), "__dataclass_fields__", {}).keys()


def _is_tool_message(value: object) -> bool:
    return {"tool_call_id", "status", "content"} <= getattr(type(value), "__pydantic_fields__", {}).keys()


def _joined_blocks(content: Any) -> Any:
    # MCP adapters give each block a random id, which would make equal results look different.
    if type(content) is list and content and all(_is_text_block(block) for block in content):
        return text_of(content)
    return content


def _is_text_block(block: object) -> bool:
    return isinstance(block, dict) and block.get("type") == "text" and isinstance(block.get("text"), str)


def transcript(messages: Iterable[Any]) -> str:
    """What the user and the assistant said. Tool results are left out: a fetched page is nobody's fact."""
    said = ((role_of(fields), text_of(fields.get("content"))) for fields in map(fields_of, messages))
    return "\n".join(f"{role}: {text}" for role, text in said if text and role in ("user", "assistant"))


def context_value(context: object, name: str) -> Any:
    if context is None:
        return None
    return context.get(name) if isinstance(context, Mapping) else getattr(context, name, None)


def is_message(value: Any) -> bool:
    return role_of(fields_of(value)) in ("user", "assistant", "tool", "system")
