"""A parameter that takes one of a few values, which the schema or the error lists."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from langchain_toolmemory.core.tool_spec import ToolSchema
from langchain_toolmemory.rules.base import CallView, Claim, Disclosure, Ground, RuleKind, ToolFacts, quoted, rewritten
from langchain_toolmemory.rules.error_parsing import ParsedError
from langchain_toolmemory.rules.traits import Traits, Worked, hashed

VALUE = "value:"

_LONGEST = 60
_MOST = 20
_LISTED = re.compile(
    r"(?i)(?:one of|choose from|(?:valid|allowed|supported|accepted) (?:\w+ )?(?:values|options|choices)(?: are)?"
    r"|input should be|expected)[\s:\[({]*(?P<items>.+)"
)
_QUOTED = re.compile(r"""(?<!\w)(?:'([^']*)'|"([^"]*)"|`([^`]*)`)""")
_BARE_LIST = re.compile(r"[\w./-]+(?:(?:, | ?\| ?|,? or )[\w./-]+)+(?=[\])}.]*\s*$)")


class Choices(RuleKind):
    """`accepts` lists the values."""

    name = "choices"
    prefixes = (VALUE,)
    personal = one_answer = True
    supersedes = ("text_form", "failing_word", "source")

    def of_text(self, text: str) -> Iterable[str]:
        return (VALUE + hashed(text),) if len(text) <= _LONGEST else ()

    def stated(self, call: CallView, error: ParsedError, worked: Worked) -> Iterator[tuple[Claim, Ground]]:
        for value in (value for value in call.values if value.text is not None):
            declared = call.declared(value.path)
            listed = declared.choices if declared and declared.choices else _listed(error.about(value.path))
            if 1 < len(listed) <= _MOST and value.text not in listed and max(map(len, listed)) <= _LONGEST:
                yield (
                    Claim(self.name, value.path, tuple(listed)),
                    "schema" if declared and declared.choices else "stated",
                )

    def settle(self, claim: Claim, tool: ToolFacts) -> Claim | None:
        return claim if set(tool.worked.named(claim.parameter, VALUE)) <= set(map(hashed, claim.accepts)) else None

    def broken_by(self, claim: Claim, traits: Traits) -> bool:
        return not set(traits.named(claim.parameter, VALUE)) <= set(map(hashed, claim.accepts))

    def sentence(self, claim: Claim) -> str:
        return f"`{claim.parameter}` must be exactly one of {', '.join(map(quoted, claim.accepts))}."

    def disclosure(self, claim: Claim, tool: ToolFacts) -> Disclosure:
        declared = tool.declared(claim.parameter)
        return Disclosure.PATTERN if declared and declared.choices else Disclosure.QUOTE

    def repair(self, claim: Claim, args: dict[str, Any], definition: ToolSchema | None, *, own: bool) -> dict[str, Any]:
        def recased(value: Any) -> Any:
            same = [one for one in claim.accepts if isinstance(value, str) and one.lower() == value.lower()]
            # One letter's case can be its meaning, as with m and M.
            return same[0] if len(same) == 1 and len(value) > 2 else value

        return dict(rewritten(args, claim.parameter, recased))


def _listed(said: str) -> list[str]:
    if not (found := _LISTED.search(said)) or re.search(r"\.\.\.|…|\betc\b|and \d+ more|e\.g\.", found["items"]):
        return []
    items = re.split(r"(?i),? (?:but )?(?:received|got|not)\b|\[type=", found["items"])[0]
    if _QUOTED.match(items):
        values = ["".join(groups) for groups in _QUOTED.findall(items)]
    else:
        values = re.split(r", | ?\| ?|,? or ", bare[0].rstrip(".")) if (bare := _BARE_LIST.match(items)) else []
    return values if all(value.count(" ") < 3 for value in values) else []


KIND = Choices()
