"""Guesses from a tool's own hints and words whether it changes anything. Equal results prove nothing."""

import re
from typing import Literal

from langchain_toolmemory.core.tool_spec import ToolSchema
from langchain_toolmemory.core.wording import word_set
from langchain_toolmemory.search.terms import name_words, words

Effect = Literal["reads", "writes", "varies", "unknown"]


_WRITING = word_set(
    "accept add append apply approve archive assign book buy call cancel charge clear click close commit copy "
    "create delete deploy disable download drop edit enable exchange exec execute export fill generate import insert "
    "install invite kill launch login logout make mark merge modify move navigate notify open patch pay place "
    "post press publish purchase push put refund register reject remove rename replace reply reschedule reserve "
    "reset restart restore revert revoke run save schedule send set share start stop store submit subscribe sync "
    "toggle transfer trigger type update upload upsert withdraw write alter destroy erase migrate prune purge truncate "
    "wipe"
)
_READING = word_set(
    "calculate check compute convert count describe fetch find geocode get inspect list look lookup query read "
    "retrieve search show translate view"
)
# As the object of a reading verb these are nouns: get_post, search_book, list_open_issues.
_ALSO_NOUNS = word_set("book call charge commit open place post refund run schedule share store transfer type")
_CHANGING = word_set("now time clock random uuid latest live next new unread screenshot token lock")
_OPEN_ENDED = word_set("sql command script code shell statement method action operation")
_SIDE_EFFECT = re.compile(r"(?i)\b(?:and|then|also|will)\s+(?:also\s+)?(\w+?)s?\b")


def effect_of(name: str, definition: ToolSchema | None, parameters: frozenset[str]) -> Effect:
    own = name_words(name.rpartition("__")[2])
    described = words(definition.description)[:1] if definition else []
    leading = next((word for word in own if word in _READING or word in _WRITING), None)
    reads = leading in _READING and {"and", "or"}.isdisjoint(own)
    doing = set(own) - (_ALSO_NOUNS if reads else set())
    # "Returns the price" reads, but `return_items` does not.
    doing |= {word.removesuffix("s").replace("return", "get") for word in described if "return" not in own}
    doing |= {word.lower() for word in _SIDE_EFFECT.findall(definition.description[:300])} if definition else set()
    hint = definition.read_only if definition else None
    if hint is False or (doing & _WRITING and (hint is None or leading in _WRITING)):
        return "writes"
    if _CHANGING.intersection(own):
        return "varies"
    if hint:
        return "reads"
    return "reads" if doing & _READING and not _OPEN_ENDED & (parameters | set(own)) else "unknown"
