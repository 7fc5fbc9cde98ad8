"""Conversations, as OpenAI's chat messages or LangChain's."""

from collections.abc import Iterator, Mapping
from typing import Any

from langchain_toolmemory.importers.conversation import conversation_calls
from langchain_toolmemory.importers.imported_call import ImportedCall, list_in

NAME = "OpenAI chat or LangChain messages"


def matches(record: Mapping[str, Any]) -> bool:
    return "messages" in record


def read(record: Mapping[str, Any]) -> Iterator[ImportedCall]:
    return conversation_calls(record, list_in(record, "messages"), list_in(record, "tools"))
