"""Tells a secret by the name that it is stored under, and where the name has other meanings, by its value too."""

import re
from collections.abc import Iterator, Mapping
from enum import IntEnum
from functools import lru_cache
from itertools import islice
from typing import Any


class Secrecy(IntEnum):
    NONE = 0
    IF_RANDOM = 1
    """`service_key` may hold a credential or an id."""
    UNLESS_PLAIN = 2
    """`token` may hold a currency, and `pin` a chip's leg."""
    ALWAYS = 3


_HARMLESS = re.compile(
    r"(page|next|continuation|pagination|sync|cursor|per|max|min|eos|bos|pad|stop|boarding)_?(tokens?|pass)$"
    r"|_(id|ids|name|type|count|length|arn|at|policy|required|file|path)$"
    r"|(^|_)(idempotency|cache|object|s3|primary|foreign|partition|sort|row|range|hash|issue|project|public|pub|item"
    r"|dedupe?|lookup|routing|group|record|entity|translation|start|evaluated)_?keys?$"
)
_BY_NAME = {
    Secrecy.ALWAYS: re.compile(
        r"(^|_)pass(word|wd|phrase|code)[s\d]?(_|$)|(password|secret)$|_pass$|(^|_)secret_(value|string|text)$"
        r"|(^|_)(pwd|jwt|otp|cvv|cvc|ssn|bearer|authorization|card_?number|secrets"
        r"|(api|access|private|secret|signing|encryption|license|subscription|account|master)_?keys?"
        r"|(access|refresh|auth|api|id|session|bearer|private|secret|security|bot|client|oauth)_?tokens?)$"
    ),
    Secrecy.UNLESS_PLAIN: re.compile(
        r"(^|_)(secrets?|credentials?)(_|$)|(^|_)(pass|pin|auth|cookies?|mnemonic)$|token$"
    ),
    Secrecy.IF_RANDOM: re.compile(r"_keys?(_data)?$|(^|_)(tokens|pat|appid|app_?key|creds)$"),
}
NAME_IN_TEXT = (
    r"\b(?P<name>[\w-]*(?:tokens?|pass(?:word|wd|phrase|code)[s\d]?|secrets?|credentials?|authorization|cookies?"
    r"|mnemonic|card[_-]?number|(?:password|secret)_\w+|\w[_-]?keys?(?:[_-]data)?)"
    r"|(?:[\w-]*[_-])?(?:pwd|pass|jwt|otp|pin|cv[vc]|ssn|auth|bearer|pat|appid|creds))"
)
"""Text that may name a secret, in RE2. `is_secret` has the last word."""
HEADER = r"(?:(?:proxy-)?authorization|(?:set-)?cookie|[\w-]*-(?:key|token|secret))"

_is_header = re.compile(HEADER, re.IGNORECASE).fullmatch
_PLAIN = re.compile(
    r"[A-Z][A-Z_.]{0,7}\d{0,2}|[^\W\d_]{1,10}(,? [^\W\d_]{1,12}){0,3}[.,]?|-?\d{1,3}|(?i:oauth[12])|0x[0-9a-fA-F]{40}"
    r"|[a-z_.]+\(.*|"
).fullmatch
_OPAQUE = re.compile(r"[A-Za-z0-9+/=_.~-]{16,}").fullmatch
_UUID = re.compile(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}").fullmatch
_RUNS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+").findall
_WORDS = re.compile(r"[\w.~+/=-]+").findall
_LEAVES_READ = 16


@lru_cache(maxsize=4096)
def secrecy(name: str) -> Secrecy:
    words = re.sub(r"[^a-z0-9]+", "_", re.sub(r"([a-z0-9])([A-Z])", r"\1_\2", name).lower()).strip("_")
    found = (level for level, pattern in _BY_NAME.items() if pattern.search(words))
    return Secrecy.NONE if _HARMLESS.search(words) else next(found, Secrecy.NONE)


def is_secret(name: str, value: object) -> bool:
    level = secrecy(name)
    if not level or value is None or isinstance(value, bool) or (isinstance(value, str) and not value):
        return False
    return level is Secrecy.ALWAYS or any(_gives_away(level, name, leaf) for leaf in _leaves(value, 0))


def is_secret_in_text(name: str, value: str) -> bool:
    """A mapping or a list, written out, is judged by the words in it."""
    return is_secret(name, _WORDS(re.sub(r"[\w\"']+ ?:", "", value)) if value[:1] in "[{" else value)


def announces_secret(item: str, *, in_pair: bool) -> bool:
    """Whether the next item of a list is a secret: the value of a command's option, or of a header."""
    if item.startswith("--"):
        return "=" not in item and not item.startswith("--no-") and secrecy(item) >= Secrecy.UNLESS_PLAIN
    return in_pair and bool(_is_header(item))


def looks_random(text: str) -> bool:
    """Words and numbers come in long runs of one kind of character; a key changes kind every second or third."""
    return bool(_OPAQUE(text)) and not _UUID(text) and 5 * len(_RUNS(text[:200])) > min(len(text), 200) + 4


def secrets_by_name(settings: Mapping[Any, Any], depth: int = 0) -> Iterator[str]:
    """The secrets in a run's config or context."""
    for name, value in settings.items():
        if hasattr(type(value), "get_secret_value") or is_secret(str(name), value):
            yield from (str(leaf) for leaf in _leaves(value, 0) if isinstance(leaf, str))
        elif type(value) is dict and depth < 2:
            yield from secrets_by_name(value, depth + 1)


def _gives_away(level: Secrecy, name: str, leaf: object) -> bool:
    if level is Secrecy.IF_RANDOM:
        return isinstance(leaf, str) and looks_random(leaf)
    if leaf is None or isinstance(leaf, bool | float):
        return False
    if not isinstance(leaf, str | int):
        return True
    # A password can be a plain word, while a count of tests that pass is a number.
    return not _PLAIN(text := str(leaf)[:100].rstrip(".")) or (name.lower() == "pass" and not text.isdigit())


def _leaves(value: Any, depth: int) -> Iterator[object]:
    value = value.get_secret_value() if hasattr(type(value), "get_secret_value") else value
    if isinstance(value, dict | list | tuple) and depth < 3:
        for item in islice(value.values() if isinstance(value, dict) else value, _LEAVES_READ):
            yield from _leaves(item, depth + 1)
    else:
        yield value
