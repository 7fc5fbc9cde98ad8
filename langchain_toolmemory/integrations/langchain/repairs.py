"""Writes a repair into the model's message, in each place that a provider replays it from."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, ToolCall
from langchain_core.tools import BaseTool

from langchain_toolmemory.core.context import CallContext
from langchain_toolmemory.engine import Engine
from langchain_toolmemory.integrations.langchain.tool_spec import spec_of

_REPAIRS = "toolmemory_repairs"


def with_repairs(engine: Engine, message: AIMessage, tools: Mapping[str, BaseTool], context: CallContext) -> AIMessage:
    """The message itself changes, so that human approval, which reads it, sees what will really run."""
    calls, repairs = [], {}
    for call in message.tool_calls:
        tool = tools.get(call["name"]) if call["id"] else None
        if tool and (repair := engine.before_call(spec_of(tool), call["args"], context)):
            repairs[str(call["id"])] = {"original": call["args"], "repaired": repair[0], "instructions": repair[1]}
            call = {**call, "args": repair[0]}
        calls.append(call)
    if not repairs:
        return message
    content = message.content
    if isinstance(content, list):
        content = [_repaired_block(block, repairs) for block in content]
    metadata = {**message.response_metadata, _REPAIRS: repairs}
    return message.model_copy(update={"tool_calls": calls, "content": content, "response_metadata": metadata})


def _repaired_block(block: Any, repairs: Mapping[str, Any]) -> Any:
    """Providers replay a call from its content block, each in a form of its own."""
    if not isinstance(block, dict) or not (repair := repairs.get(block.get("call_id") or block.get("id") or "")):
        return block

    def with_arguments(fields: dict[str, Any]) -> dict[str, Any]:
        given = [name for name in ("args", "input", "arguments", "partial_json") if name in fields]
        text = json.dumps(repair["repaired"], ensure_ascii=False)
        return fields | {name: text if isinstance(fields[name], str) else repair["repaired"] for name in given}

    return with_arguments(block) | ({"extras": with_arguments(block["extras"])} if "extras" in block else {})


def repair_of(call: ToolCall, messages: Sequence[Any]) -> Mapping[str, Any] | None:
    asking = next((message for message in reversed(messages) if isinstance(message, AIMessage)), None)
    repair = asking.response_metadata.get(_REPAIRS, {}).get(call["id"]) if asking else None
    return repair if repair and repair["repaired"] == call["args"] else None  # a person may have edited it since
