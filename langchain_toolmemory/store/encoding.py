"""The JSON in the tables' text columns. A damaged value costs its own contents, and stops nothing else."""

from collections.abc import Callable
from typing import TypeVar

import msgspec

from langchain_toolmemory.errors import warn_once

T = TypeVar("T")


def as_text(value: object) -> str:
    return msgspec.json.encode(value).decode()


def decoder(kind: type[T], what: str) -> Callable[[str], T | None]:
    return tolerant(msgspec.json.Decoder(kind).decode, what)


def tolerant(decode: Callable[[str], T], what: str) -> Callable[[str], T | None]:
    def decoded(text: str) -> T | None:
        try:
            return decode(text)
        except (ValueError, TypeError, RecursionError):
            warn_once(f"The database holds {what} that cannot be decoded; it is passed over.")
            return None

    return decoded
