"""A value, or a word in one, that keeps failing where others work."""

import re
from collections.abc import Iterable, Iterator

from langchain_toolmemory.recording.thread_history import is_id
from langchain_toolmemory.rules.base import Claim, Disclosure, Fix, RuleKind, ToolFacts, quoted
from langchain_toolmemory.rules.traits import SEEN_ONLY, Traits, Value

_WHOLE, _PART = f"{SEEN_ONLY}=", f"{SEEN_ONLY}~"
_LONGEST_WHOLE = 40
_LONGEST_READ = 300
_UNREAD = "long:text"
_words = re.compile(r"[^\W\d_]{3,24}").findall
_STATE = re.compile(r"(?i)balance|enough|insufficient|already|availab|stock|expired|locked|busy|in use|exists")


class FailingWord(RuleKind):
    """`accepts` is `=` for a whole value or `~` for a word, then its text."""

    name = "failing_word"
    prefixes = (SEEN_ONLY, "long:")
    personal = True

    def of_value(self, value: Value) -> Iterable[str]:
        if (text := value.text) is None or len(text) > _LONGEST_READ:
            return (_UNREAD,) if value.type == "string" else ()
        words = [_PART + word for word in set(_words(text.lower()))]
        return [_WHOLE + text, *words] if 0 < len(text) <= _LONGEST_WHOLE else words

    def retried(self, fix: Fix, path: str) -> Iterator[Claim]:
        if _STATE.search(fix.signature) or not fix.after.traits.has(path):
            return
        gone = [trait for trait in fix.before.of.get(path, ()) if not fix.after.traits.has(path, trait)]
        whole = [trait[len(_WHOLE) :] for trait in gone if trait.startswith(_WHOLE)]
        words = [trait[len(_PART) :] for trait in gone if trait.startswith(_PART)]
        echoed = [word for word in words if _PART + word in fix.named]
        # If the rest of the value stayed, the one word that went is what the retry changed.
        if not echoed and fix.failure == "arguments" and len(fix.before.named(path, _PART)) > 1:
            echoed = words
        if len(echoed) == 1 and echoed != [value.lower() for value in whole]:
            yield Claim(self.name, path, ("~", echoed[0]))
        if len(whole) == 1 and not is_id(path):
            yield Claim(self.name, path, ("=", whole[0]))

    def settle(self, claim: Claim, tool: ToolFacts) -> Claim | None:
        unsure = claim.accepts[0] == "~" and tool.worked.times(claim.parameter, _UNREAD)
        return claim if tool.worked.never(claim.parameter, SEEN_ONLY + "".join(claim.accepts)) and not unsure else None

    def broken_by(self, claim: Claim, traits: Traits) -> bool:
        return traits.has(claim.parameter, SEEN_ONLY + "".join(claim.accepts))

    def sentence(self, claim: Claim) -> str:
        how, text = claim.accepts
        return f"`{claim.parameter}` fails {'with' if how == '=' else 'when it contains'} {quoted(text)}."

    def disclosure(self, claim: Claim, tool: ToolFacts) -> Disclosure:
        declared = tool.declared(claim.parameter)
        return Disclosure.PATTERN if declared and claim.accepts[1] in declared.choices else Disclosure.CONTENT

    def suspicion(self, path: str, trait: str, failures: int, tool: ToolFacts) -> str | None:
        if trait.startswith(_WHOLE) and failures >= 2 and tool.worked.times(path):
            return f"This value of `{path}` has only ever failed."
        if (
            trait.startswith(_PART)
            and failures >= 3
            and tool.worked.times(path)
            and not tool.worked.times(path, _UNREAD)
        ):
            return f"`{path}` has only ever failed with {quoted(trait[len(_PART) :])} in it."
        return None


KIND = FailingWord()
