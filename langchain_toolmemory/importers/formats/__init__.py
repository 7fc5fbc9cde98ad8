"""The formats that an import recognises. To add one, write its file and list it in `FORMATS`."""

from collections.abc import Iterator, Mapping
from typing import Any, Protocol

from langchain_toolmemory.errors import InputError
from langchain_toolmemory.importers.formats import chat, reme
from langchain_toolmemory.importers.imported_call import ImportedCall
from langchain_toolmemory.redaction.preview import json_type


class Format(Protocol):
    NAME: str

    def matches(self, record: Mapping[str, Any]) -> bool: ...

    def calls(self, record: Mapping[str, Any]) -> Iterator[ImportedCall]: ...


FORMATS: tuple[Format, ...] = (chat, reme)


def calls_in(value: Any) -> Iterator[ImportedCall]:
    record = value if isinstance(value, Mapping) else {}
    if known := next((one for one in FORMATS if one.matches(record)), None):
        return known.calls(record)
    keys = ", ".join(repr(str(key)[:30]) for key in list(record)[:6])
    found = f"an object with {keys}" if keys else f"a JSON {json_type(value)}"
    raise InputError(f"it is {found}, not {', '.join(one.NAME for one in FORMATS)}, or part of a dump")
