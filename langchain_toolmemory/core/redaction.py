"""Finds and masks secrets, by the name that they are stored under and by their own form.

Patterns run on RE2, so time is linear in the text, the user's patterns included.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import re2
from stdnum import luhn

from langchain_toolmemory.core import forking
from langchain_toolmemory.core.errors import InputError

MASK = "[masked]"

_LINE_ANCHORS = {r"\A": "^", r"\z": "$"}
_INLINE_FLAGS = {re.IGNORECASE: "(?i)", re.DOTALL: "(?s)", re.MULTILINE: "(?m)"}


class Pattern(NamedTuple):
    """If the expression has groups, the first that matched is the secret and the rest is context.

    A group called `name` is not the secret but what it is stored under.
    """

    kind: str
    expression: str
    confirms: Callable[[str], bool] | None = None


class Match(NamedTuple):
    start: int
    end: int
    kind: str


_SECRET_WORD = re.compile(r"(^|_)(pass(word|wd|phrase|code)[s\d]?|secrets?|credentials?)(_|$)")
_SECRET_ENDING = re.compile(
    r"(^|_)(pwd|pass|jwt|otp|pin|cvv|cvc|ssn|auth|bearer|authorization|cookies?|card_?number|mnemonic"
    r"|(api|access|private|secret|signing|encryption|license|subscription|account|master)_?keys?"
    r"|(access|refresh|auth|api)_?tokens)$|(token|password|secret)$"
)
_HARMLESS = re.compile(
    r"(page|next|continuation|pagination|sync|cursor|per|max|min|eos|bos|pad|stop|boarding)_?(token|pass)$"
    r"|_(id|ids|name|type|count|length|arn|at|policy|required|file|path)$"
)


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    words = re.sub(r"[^a-z0-9]+", "_", re.sub(r"([a-z0-9])([A-Z])", r"\1_\2", name).lower()).strip("_")
    return bool(_SECRET_WORD.search(words) or _SECRET_ENDING.search(words)) and not _HARMLESS.search(words)


def announces_secret(item: str, *, in_pair: bool) -> bool:
    """Whether the next item of a list is a secret: the value of a command's option, or of a header."""
    if item.startswith("--"):
        return "=" not in item and not item.startswith("--no-") and is_secret_name(item)
    return in_pair and bool(_is_secret_header(item))


def _is_card(text: str) -> bool:
    # One number in ten passes Luhn by chance, so the issuer's prefix and length must fit too.
    digits = re.sub(r"\D", "", text)
    issued = r"4\d{15}|(5[1-5]|2[2-7]|35)\d{14}|3[47]\d{13}|3[068]\d{12}|6(011|[245]\d\d)\d{12}"
    return bool(re.fullmatch(issued, digits)) and luhn.is_valid(digits)


