"""What the middleware does about a mistake: repairs the call beforehand, or explains the failure afterwards."""

import json
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool

from langchain_toolmemory.agent.profile import profile_of
from langchain_toolmemory.core.messages import text_of
from langchain_toolmemory.core.outcome import outcome_of
from langchain_toolmemory.learning.checks import findings, repair_for
from langchain_toolmemory.learning.failures import category_of
from langchain_toolmemory.parts import Parts
from langchain_toolmemory.store.recorder import Draft

HINT = "Hint: "

_REPAIRS = "toolmemory_repairs"
_MESSAGES_READ = 200
_FINDINGS_TOLD = 3


def repaired(parts: Parts, message: AIMessage, tools: Mapping[str, BaseTool], caller: str | None) -> AIMessage:
    """The message itself changes, so that human approval, which reads it, sees what will really run."""
    calls, repairs = [], {}
    for call in message.tool_calls:
        profile = profile_of(tools[call["name"]]) if call["name"] in tools and call["id"] else None
        rules = parts.shelf.stock.in_force(profile.key) if profile else []
        if (
            profile
            and rules
            and (repair := repair_for(rules, call["args"], profile.definition, parts.audience(caller)))
        ):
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


def hints(parts: Parts, draft: Draft, call: ToolCall, messages: Sequence[Any]) -> list[str]:
    told = []
    if category_of(draft) not in ("outage", "rate_limit"):
        rules, args = (
            parts.shelf.stock.in_force(draft.tool),
            parts.recorder.logged_args(call["name"], call["args"]),
        )
        found = findings(rules, args, draft.definition, parts.audience(draft.identity.caller), draft.after)
        told = [finding.message for finding in found[:_FINDINGS_TOLD]]
    if _failed_before(call, messages[-_MESSAGES_READ:]):
        told.append("This exact call has already failed in this conversation.")
    return told


def nearest_tool(name: str, real: Sequence[str]) -> list[str]:
    by_lower = {other.lower(): other for other in real}
    return [
        f"The nearest real tool is `{by_lower[match]}`."
        for match in get_close_matches(name.lower()[:200], by_lower, 1, 0.5)
    ]


def _failed_before(call: ToolCall, messages: Sequence[Any]) -> bool:
    same: set[str | None] = set()
    for message in messages:
        if isinstance(message, AIMessage):  # some providers reuse ids, so only the latest request counts
            same = {
                other["id"]
                for other in message.tool_calls
                if (other["name"], other["args"]) == (call["name"], call["args"])
            }
        elif isinstance(message, ToolMessage) and message.tool_call_id in same and looks_failed(message):
            return True
    return False


def looks_failed(message: ToolMessage) -> bool:
    # By its start and end alone, since a long thread has many to look at.
    text = text_of(message.content)
    return message.status == "error" or f"\n{HINT}" in text[-1000:] or outcome_of(text[:1000]).status != "success"
