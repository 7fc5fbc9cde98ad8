"""Reads an error message for what it says about each argument."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from langchain_toolmemory.core.call import Call, FailureKind
from langchain_toolmemory.core.tool_spec import leaf_name, parent_path, values_by_path
from langchain_toolmemory.recording.failure_kinds import status_in
from langchain_toolmemory.rules.traits import Value
from langchain_toolmemory.search.terms import name_words

_READ = 1500
_SIGNATURE_LENGTH = 160
_ECHOED_INPUT = re.compile(
    r"input_value=.*?, input_type=\w+|For further information visit \S+|with kwargs \{.*?\} with"
)
_VALUES = re.compile(
    r"""(?<!\w)'[^'\n]*'|"[^"\n]*"|`[^`\n]*`|[“«][^”»\n]*[”»]|\{.*\}|[^\s(\[]*[\d@/\\][^\s,;)\]]*"""
    r"|(?<=[a-z,] )[A-Z][a-z]\w*"
)
_PYDANTIC = re.compile(
    r"^([\w.\[\]-]+)\n {2}(\S.*)|^ ?([\w.]+): ((?:Input should|Field required|String should|List should).*)",
    re.MULTILINE,
)
_ZOD = re.compile(r'"path": ?\[([^\]]*)\],\s*"message": ?"((?:[^"\\]|\\.)*)"')
_SENTENCE_END = re.compile(r"(?<=[\w'\")][.!?])\s+(?=[A-Z])|;\s|\n")
_GENERIC_ENDINGS = ("id", "ids", "name", "names")


class Sentence(NamedTuple):
    text: str
    paths: frozenset[str]
    """The arguments that it names or echoes; or, if none, that the sentence before it does."""


class ParsedError:
    def __init__(self, message: str, kind: FailureKind, values: Sequence[Value]) -> None:
        self.kind, self.text = kind, _ECHOED_INPUT.sub("", message[:_READ])
        located = [(one or two, said or also) for one, said, two, also in _PYDANTIC.findall(self.text)]
        located += [(".".join(re.findall(r"[\w-]+", where)), said) for where, said in _ZOD.findall(self.text)]
        self.from_validator = bool(located)
        self.sentences = [Sentence(said, frozenset([re.sub(r"\.\d+\b", "[]", where)])) for where, said in located]
        paths: frozenset[str] = frozenset()
        for text in () if located else _SENTENCE_END.split(self.text)[:12]:
            paths = frozenset(value.path for value in values if _points_at(text, value)) or paths
            self.sentences.append(Sentence(text, paths - set(map(parent_path, paths))))

    def about(self, path: str, *, alone: bool = True) -> str:
        """What it says of this argument; with `alone`, only where no other could be meant."""
        return "\n".join(one.text for one in self.sentences if path in one.paths and not (alone and len(one.paths) > 1))

    def names(self, name: str) -> bool:
        return bool(_word(name).search(self.text))


def signature_of(message: str, values: Iterable[object]) -> str:
    """The message on one line with its values masked, so that failures of one kind read the same."""
    text = _ECHOED_INPUT.sub("", message[:600])
    status, values = status_in(text), list(values)
    ending = f" (status {status})" if status and status not in values and str(status) not in values else ""
    if text.startswith("{"):  # an error object's words are all inside its strings
        text = " ".join(re.findall(r'": ?"((?:[^"\\]|\\.)*)"', text)) or text
    echoes = {value for value in values if isinstance(value, str) and len(value) > 1}
    echoes |= {word for value in echoes for word in value.split()[:50] if len(word) > 7}
    for echo in sorted(echoes, key=len, reverse=True):
        if echo.lower() in text.lower():
            text = re.sub(rf"(?i)(?<![a-z]){re.escape(echo)}(?![a-z])", "…", text)
    text = re.sub(r"…(\W{0,2}…)+", "…", _VALUES.sub("…", text))
    return " ".join(text.split())[:_SIGNATURE_LENGTH] + ending


def _points_at(text: str, value: Value) -> bool:
    if echo := value.text if value.text and len(value.text) > 2 else None:
        start = text.find(echo)
        if start >= 0 and not (text[start - 1 : start].isalnum() or text[start + len(echo) :][:1].isalnum()):
            return True
    return not value.path.endswith("[]") and bool(_word(leaf_name(value.path)).search(text))


@lru_cache(maxsize=1024)
def _word(name: str) -> re.Pattern[str]:
    """As written, or as words: `list_name` is also "list name", and "List" at the start of a sentence."""
    words = [re.escape(word) for word in name_words(name)] or [re.escape(name)]
    stem = f"|^(?:Error: )?{' '.join(words[:-1])}" if len(words) > 1 and words[-1] in _GENERIC_ENDINGS else ""
    plain = (
        f"[`'\"]{words[0]}|^(?:\\w+: )?{words[0]}"
        if name in ("a", "in", "to", "from", "at", "by", "of", "on", "is", "for")
        else "[_ ]?".join(words)
    )
    return re.compile(rf"(?i)(?<![\w-])(?:{plain}{stem})(?![\w-])")


def call_signature(call: Call) -> str:
    return signature_of(call.error or "", [value for _, value in values_by_path(call.args)])
