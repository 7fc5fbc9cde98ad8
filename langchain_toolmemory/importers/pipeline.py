"""Imports earlier calls. Everything is read and checked first, so that nothing is written from a broken source."""

import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import groupby, islice, repeat
from typing import Any

import msgspec

from langchain_toolmemory.admin.export import TAG, VERSION, CallLine, DumpLine, Header
from langchain_toolmemory.admin.retention import ROOM_FOR_AGENTS
from langchain_toolmemory.core.wording import counted
from langchain_toolmemory.errors import IncompatibleStoreError, InputError
from langchain_toolmemory.importers.converter import Converter
from langchain_toolmemory.importers.formats import FORMATS, Format, UnknownFormatError, format_of
from langchain_toolmemory.importers.imported_call import ImportedCall, Part
from langchain_toolmemory.importers.loader import Loader
from langchain_toolmemory.importers.sources import Records, Source, is_part_of_conversation, sources_in, unwrapped
from langchain_toolmemory.importers.spool import Spool
from langchain_toolmemory.recording.call_log import LogEntry, old_failure_kind
from langchain_toolmemory.types import Fact, Imported

_BATCH = 1000
_READING = 0.3  # its share of the time
_decode_line = msgspec.json.Decoder(DumpLine, dec_hook=lambda _, value: Fact.model_validate(value)).decode

Progress = Callable[[float], None]


def import_source(source: Any, converter: Converter, loader: Loader, on_progress: Progress) -> Imported:
    with closing(Spool()) as spool:
        try:
            skipped = _read_all(sources_in(source), spool, lambda done: on_progress(_READING * done))
        except sqlite3.Error as error:
            raise InputError(f"The temporary folder cannot hold this import: {error}. Nothing was imported.") from None
        written = 0
        for kind, items in groupby(spool.items(), key=type):
            while batch := list(islice(items, _BATCH)):
                if kind is ImportedCall:
                    loader.add_calls(converter.entries(batch))
                elif kind is CallLine:
                    loader.add_calls([LogEntry(line.call) for line in batch])
                else:
                    loader.restore(batch)
                written += len(batch)
                on_progress(_READING + (1 - _READING) * written / spool.count)
                time.sleep(ROOM_FOR_AGENTS)
    loader.publish()
    return Imported(calls=loader.calls, facts=loader.facts, already_present=loader.already_present, skipped=skipped)


def _read_all(sources: Sequence[Source], spool: Spool, on_progress: Progress) -> dict[str, str]:
    """Returns the files that gave nothing, with the reasons."""
    reasons, fruitful = {}, set[int]()
    for place, source in enumerate(sources):
        found = Counter[str]()
        try:
            records = source.records(lambda done: on_progress((place + done) / len(sources)))  # noqa: B023
            for number, item in _items(unwrapped(records), found):
                if isinstance(item, Part):
                    spool.add_part(number, place, item)
                else:
                    spool.add(item)
                    fruitful.update([] if isinstance(item, Header) else [place])
        except InputError as error:
            reason = f"{str(error).rstrip('.')}."
            # A folder may hold other things, but a file that is broken half way must not be half imported.
            if not source.in_folder or found:
                raise InputError(f"{source.name and f'{source.name}: '}{reason} Nothing was imported.") from None
            reasons[place] = f"It is {error.found}." if isinstance(error, UnknownFormatError) else reason
        else:
            listed = " and ".join(counted(count, what) for what, count in found.items())
            reasons[place] = f"It holds {listed or 'nothing'}, and no tool call with a result."
    for number, places, values in spool.groups():
        try:
            for call in FORMATS[number].assemble(values):  # type: ignore[attr-defined]
                spool.add(call)
                fruitful |= places
        except (InputError, RecursionError) as error:
            raise InputError(f"{sources[min(places)].name or 'The source'}: {error}. Nothing was imported.") from None
    skipped = {sources[place].name: reason for place, reason in reasons.items() if place not in fruitful}
    if not fruitful:
        listed = " ".join(f"{name and f'{name}: '}{reason}" for name, reason in islice(skipped.items(), 5))
        raise InputError(f"{listed} Nothing was imported.")
    return skipped


def _items(records: Records, found: Counter[str]) -> Iterator[tuple[int, ImportedCall | Part | DumpLine]]:
    """Each with the number of its format. What was recognised is counted in `found`."""
    log: Format | None = None
    for loose, run in groupby(records, key=lambda pair: not log and is_part_of_conversation(pair[1])):
        if loose:  # messages outside any conversation make one together
            numbers, messages = zip(*run, strict=True)
            run = iter([(numbers[0], {"messages": messages})])
        for number, value in run:
            try:
                if isinstance(value, Mapping) and TAG in value:
                    found["dump header" if value[TAG] == "dump" else "dump line"] += 1
                    yield 0, _dump_line(value)
                    continue
                known = _format(value, log)
                log = known if getattr(known, "IS_LOG", False) else None
                if isinstance(messages := value.get("messages"), list | tuple):
                    found.update({"conversation": 1, "message": len(messages)})
                else:
                    found[f"{known.NAME.split(' ', 1)[0]} record"] += 1
                yield from zip(repeat(FORMATS.index(known)), known.read(value))
            except UnknownFormatError as error:
                error.args = (f"Line {number}: {error}",)
                raise
            except (InputError, msgspec.ValidationError, UnicodeEncodeError, RecursionError) as error:
                raise InputError(f"Line {number}: {error}") from None


def _format(value: Any, log: Format | None) -> Format:
    try:
        return format_of(value)
    except UnknownFormatError:
        if log and isinstance(value, Mapping):  # each release of a coding agent logs new kinds of line
            return log
        raise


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
