"""Streams the JSON values of a file, each with its line number: JSON Lines or one document, plain or gzip."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import ijson

from langchain_toolmemory.errors import InputError

MAX_LINE = 64_000_000

_CHUNK = 1 << 16
_HEAD_LINES = 300


def read_values(
    path: Path, on_progress: Callable[[float], None], lists: Sequence[Sequence[str]] = ()
) -> Iterator[tuple[int, Any]]:
    """The items of a top-level array come one by one, so a long file never sits in memory.

    So do those of a document that only wraps one of `lists`, each of which is given as the keys that lead to it.
    """
    try:
        with path.open("rb") as raw:
            size = max(path.stat().st_size, 1)
            binary: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            for count, item in enumerate(_values(io.TextIOWrapper(binary, encoding="utf-8-sig"), lists)):
                if count % 256 == 0:
                    on_progress(raw.tell() / size)
                yield item
    except UnicodeDecodeError:
        raise InputError("The file is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"The file cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def _values(text: IO[str], lists: Sequence[Sequence[str]]) -> Iterator[tuple[int, Any]]:
    number, first = 1, text.readline(16 * _CHUNK)
    while first.isspace():
        number, first = number + 1, text.readline(16 * _CHUNK)
    if not first:
        raise InputError("The file is empty.")
    if first.strip() == "{" or ((first.lstrip().startswith("[") or _prefix(first, lists)) and not _whole(first)):
        yield from _document(first, text, number, lists)
        return
    line = first if first.endswith("\n") else first + text.readline(MAX_LINE)
    while line:
        if len(line) >= MAX_LINE:
            raise InputError(f"Line {number} is longer than the limit of {MAX_LINE:,} characters.")
        if not line.isspace():
            try:
                yield number, json.loads(line.lstrip("\ufeff"))  # files joined with cat keep their marks
            except (ValueError, RecursionError) as error:
                raise InputError(
                    f"Line {number} is not valid JSON: {getattr(error, 'msg', 'it is nested too deeply')}."
                ) from None
        number, line = number + 1, text.readline(MAX_LINE)


def _whole(line: str) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True


def _prefix(head: str, lists: Sequence[Sequence[str]]) -> str:
    """Where the items are, in ijson's notation."""
    for keys in lists:
        if re.match(rf'\s*\{{\s*"{keys[0]}"\s*:\s*\[', head) and all(f'"{key}"' in head for key in keys):
            return ".".join(f"{key}.item" for key in keys)
    return "item" if head.lstrip().startswith("[") else ""


def _document(first: str, text: IO[str], number: int, lists: Sequence[Sequence[str]]) -> Iterator[tuple[int, Any]]:
    pieces = chain([first], iter(lambda: text.readline(_CHUNK), ""))
    head, found = list(islice(pieces, 1 if len(first) > _CHUNK else _HEAD_LINES)), ijson.sendable_list()
    parser = ijson.items_coro(found, _prefix("".join(head), lists), use_float=True, multiple_values=True)
    try:
        for piece in chain(head, pieces):
            parser.send(piece.encode())
            yield from ((number, value) for value in found)
            found.clear()
            number += piece.endswith("\n")
        parser.close()
    except ijson.JSONError as error:
        raise InputError(f"Line {number} is not valid JSON: {str(error).splitlines()[0]}") from None
