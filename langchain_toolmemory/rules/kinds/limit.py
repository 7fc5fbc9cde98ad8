"""A number, or a length, past a limit that the schema or the error states. A limit is never guessed."""

import re
from collections.abc import Iterator

from langchain_toolmemory.core.tool_spec import leaf_name
from langchain_toolmemory.rules.base import CallView, Claim, Ground, RuleKind, ToolFacts
from langchain_toolmemory.rules.error_parsing import ParsedError
from langchain_toolmemory.rules.traits import Traits, Worked
from langchain_toolmemory.search.terms import name_words

_NUMBER = r"(-?\d[\d,]{0,14}(?:\.\d+)?)(?![\w-]|\.\d)"
_RELATIONS = {
    "at most": r"at most|(?:no|not|cannot|can't)(?: be| have)? (?:more|greater|larger|longer|higher) than"
    r"|less than or equal to|<="
    r"|(?:not|cannot|can't) exceed|max(?:imum)?(?: [a-z]+){0,3}?(?: is| of|:|=)?|(?:exceeds|over"
    r"|above) the (?:\w+ )?limit(?: of|:)?|up to|between \S+ and",
    "at least": r"at least|(?:no|not|cannot|can't)(?: be)? (?:less|fewer|smaller|lower) than"
    r"|greater than or equal to|>="
    r"|min(?:imum)?(?: [a-z]+){0,3}?(?: is| of|:|=)?|between",
    "below": r"(?:must|should) be (?:less than|below|<)",
    "above": r"(?:must|should) be (?:greater than|more than|above|>)",
}
_STATED = {relation: re.compile(rf"(?i)(?<!\w)(?:{words}) ?\(?\$?{_NUMBER}") for relation, words in _RELATIONS.items()}
_KEYWORDS = {
    "maximum": "at most", "maxItems": "at most", "maxLength": "at most", "exclusiveMaximum": "below",
    "minimum": "at least", "minItems": "at least", "minLength": "at least", "exclusiveMinimum": "above",
}  # fmt: skip
# Such a number is the state of somebody's account or data, which is different tomorrow.
_STATE = re.compile(
    r"(?i)balance|stock|availab|remain|\bleft\b|funds|credit|\bfile\b|\blines\b|\btotal\b|\bonly\b|\byour?\b|\bthis\b"
    r"|current|account|inventory|seats|daily|today|capacity"
)
_POSITIONS = frozenset(
    {"offset", "page", "start", "end", "line", "index", "row", "position", "slide", "cursor", "skip"}
)
_UNITS = {"array": "items", "string": "characters"}


def _past(relation: str, limit: float, low: float, high: float) -> bool:
    return {"at most": high > limit, "below": high >= limit, "at least": low < limit, "above": low <= limit}[relation]


class Limit(RuleKind):
    """`accepts` is the relation, the number and the unit."""

    name = "limit"
    statements_needed = 2
    one_answer = True

    def stated(self, call: CallView, error: ParsedError, worked: Worked) -> Iterator[tuple[Claim, Ground]]:
        for value in call.values:
            if (size := value.size) is None:
                continue
            declared, said, unit = call.declared(value.path), error.about(value.path), _UNITS.get(value.type, "")
            found = [
                (_KEYWORDS[word], limit)
                for word, limit in (declared.bounds if declared else {}).items()
                if word.endswith(("Items", "Length")) == bool(unit)
            ]
            ground: Ground = "schema" if found or error.from_validator else "stated"
            if (
                not found
                and not _STATE.search(error.text)
                and (value.type != "string" or re.search(r"(?i)char|length|long", said))
            ):
                found = [
                    (relation, float(number.replace(",", "")))
                    for relation, pattern in _STATED.items()
                    for number in pattern.findall(said)
                ]
            position = not _POSITIONS.isdisjoint(name_words(leaf_name(value.path))[-1:]) and "per_" not in value.path
            for relation, limit in found:
                if _past(relation, limit, size, size) and not (
                    position and ground == "stated" and relation in ("at most", "below")
                ):
                    yield Claim(self.name, value.path, (relation, f"{limit:.15g}", unit)), ground

    def question(self, claim: Claim) -> object:
        return claim.parameter, claim.accepts[0] in ("at most", "below")

    def settle(self, claim: Claim, tool: ToolFacts) -> Claim | None:
        reach = tool.worked.sizes.get(claim.parameter)
        return None if reach and _past(claim.accepts[0], float(claim.accepts[1]), *reach) else claim

    def broken_by(self, claim: Claim, traits: Traits) -> bool:
        relation, limit, unit = claim.accepts
        sizes, types = traits.sizes.get(claim.parameter), traits.named(claim.parameter, "type:")
        return bool(
            sizes and _past(relation, float(limit), *sizes) and any(_UNITS.get(one, "") == unit for one in types)
        )

    def sentence(self, claim: Claim) -> str:
        return f"Keep `{claim.parameter}` {' '.join(claim.accepts).rstrip()}."


KIND = Limit()
