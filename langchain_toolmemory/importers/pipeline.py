"""Warms a memory from a file, a list of messages or a checkpointer.

The source is read twice: once to check it, so that nothing is written from a broken one, and once to write.
"""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import msgspec

from langchain_toolmemory.admin.export import TAG, VERSION, CallLine, DumpLine, Header
from langchain_toolmemory.admin.retention import ROOM_FOR_AGENTS
from langchain_toolmemory.core.json_stream import read_values
from langchain_toolmemory.core.messages import context_value, is_message
from langchain_toolmemory.errors import IncompatibleStoreError, InputError
from langchain_toolmemory.importers.converter import Converter
from langchain_toolmemory.importers.formats import calls_in
from langchain_toolmemory.importers.imported_call import ImportedCall
from langchain_toolmemory.importers.loader import Loader
from langchain_toolmemory.recording.call_log import LogEntry, old_failure_kind
from langchain_toolmemory.types import Fact, Imported

_BATCH = 1000
_decode_line = msgspec.json.Decoder(DumpLine, dec_hook=lambda _, value: Fact.model_validate(value)).decode

Progress = Callable[[float], None]


def import_source(source: Any, converter: Converter, loader: Loader, on_progress: Progress) -> Imported:
    values = _opener(source)
    try:
        _check(values(lambda done: on_progress(0.3 * done)))
    except InputError as error:
        name = f"{source}: " if isinstance(source, str | os.PathLike) else ""
        raise InputError(f"{name}{error} Nothing was imported.") from None

    for kind, items in groupby(_items(values(lambda done: on_progress(0.3 + 0.7 * done))), key=type):
        while batch := list[Any](islice(items, _BATCH)):
            if kind is ImportedCall:
                loader.add_calls(converter.entries(batch))
            elif kind is CallLine:
                loader.add_calls([LogEntry(line.call) for line in batch])
            else:
                loader.restore(batch)
            time.sleep(ROOM_FOR_AGENTS)
    loader.publish()
    on_progress(1.0)
    return Imported(calls=loader.calls, facts=loader.facts, already_present=loader.already_present)


def _check(values: Iterable[tuple[int, Any]]) -> None:
    found: Counter[str] = Counter()

    def counted() -> Iterator[tuple[int, Any]]:
        for number, value in _flattened(values):
            messages = value.get("messages") if isinstance(value, Mapping) else None
            if isinstance(messages, list | tuple):
                found.update({"conversation": 1, "message": len(messages)})
            else:
                found["message" if is_message(value) else "dump header" if context_value(value, TAG) else "record"] += 1
            yield number, value

    if not sum(not isinstance(item, Header) for item in _items(counted())):
        listed = " and ".join(f"{count:,} {what}{'s' * (count != 1)}" for what, count in found.items())
        raise InputError(f"It holds {listed or 'nothing'}, and no tool call with a result.")


def _opener(source: Any) -> Callable[[Progress], Iterable[tuple[int, Any]]]:
    if isinstance(source, str | os.PathLike):
        if Path(source).exists() and not Path(source).is_file():
            raise InputError(f"{source} is not a file. It is read twice, so it cannot be a folder or a pipe.")
        return lambda on_progress: read_values(Path(source), on_progress)
    if hasattr(source, "get_tuple"):
        return lambda _: enumerate(_threads_of(source), 1)
    if not isinstance(source, Iterable):
        raise InputError(f"Import takes a file, messages, records or a checkpointer, not {type(source).__name__}.")
    values = [source] if isinstance(source, Mapping) else list(source)
    return lambda _: enumerate(values, 1)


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


def _items(values: Iterable[tuple[int, Any]]) -> Iterator[ImportedCall | DumpLine]:
    for loose, run in groupby(_flattened(values), key=lambda pair: is_message(pair[1])):
        if loose:  # messages outside any conversation make one together
            numbers, messages = zip(*run, strict=True)
            run = iter([(numbers[0], {"messages": messages})])
        for number, value in run:
            try:
                yield from ([_dump_line(value)] if isinstance(value, Mapping) and TAG in value else calls_in(value))
            except (InputError, msgspec.ValidationError, UnicodeEncodeError, RecursionError) as error:
                raise InputError(f"Line {number}: {error}.") from None


def _flattened(values: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
    for number, value in values:
        if not isinstance(value, list):
            yield number, value
        elif value and is_message(value[0]):
            yield number, {"messages": value}
        else:
            yield from ((number, {"messages": item} if isinstance(item, list) else item) for item in value)


def _dump_line(value: Mapping[str, Any]) -> DumpLine:
    # Through the encoder, which makes null of the NaN that some programs write.
    line: DumpLine = _decode_line(msgspec.json.encode(value))
    if isinstance(line, CallLine):
        line.call.failure_kind = line.call.failure_kind or old_failure_kind(line.call.status, line.call.error)
    if isinstance(line, Header) and line.version > VERSION:
        raise IncompatibleStoreError(
            f"The dump has format version {line.version}, from a newer release; this one reads up to version "
            f"{VERSION}. Nothing was imported. Upgrade langchain-toolmemory."
        )
    return line
