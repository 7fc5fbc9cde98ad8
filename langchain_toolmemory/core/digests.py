"""Digests of whole values. A digest lives in memory; only its keyed form is ever stored."""

import gc
import hashlib
from operator import length_hint
from typing import Any

import msgspec
import xxhash

MAX_HASHED = 20_000_000
"""Characters and items, of a value that is not one text."""

_PIECE = 1 << 15  # of a long text, which is never copied whole
_PLAIN = frozenset({dict, list, tuple, str, bytes, int, float, bool, type(None)})


def _fields(value: Any) -> dict[str, Any]:
    if not hasattr(type(value), "model_fields"):
        raise TypeError
    return dict(value)


_encode_sorted = msgspec.json.Encoder(order="sorted", enc_hook=_fields).encode
_encode = msgspec.json.Encoder(enc_hook=_fields).encode


def text_digest(text: str) -> bytes:
    if len(text) <= _PIECE:
        return xxhash.xxh3_128_digest(text.encode("utf-8", "surrogatepass"))
    digest = xxhash.xxh3_128()
    for start in range(0, len(text), _PIECE):
        digest.update(text[start : start + _PIECE].encode("utf-8", "surrogatepass"))
    return digest.digest()


def measure(value: object, *, known_small: bool, ordered: bool) -> tuple[bytes | None, int]:
    """A digest of the whole value, and its length as text. No digest if it is too large or not data.

    Where the value is `ordered`, the order of its keys counts, which spares sorting them.
    """
    if isinstance(value, str):
        return text_digest(value), len(value)
    try:
        encoded = (_encode if ordered else _encode_sorted)(value) if known_small or _within_limits(value) else None
    except (TypeError, ValueError, RuntimeError):
        encoded = None
    return (None, 0) if encoded is None else (xxhash.xxh3_128_digest(encoded), len(encoded))


def _within_limits(value: object) -> bool:
    # A small object can hold itself, or one part a billion times, so count before encoding.
    level, size = [value], 0
    for _ in range(100):
        size += sum(map(length_hint, level))
        if size > MAX_HASHED or not level:
            return size <= MAX_HASHED
        if not _PLAIN.issuperset(map(type, level)):
            level = list(map(_contents, level))
        level = gc.get_referents(*level)  # the items of every container, at C speed
    return False


def _contents(item: object) -> object:
    if isinstance(item, dict | list | tuple | set):
        return list(item.values() if isinstance(item, dict) else item)
    return [vars(item)] if hasattr(item, "__dict__") and not isinstance(item, type) else None


def keyed(key: bytes, data: bytes | str, size: int = 16) -> str:
    """Without the key, a stored hash cannot be matched against guesses at the value."""
    raw = data.encode(errors="surrogatepass") if isinstance(data, str) else data
    return hashlib.blake2b(raw, key=key, digest_size=size).hexdigest()
