"""Masks the secrets in a call's previews. One that is met in any part is masked wherever another echoes it."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from langchain_toolmemory.core.call import map_leaves
from langchain_toolmemory.redaction.preview import LONG_NUMBER, MAX_CHARACTERS, Previewer
from langchain_toolmemory.redaction.scanner import MASK, Match, Scanner, masked, storable

SHORTEST_DISTINCTIVE = 6
"""A shorter secret turns up by chance too often to be masked outside its own call."""

_SHORTEST_ECHO = 4
_SCHEME = re.compile(r"(?i)^(bearer|basic|token) +")


class Masker:
    """Make it once the previewer has seen every part. With no scanner, its texts are known to be clean."""

    def __init__(self, previewer: Previewer, scanner: Scanner | None) -> None:
        self._cuts = {id(cut.shown): cut for cut in previewer.cuts}
        self._found = {text: scanner.find(text) for text in map(storable, set(previewer.texts))} if scanner else {}
        by_form = (text[start:end] for text, matches in self._found.items() for start, end, _ in matches)
        distinctive = (text for text in by_form if len(text) >= SHORTEST_DISTINCTIVE and not text.isalpha())
        self.secrets = set(_spellings({*previewer.secrets, *distinctive}))

    def mask(self, preview: Any) -> Any:
        return map_leaves(preview, self.leaf)

    def leaf(self, leaf: Any) -> Any:
        if type(leaf) is not str:
            return MASK if type(leaf) is int and abs(leaf) >= LONG_NUMBER and self._found.get(str(leaf)) else leaf
        _, head, limit = self._cuts.get(id(leaf)) or (leaf, leaf, len(leaf))
        head = storable(head)
        return masked(head, sorted([*self._found.get(head, ()), *_echoes(head, self.secrets)]), limit) + leaf[limit:]


def masked_preview(scanner: Scanner, value: object) -> Any:
    previewer = Previewer()
    preview = previewer.preview(value)
    return _masker(previewer, scanner).mask(preview)


def masked_text(scanner: Scanner, text: str, limit: int = MAX_CHARACTERS, *, sized: bool = True) -> str:
    previewer = Previewer()
    preview = previewer.text(text, limit, sized=sized)
    return str(Masker(previewer, scanner).mask(preview))


def secrets_in(scanner: Scanner, value: object, declared: Collection[str]) -> set[str]:
    previewer = Previewer(declared)
    previewer.preview(value)
    return _masker(previewer, scanner).secrets


def without_echoes(leaf: Any, secrets: Collection[str]) -> Any:
    return masked(leaf, sorted(_echoes(leaf, secrets))) if type(leaf) is str else leaf


def _masker(previewer: Previewer, scanner: Scanner) -> Masker:
    return Masker(previewer, scanner if scanner.suspects("\n".join(previewer.texts)) else None)


def _echoes(text: str, secrets: Collection[str]) -> Iterator[Match]:
    for secret in secrets if text != MASK else ():
        start = text.find(secret)
        while start >= 0:
            yield Match(start, start + len(secret), "secret")
            start = text.find(secret, start + len(secret))


def _spellings(secrets: Iterable[str]) -> Iterator[str]:
    for secret in secrets:
        if len(bare := storable(_SCHEME.sub("", secret))) >= _SHORTEST_ECHO and secret != MASK:
            yield from (bare, repr(bare)[1:-1], json.dumps(bare)[1:-1])
