"""The formats that an import recognises. To add one, write its file and list it in `FORMATS`.

A format whose calls are spread over several records yields `Part`s, and has an `assemble` that is given each group
of them. One with `IS_LOG` is also given the later lines of its file that no format knows.
"""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, Protocol

from langchain_toolmemory.errors import InputError
from langchain_toolmemory.importers.conversation import blocks_in
from langchain_toolmemory.importers.formats import (
    anthropic,
    bedrock,
    chat,
    claude_code,
    codex,
    gemini,
    langfuse,
    langsmith,
    otel,
    reme,
    responses,
)
from langchain_toolmemory.importers.imported_call import ImportedCall, Part, mappings_in
from langchain_toolmemory.redaction.preview import json_type


class Format(Protocol):
    NAME: str

    def matches(self, record: Mapping[str, Any]) -> bool: ...

    def read(self, record: Mapping[str, Any]) -> Iterator[ImportedCall | Part]: ...


# The first match wins.
_CONVERSATIONS: tuple[Format, ...] = (anthropic, bedrock, gemini, responses, chat)
FORMATS: tuple[Format, ...] = (langsmith, langfuse, otel, *_CONVERSATIONS, claude_code, codex, reme)
STREAMED = (
    ("resourceSpans", "scopeSpans", "spans"),
    ("batches", "scopeSpans", "spans"),
    ("batches", "instrumentationLibrarySpans", "spans"),
    ("runs",),
    ("data",),
)
"""Lists that can fill a file, by the keys that lead to them."""


class UnknownFormatError(InputError):
    def __init__(self, found: str) -> None:
        known = "; ".join(one.NAME for one in FORMATS)
        super().__init__(f"it is {found}, which cannot be imported. These can: {known}; and our own dumps")
        self.found = found


def format_of(value: Any) -> Format:
    record = value if isinstance(value, Mapping) else {}
    if foreign := _foreign(record):
        raise UnknownFormatError(foreign)
    # A conversation may carry any other field, such as the id of its trace.
    possible = _CONVERSATIONS if isinstance(record.get("messages"), list | tuple) else FORMATS
    if known := next((one for one in possible if one.matches(record)), None):
        return known
    keys = ", ".join(repr(str(key)[:30]) for key in list(record)[:6])
    raise UnknownFormatError(f"an object with {keys}" if keys else f"a JSON {json_type(value)}")


def _foreign(record: Mapping[str, Any]) -> str | None:
    """Formats that people are likely to try."""
    if "conversations" in record:
        return "a ShareGPT conversation"
    if "traceID" in record:
        return "a Jaeger trace"
    if "localEndpoint" in record:
        return "a Zipkin span"
    parts = (part for message in mappings_in(record.get("messages")) for part in mappings_in(message.get("parts")))
    for block in chain(blocks_in(record), parts):
        if "toolCallId" in block or "toolInvocation" in block:
            return "a conversation from Vercel's AI SDK"
        if "part_kind" in block:
            return "a conversation from Pydantic AI"
    return None
