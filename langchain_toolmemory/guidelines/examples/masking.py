"""Reduces a call to its vocabulary and its shape."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from itertools import chain, pairwise
from typing import Any

from langchain_toolmemory.core.call import NOWHERE, REQUEST, Call, Mention
from langchain_toolmemory.core.tool_spec import child_path, is_name, leaf_name
from langchain_toolmemory.core.wording import word_set
from langchain_toolmemory.recording.thread_history import is_id
from langchain_toolmemory.redaction.preview import CUT
from langchain_toolmemory.redaction.scanner import MASK
from langchain_toolmemory.redaction.untrusted import ADDRESS, gives_order
from langchain_toolmemory.rules.dates import layout_of, notation
from langchain_toolmemory.rules.kinds.required import is_safeguard
from langchain_toolmemory.rules.traits import SHAPES
from langchain_toolmemory.search.terms import name_words

GAP = "…"
SHARED_BY = 3
_LONGEST = 500
_WORD = re.compile(r"[^\W\d]\w*|\d+(?:[.:/-]\d+)*")
_SYNTAX = re.compile(
    r"[=(){}|<>*]|\b(?:SELECT|FROM|WHERE|AND|OR|MATCH)\b|^(?i:select .+ from )| --?[a-z]|\b[a-z_]+:[^\s/]"
)


_CODE_PARAMETERS = word_set(
    "query q sql code command cmd script expression filter selector jql cypher statement where pattern"
)
_NAME_PARAMETERS = word_set(
    "table path repo repository project branch database collection index bucket namespace timezone column field "
    "metric board directory dataset"
)
_LITERAL = re.compile(r"""('[^']*'|"[^"]*")""")
_COMMENT = re.compile(r"(?:^|\s)(?:--|#|//) .*|/\*(?s:.*?)(?:\*/|\Z)", re.MULTILINE)
_GAPS = re.compile(rf"{GAP}(?:[ ./:_-]*{GAP})+")
# Nobody's particulars, though requests use them as plain words.
KEYWORDS = word_set(
    "select from where join on group by order limit as and or not in is null like between having distinct count sum "
    "avg min max asc desc inner left with case when then else end"
)


def phrases_in(text: str) -> set[str]:
    """Its names, and each pair of them that stand side by side, as a table and its column do."""
    words = [word for word in _WORD.findall(text) if not word[0].isdigit()]
    names = [word for word in words if word.lower() not in KEYWORDS]
    return {*words, *map(" ".join, pairwise(names))}


def words_in(value: Any) -> set[str]:
    """Of its texts, numbers and keys."""
    texts, items = [], [value]
    for item in items:  # grows as it is read
        if isinstance(item, dict):
            items += chain(item, item.values())
        elif isinstance(item, list):
            items += item
        elif item is not None and not isinstance(item, bool):
            texts.append(str(item))
    return set(_WORD.findall(" ".join(texts)))


def blamed_words(args: Any, error: str) -> set[str]:
    """The words of a call's values that its error repeats."""
    values = list(args.values()) if isinstance(args, dict) else []
    return {word for word in words_in(values) & words_in(error[:300]) if len(word) > 2 and word.lower() not in KEYWORDS}


def has_vocabulary(args: Mapping[str, Any]) -> bool:
    """Sentences and numbers are always masked, so a call of nothing else shows nothing."""
    return any(
        value.count(" ") < 2 or is_code(name, value) if type(value) is str else isinstance(value, dict | list)
        for name, value in args.items()
    )


@lru_cache(maxsize=4096)
def _role(parameter: str) -> str:
    own = {word.removesuffix("s") for word in name_words(parameter)}
    return "code" if own & _CODE_PARAMETERS else "name" if own & _NAME_PARAMETERS else ""


def is_code(parameter: str, value: Any) -> bool:
    return type(value) is str and _role(parameter) == "code" and bool(_SYNTAX.search(value))


def takes_code_or_names(args: Mapping[str, Any]) -> bool:
    return any(_role(name) == "name" or is_code(name, value) for name, value in args.items())


def without_private_text(call: Call) -> dict[str, Any] | None:
    """The arguments, less what is never shown however often it occurs. None if too long, or not logged whole."""
    mentions = call.mentions or {}

    def clean(value: Any, path: str) -> Any:
        if isinstance(value, dict):
            return {
                name: clean(item, child_path(path, name))
                for name, item in value.items()
                if is_name(name) and not is_safeguard(name)
            }
        if isinstance(value, list):
            return [clean(item, f"{path}[]") for item in value[:3]]
        if not isinstance(value, str):
            return GAP if is_id(path) else value
        if is_code(leaf_name(path), value):
            parts = _LITERAL.split(_COMMENT.sub("", value))
            value = "".join(
                f"{part[0]}{GAP}{part[0]}" if at % 2 and part.count(" ") > 1 else part for at, part in enumerate(parts)
            )
        elif (
            value.count(" ") > 1
            or "\n" in value
            or (
                _role(leaf_name(path)) != "name"
                and (is_id(path) or mentions.get(path, Mention()).source not in ("", REQUEST, NOWHERE))
            )
        ):
            return GAP
        text = " ".join(ADDRESS.sub(GAP, value).replace(MASK, GAP).split())
        return text if text.isprintable() and not gives_order(text.replace("_", " ")) else GAP

    text = json.dumps(call.args, ensure_ascii=False)
    partial = CUT in text or " characters]" in text or any(shape in text for shape in SHAPES)
    return None if len(text) > 2 * _LONGEST or partial else clean(call.args, "")


class Vocabulary:
    """The words that some calls share, and that their users did not supply."""

    def __init__(self, calls: Iterable[tuple[frozenset[str], Collection[str]]], known: Collection[str]) -> None:
        """Each call is its words, and those of them that its request had. `known` words are nobody's own."""
        self._known, self._used, self._unasked = known, Counter[str](), Counter[str]()
        for words, asked in calls:
            self._used.update(words)
            self._unasked.update(words.difference(asked))

    def shown(self, args: Mapping[str, Any]) -> str:
        masked = self._masked(args, "")
        [(name, only)] = masked.items() if len(masked) == 1 else [("", None)]
        text = json.dumps(only if is_code(name, only) else masked, ensure_ascii=False)
        return text.replace('"\\u0000"', GAP) if len(text) <= _LONGEST else ""

    def _keeps(self, word: str, *, identifier: bool) -> bool:
        if identifier and (word in self._known or word.lower() in KEYWORDS):
            return True
        # Users say a table's name too. One call that had it from elsewhere shows that it is not theirs.
        shared = self._used[word] >= SHARED_BY and self._unasked[word] >= (1 if identifier else SHARED_BY)
        return shared and sum(map(str.isdigit, word)) < 3

    def _masked(self, value: Any, name: str) -> Any:
        if isinstance(value, dict):
            return {
                key: self._masked(item, key)
                for key, item in value.items()
                if self._keeps(key, identifier=True) or words_in(key) <= set(self._known)
            }
        if isinstance(value, list):
            return [self._masked(item, name) for item in value]
        if not isinstance(value, str):
            return value if isinstance(value, bool | None) or self._keeps(str(value), identifier=False) else "\0"
        if layout := layout_of(value):
            return notation(layout)
        code = is_code(name, value)
        parts = _LITERAL.split(value) if code else [value]
        return _GAPS.sub(
            GAP, "".join(self._masked_text(part, identifier=code and not at % 2) for at, part in enumerate(parts))
        )

    def _masked_text(self, text: str, *, identifier: bool) -> str:
        return _WORD.sub(lambda word: word[0] if self._keeps(word[0], identifier=identifier) else GAP, text)
