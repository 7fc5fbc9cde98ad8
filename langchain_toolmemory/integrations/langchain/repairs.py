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


_DISPATCH = "call_tool"  # ToolSearchMiddleware's, which takes the real tool's name and arguments


def with_repairs(
    engine: Engine, message: AIMessage, tools: Mapping[str, BaseTool | None], context: CallContext
) -> AIMessage:
    """The message itself changes, so that human approval, which reads it, sees what will really run."""
    calls, repairs, sent = [], {}, {}
    for call in message.tool_calls:
        dispatched = call["name"] == _DISPATCH and call["args"].keys() == {"name", "arguments"}
        name, args = (
            (str(call["args"]["name"]), call["args"]["arguments"]) if dispatched else (call["name"], call["args"])
        )
        if call["id"] and (repair := repair_for(engine, tools.get(name), args, context)):
            repairs[call["id"]] = repair
            sent[call["id"]] = {**call["args"], "arguments": repair["repaired"]} if dispatched else repair["repaired"]
            call = {**call, "args": sent[call["id"]]}
        calls.append(call)
    if not repairs:
        return message
    content = message.content
    if isinstance(content, list):
        content = [_repaired_block(block, sent) for block in content]
    metadata = {**message.response_metadata, _REPAIRS: repairs}
    return message.model_copy(update={"tool_calls": calls, "content": content, "response_metadata": metadata})


def repair_for(engine: Engine, tool: BaseTool | None, args: Any, context: CallContext) -> Mapping[str, Any] | None:
    repair = engine.before_call(spec_of(tool), args, context) if tool else None
    return {"original": args, "repaired": repair[0], "instructions": repair[1]} if repair else None


def _repaired_block(block: Any, sent: Mapping[str, Any]) -> Any:
    """Providers replay a call from its content block, each in a form of its own."""
    if not isinstance(block, dict) or (args := sent.get(block.get("call_id") or block.get("id") or "")) is None:
        return block

    def with_arguments(fields: dict[str, Any]) -> dict[str, Any]:
        given = [name for name in ("args", "input", "arguments", "partial_json") if name in fields]
        text = json.dumps(args, ensure_ascii=False)
        return fields | {name: text if isinstance(fields[name], str) else args for name in given}

    return with_arguments(block) | ({"extras": with_arguments(block["extras"])} if "extras" in block else {})


def repair_of(call: ToolCall, messages: Sequence[Any]) -> Mapping[str, Any] | None:
    asking = next((message for message in reversed(messages) if isinstance(message, AIMessage)), None)
    repair = asking.response_metadata.get(_REPAIRS, {}).get(call["id"]) if asking else None
    return repair if repair and repair["repaired"] == call["args"] else None  # a person may have edited it since
