"""Claude Code's session logs, and the `stream-json` that it prints."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from langchain_toolmemory.core.messages import text_of
from langchain_toolmemory.importers.conversation import amount, conversation_calls
from langchain_toolmemory.importers.formats import anthropic
from langchain_toolmemory.importers.imported_call import ImportedCall, Part, first_of

NAME = "Claude Code logs"
IS_LOG = True


def matches(record: Mapping[str, Any]) -> bool:
    in_session = first_of(record, "sessionId", "session_id") and str(record.get("type")).islower()
    return bool(in_session and "type" in record) or record.get("type") in ("summary", "file-history-snapshot")


def read(record: Mapping[str, Any]) -> Iterator[Part]:
    if not isinstance(message := record.get("message"), Mapping):
        return
    session = first_of(record, "sessionId", "session_id")
    # A sub-agent's conversation is interleaved with its parent's.
    group = f"{session} {first_of(record, 'agentId', 'parent_tool_use_id') or bool(record.get('isSidechain'))}"
    milliseconds = amount(first_of(record.get("toolUseResult"), "durationMs", "totalDurationMs"))
    own = record.get("isMeta") or text_of(message.get("content")).startswith(("<local-command", "<command-"))
    role = "system" if own else message.get("role")
    for one in anthropic.translated({**message, "role": role, "timestamp": record.get("timestamp")}):
        if one["role"] == "tool":
            # The gap between two lines is no duration: it includes the wait for a person's approval.
            one["duration"] = None if milliseconds is None else milliseconds / 1000
            # A resumed session copies its history, under a new session id.
            one["uid"] = record.get("uuid") and (record["uuid"], record.get("timestamp"), one["tool_call_id"])
        yield Part(group, one | {"session": session}, one["timestamp"])


def assemble(messages: Iterable[Mapping[str, Any]]) -> Iterator[ImportedCall]:
    first = next(rest := iter(messages))
    return conversation_calls({"thread_id": first["session"]}, chain([first], rest))
