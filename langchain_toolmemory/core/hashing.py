"""Digests of whole values. A digest lives in memory; only its keyed form is ever stored."""

import hashlib
from typing import Any

import msgspec
import xxhash

MAX_HASHED_VALUES = 500_000
MAX_HASHED_CHARACTERS = 200_000_000


def _fields(value: Any) -> dict[str, Any]:
    if not hasattr(type(value), "model_fields"):
        raise TypeError
    return dict(value)


_encode = msgspec.json.Encoder(order="sorted", enc_hook=_fields).encode


def text_digest(text: str) -> bytes:
    return xxhash.xxh3_128_digest(text.encode(errors="surrogatepass"))


def measure(value: object, *, known_small: bool = False) -> tuple[bytes | None, int]:
    """A digest of the whole value, and its length as text. No digest if it is too large or not data."""
    if isinstance(value, str):
        return text_digest(value), len(value)
    try:
        encoded = _encode(value) if known_small or _within_limits(value) else None
    except (TypeError, ValueError, RuntimeError):
        encoded = None
    return (None, 0) if encoded is None else (xxhash.xxh3_128_digest(encoded), len(encoded))


def _within_limits(value: object) -> bool:
    # A small object can hold itself, or one part a billion times, so count before encoding.
    level, values, characters = [value], 0, 0
    for _ in range(100):
        below: list[object] = []
        for item in level:
            if isinstance(item, str | bytes):
                characters += len(item)
            elif isinstance(item, dict | list | tuple | set):
                values += len(item)
                if values > MAX_HASHED_VALUES:
                    return False
                below += item.values() if isinstance(item, dict) else item
            elif hasattr(item, "__dict__"):
                below.append(vars(item))
        if not below:
            return characters <= MAX_HASHED_CHARACTERS
        level = below
    return False


def keyed(key: bytes, data: bytes | str, size: int = 16) -> str:
    """Without the key, a stored hash cannot be matched against guesses at the value."""
    raw = data.encode(errors="surrogatepass") if isinstance(data, str) else data
    return hashlib.blake2b(raw, key=key, digest_size=size).hexdigest()