# Text that may name a secret. `is_secret_name` has the last word, as it does for a mapping's keys.
_NAME = (
    r"\b(?P<name>[\w-]*(?:token|pass(?:word|wd|phrase|code)[s\d]?|secrets?|credentials?|authorization|cookies?|mnemonic"
    r"|card[_-]?number|(?:password|secret)_\w+|(?:access|refresh|auth|api)[_-]?tokens"
    r"|(?:api|access|private|secret|signing|encryption|license|subscription|account|master)[_-]?keys?)"
    r"|(?:[\w-]*[_-])?(?:pwd|pass|jwt|otp|pin|cv[vc]|ssn|auth|bearer))"
)
_HEADER = r"(?:(?:proxy-)?authorization|(?:set-)?cookie|[\w-]*-(?:key|token|secret))"
_is_secret_header = re.compile(_HEADER, re.IGNORECASE).fullmatch
_VENDOR_KEYS = (
    r"\b(?:sk-[\w-]{16,}|[srp]k_(?:live|test)_\w{10,}|whsec_\w{16,}|gh[pousr]_\w{20,}|github_pat_\w{20,}"
    r"|glpat-[\w-]{16,}|xox[a-z]-[\w-]{10,}|xapp-[\w-]{10,}|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,}"
    r"|ya29\.[\w.-]{20,}|(?:hf|npm|gsk|r8)_[A-Za-z0-9]{30,}|lsv2_\w{20,}|(?:pypi|tvly|xai|pplx)-[\w-]{28,}"
    r"|SG\.[\w-]{16,}\.[\w-]{16,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
)
SECRETS = (
    Pattern("secret", _VENDOR_KEYS),
    Pattern("secret", r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY.*?(?:-----END [A-Z ]*-----|$)"),
    Pattern("secret", r"://[^\s/:@\"']*:([^\s/\"']+)@"),
    Pattern("secret", r"://[\w.-]*:(\d*[^\d\s/\"'][^\s\"'@]*[^\s\"'@/])@"),  # with a slash, but not a port and a path
    Pattern("secret", r"hooks\.slack\.com/services/([\w/]+)"),
    Pattern("secret", r"(?i)[?&](?:key|sig|signature|x-amz-signature|auth|jwt)=([^\s&\"'\\]{12,})"),
    Pattern("secret", r"(?i)\bbearer +([\w.~+/=-]{8,})", lambda text: not text.isalpha() or len(text) > 19),
    Pattern("secret", r"(?i)\b(?:set-)?cookie: *([\w-]+=[^\r\n\"']+)"),
    Pattern(
        "secret",
        rf"(?i){_NAME}(?:\\?[\"']|\*\*)?[ \t]*[:=](?:\*\* )?[ \t]*(?:\"((?:[^\"\\]|\\.)+)|\\\"([^\"\\]+)|'([^']+)"
        r"|(\{(?:[^{}]|\{[^{}]*\})+\}?|\[[^\]]+\]?)"
        r"|((?:(?:basic|bearer|token) +)?[^\s\"'\\,;&{\[(<][^\s\"'\\,;&})]{2,}))",
        lambda text: text.lower().rstrip(".") not in {MASK, "null", "none", "true", "false", "field"},
    ),
    Pattern(
        "secret",
        r"(?i)\b(?:pass(?:word|phrase|code)|api key|token|pin)"
        r"(?: (?:for|to|of) [\w .@-]{1,30}?)? is:? +(\S{4,})",
        lambda text: not text.rstrip(".,").isalpha(),
    ),
    Pattern("secret", rf"(?i)[\"']{_NAME}[\"'], ?[\"']value[\"']: ?[\"']([^\"']+)"),
    Pattern("secret", rf"(?i)[\[(][\"']{_HEADER}[\"'], ?[\"']([^\"']+)"),
    Pattern("secret", rf"(?i)[\"']--{_NAME}[\"'], ?[\"']([^\"']+)"),
    Pattern("secret", rf"(?i)<{_NAME}>([^<]+)</"),
    Pattern("secret", r"(?i)\b(?:create|alter|grant)\b.*?\b(?:password|identified by) '([^']+)"),
    # A password runs on past a separator, unless another name follows.
    Pattern(
        "secret", r"(?i)(?:password|passwd|pwd|secret)=([^\s\"'\\,;&]*(?:[,;&][^\s\"'\\,;&=:]+)+)(?:[\s\"'\\,;&]|$)"
    ),
    Pattern("secret", r"(?i)\b(?:api|access|secret) key\**:\** *([\w.+/=-]{8,})", lambda text: not text.isalpha()),
    Pattern("secret", rf"(?i)(?:^|\s)--{_NAME} +[\"']?([^\s\"'-][^\s\"']{{2,}})"),
    Pattern("secret", r"\bcurl\b.*?\s(?:-u|--user) +[\"']?[^\s:]+:([^\s\"']+)"),
    # Pydantic shortens the input that it echoes, leaving pieces of secrets that no pattern knows.
    Pattern("secret", r"input_value=(.{0,40}\.\.\..{0,40}), input_type"),
    Pattern(
        "card", r"(?:^|[^\w.-]|\D[.-])([2-6]\d{3}(?:[ -]?\d{4}[ -]?\d{4}[ -]?\d{4}|[ -]?\d{6}[ -]?\d{4,5}))\b", _is_card
    ),
)


class Scanner:
    """Finds a set of patterns. Clean text, the usual case, costs one pass."""

    def __init__(self, patterns: Iterable[Pattern]) -> None:
        self._patterns = list(patterns)
        self._programs: tuple[Any, list[Any]] | None = self._compile()
        forking.reset_in_children(self)

    def reset_after_fork(self) -> None:
        # Another thread may have been inside RE2, holding a lock of these programs.
        self._programs = None
        re2.purge()

    def suspects(self, lines: str) -> bool:
        """False only if the lines are storable as they are, and `find` would find nothing in any run of them."""
        try:
            return "\0" in lines or bool(self._present(lines))
        except UnicodeEncodeError:
            return True

    def find(self, text: str) -> list[Match]:
        return sorted(match for index, program in self._present(text) for match in self._matches(index, program, text))

    def _present(self, text: str) -> list[tuple[int, Any]]:
        any_of, programs = self._programs = self._programs or self._compile()
        return [(index, programs[index]) for index in any_of.Match(text.encode()) or ()]

    def _compile(self) -> tuple[Any, list[Any]]:
        options = re2.Options()
        options.log_errors, options.max_mem = False, 64 << 20
        any_of, programs = re2.Set.SearchSet(options), []
        for pattern in self._patterns:
            try:
                programs.append(re2.compile(pattern.expression, options))
            except re2.error as error:
                raise InputError(
                    f"The pattern {pattern.expression!r} is not valid RE2, which has no look-around or "
                    f"back-references: {error}"
                ) from None
            # Texts are scanned together as lines, so what is anchored to a text must be anchored to a line.
            by_line = re.sub(r"\\.", lambda escape: _LINE_ANCHORS.get(escape[0], escape[0]), pattern.expression)
            any_of.Add(f"(?m){by_line}")
        any_of.Compile()
        return any_of, programs

    def _matches(self, index: int, program: Any, text: str) -> Iterator[Match]:
        kind, _, confirms = pattern = self._patterns[index]
        name = program.groupindex.get("name") if pattern in SECRETS else None
        for found in program.finditer(text):
            if name and not is_secret_name(found[name]):
                continue
            group = next((number for number, value in enumerate(found.groups(), 1) if value and number != name), 0)
            start, end = found.span(group)
            if start < end and (confirms is None or confirms(text[start:end])):
                yield Match(start, end, kind)


def secret_patterns(extra: Iterable[str | re.Pattern[str]] = ()) -> tuple[Pattern, ...]:
    def expression(pattern: str | re.Pattern[str]) -> str:
        if isinstance(pattern, str):
            return pattern
        if pattern.flags & re.VERBOSE:
            raise InputError(f"The pattern {pattern.pattern!r} is verbose, which RE2 cannot read. Leave out the flag.")
        return "".join(inline for flag, inline in _INLINE_FLAGS.items() if pattern.flags & flag) + pattern.pattern

    # The outer group makes the whole match the secret, whatever groups the user wrote.
    return (*SECRETS, *(Pattern("secret", f"({expression(pattern)})") for pattern in extra))


def masked(text: str, matches: Iterable[Match], limit: int | None = None) -> str:
    """Replaces the matches. `limit` cuts the original text, so a secret across the cut is masked whole."""
    pieces, position = [], 0
    for start, end, _ in matches:
        if limit is not None and start >= limit:
            break
        if start >= position:
            pieces += [text[position:start], MASK]
        position = max(position, end)
    return "".join([*pieces, text[position:limit]])


def storable(text: str) -> str:
    """PostgreSQL rejects NUL, and UTF-8 cannot hold a lone surrogate."""
    if not text.isascii():
        text = text.encode(errors="replace").decode()
    return text.replace("\0", "\ufffd")
