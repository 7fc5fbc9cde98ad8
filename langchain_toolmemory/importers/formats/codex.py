"""Codex's rollout logs, which wrap the items of OpenAI's Responses API."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from langchain_toolmemory.core.messages import text_of
from langchain_toolmemory.importers.conversation import conversation_calls
from langchain_toolmemory.importers.formats import responses
from langchain_toolmemory.importers.imported_call import ImportedCall, Part, decoded, first_of, time_in

NAME = "Codex logs"
IS_LOG = True
_EXIT = re.compile(r"(?m)^(?:Process exited with code|Exit code:) (-?\d{1,9})$").search
_REFUSED = re.compile(
    r"[\w ]{1,30} (?:failed[:\n]|rejected by user)|failed (?:to parse|in sandbox)|unsupported call"
).match
_WALL_TIME = re.compile(r"(?m)^Wall time: (\d{1,9}(?:\.\d+)?) seconds$").search


def matches(record: Mapping[str, Any]) -> bool:
    # The first releases wrote a bare header, and then bare items.
    return {"type", "payload"} <= record.keys() or record.keys() - {"git"} == {"id", "timestamp", "instructions"}


def read(record: Mapping[str, Any]) -> Iterator[Part]:
    item, at = record.get("payload", record), time_in(record)
    if record.get("type") == "session_meta" or "instructions" in record:
        yield Part(None, {"role": "system", "session": first_of(item, "id")}, at)
    elif first_of(item, "type") == "mcp_tool_call_end":  # only this line has the server's error flag
        if first_of(first_of(item.get("result"), "Ok"), "isError") or first_of(item.get("result"), "Err"):
            yield Part(None, {"role": "system", "failed": str(item.get("call_id"))}, at)
    elif isinstance(item, Mapping) and (item is record or record.get("type") == "response_item"):
        for message in responses.translated(item):
            if message["role"] == "tool":
                # A fork copies its parent's history, with new times.
                message |= _ending(message["content"]) | {
                    "uid": len(name := str(message["tool_call_id"])) > 16 and name
                }
            elif message["role"] == "user" and text_of(message["content"]).startswith(("<", "# AGENTS.md")):
                message["role"] = "system"  # Codex's own context, which it sends as the user
            yield Part(None, message | {"timestamp": at}, at)


def assemble(messages: Iterable[Mapping[str, Any]]) -> Iterator[ImportedCall]:
    first = next(rest := iter(messages))
    return conversation_calls({"thread_id": first.get("session")}, _flagged(chain([first], rest)))


def _flagged(messages: Iterable[Mapping[str, Any]]) -> Iterator[Mapping[str, Any]]:
    failed = set()
    for message in messages:
        if "failed" in message:
            failed.add(message["failed"])
        else:
            yield {**message, "is_error": True} if str(message.get("tool_call_id")) in failed else message


def _ending(output: Any) -> dict[str, Any]:
    """A command's exit code and time are in its result: as fields, or in lines above its output."""
    if isinstance(about := first_of(result := decoded(output), "metadata"), Mapping) and "exit_code" in about:
        code, seconds, text = about["exit_code"], about.get("duration_seconds"), result.get("output")
    elif isinstance(output, str) and (exited := _EXIT(head := output[:300].partition("\nOutput:")[0])):
        code, text = int(exited[1]), output.partition("\nOutput:\n")[2]
        seconds = float(timed[1]) if (timed := _WALL_TIME(head)) else None
    else:
        return {"is_error": True} if isinstance(output, str) and _REFUSED(output) else {}
    content = f"Exit code {code}\n{text}".strip() if code else output
    return {"content": content, "is_error": bool(code), "duration": seconds}
