"""Opens what an import is given, as streams of records with their line numbers."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from langchain_toolmemory.core.json_stream import read_values
from langchain_toolmemory.core.messages import fields_of, is_message
from langchain_toolmemory.errors import InputError
from langchain_toolmemory.importers.formats import STREAMED, UnknownFormatError, responses

_OTHER_FILES = {
    ".csv": "CSV", ".tsv": "TSV", ".parquet": "Parquet", ".xlsx": "Excel", ".zip": "ZIP", ".pb": "protobuf",
    ".yaml": "YAML", ".yml": "YAML", ".db": "database", ".sqlite": "database", ".md": "Markdown", ".html": "HTML",
}  # fmt: skip

# Spans and the lines of logs have a "type" that can read like a message's role.
_NOT_OF_MESSAGES = frozenset({"traceId", "trace_id", "sessionId", "subtype", "message"})

Records = Iterator[tuple[int, Any]]


class Source(NamedTuple):
    name: str
    """Empty unless it is a file."""
    records: Callable[[Callable[[float], None]], Records]
    in_folder: bool = False


def sources_in(source: Any) -> list[Source]:
    if isinstance(source, str | os.PathLike):
        return _files(Path(source))
    if hasattr(source, "get_tuple"):
        return [Source("", lambda _: enumerate(_threads_of(source), 1))]
    if not isinstance(source, Iterable):
        raise InputError(f"Import takes files, messages, records or a checkpointer, not {type(source).__name__}.")
    values = iter([source] if isinstance(source, Mapping) else source)
    first = list(islice(values, 1))
    if first and isinstance(first[0], str | os.PathLike):
        return [file for path in chain(first, values) for file in _files(Path(path))]
    return [Source("", lambda _: enumerate(map(_as_data, chain(first, values)), 1))]


def is_part_of_conversation(value: Any) -> bool:
    fields = fields_of(value)
    if "messages" in fields or ("role" not in fields and not _NOT_OF_MESSAGES.isdisjoint(fields)):
        return False
    return is_message(value) or responses.is_item(fields) or "parts" in fields


def unwrapped(records: Records) -> Records:
    """Takes records out of the lists and pages that hold them."""
    for number, value in records:
        if isinstance(value, Mapping) and isinstance(value.get("data"), list) and "messages" not in value:
            value = value["data"]
        if not isinstance(value, list):
            yield number, value
        elif value and is_part_of_conversation(value[0]):
            yield number, {"messages": value}
        else:
            yield from ((number, {"messages": item} if isinstance(item, list) else item) for item in value)


def _files(path: Path) -> list[Source]:
    if not path.is_dir():
        return [Source(str(path), partial(_read, path))]
    found = sorted(
        file
        for file in path.rglob("*")
        if file.is_file() and not any(part[0] == "." for part in file.relative_to(path).parts)
    )
    if not found:
        raise InputError(f"{path} holds no file. Nothing was imported.")
    return [Source(str(file), partial(_read, file), in_folder=True) for file in found]


def _read(path: Path, on_progress: Callable[[float], None]) -> Records:
    started = False
    try:
        for record in read_values(path, on_progress, STREAMED):
            started = True
            yield record
    except InputError:
        if not started and path.is_file() and (kind := _OTHER_FILES.get(path.suffix.lower())):
            raise UnknownFormatError(f"a {kind} file") from None
        raise


def _as_data(value: Any) -> Any:
    """The runs, traces and items of an SDK are pydantic models."""
    dump = getattr(value, "model_dump", None) or getattr(value, "dict", None)
    if not dump or (is_part_of_conversation(value) and "content" in fields_of(value)):
        return value
    children = getattr(value, "child_runs", None)  # LangSmith leaves them out of a dump
    return dump() | ({"child_runs": list(map(_as_data, children))} if children else {})


def _threads_of(checkpointer: Any) -> Iterator[dict[str, Any]]:
    users: dict[tuple[str, str], Any] = {}
    for saved in checkpointer.list(None):
        where = saved.config["configurable"]
        key = where["thread_id"], where.get("checkpoint_ns", "")
        users[key] = users.get(key) or saved.metadata.get("user_id")
    for (thread_id, namespace), user in users.items():
        latest = checkpointer.get_tuple({"configurable": {"thread_id": thread_id, "checkpoint_ns": namespace}})
        messages = latest.checkpoint["channel_values"].get("messages")
        if isinstance(messages, list):
            yield {"thread_id": thread_id, "user_id": user, "timestamp": latest.checkpoint["ts"], "messages": messages}
