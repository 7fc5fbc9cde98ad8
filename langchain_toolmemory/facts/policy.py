"""Keeps secrets, card numbers and government ids out of facts."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from importlib import import_module
from typing import Literal, get_args

from langchain_toolmemory.errors import InputError
from langchain_toolmemory.facts.fact import revised
from langchain_toolmemory.redaction.scanner import Match, Pattern, Scanner, masked
from langchain_toolmemory.redaction.secret_names import Secrecy, secrecy
from langchain_toolmemory.types import Fact

Sensitive = Literal["secret", "card", "government_id"]
Treatment = Literal["block", "redact", "allow"]

_NAMES = {"secret": "a secret", "card": "a card number", "government_id": "a government id number"}
_ID_WORDS = (
    r"ssn|social (?:security|insurance)|passport|national (?:id|identity|insurance)|driv(?:er'?s?|ing) licen[cs]e"
    r"|tax (?:id|file|identification)|id card|identity card|aadhaa?r|nino|cpf|dni|bsn|pesel|steuer-?id"
)


def _checksummed(expression: str, scheme: str) -> Pattern:
    return Pattern("government_id", expression, import_module(f"stdnum.{scheme}").is_valid)


def _government_ids() -> list[Pattern]:
    return [
        Pattern("government_id", r"(?:^|[^\w-])(\d{3}-\d{2}-\d{4})(?:$|[^\w-])", lambda text: text[:3] != "000"),
        Pattern("government_id", r"\b[A-CEGHJ-PR-TW-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]\b"),
        Pattern(
            "government_id",
            rf"(?i)\b(?:{_ID_WORDS})(?: (?:number|no\.?|id))?(?: is|:| #)? +"
            r"([A-Z]{0,3}\d[\dA-Z .-]{4,16}\d[A-Z]?)\b",
            lambda text: not re.search(r"[a-z]{3}|^\d{4}-\d\d-\d\d$", text),
        ),
        _checksummed(r"\b\d{3}\.\d{3}\.\d{3}-\d\d\b", "br.cpf"),
        _checksummed(r"\b\d{17}[\dX]\b", "cn.ric"),
        _checksummed(r"\b\d{8}[A-Z]\b", "es.dni"),
        _checksummed(r"\b\d{4} \d{4} \d{4}\b", "in_.aadhaar"),
        _checksummed(r"\b[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]\b", "it.codicefiscale"),
    ]


class FactPolicy:
    def __init__(self, secrets: Iterable[Pattern], treatments: Mapping[Sensitive, Treatment]) -> None:
        for kind, treatment in treatments.items():
            if kind not in get_args(Sensitive) or treatment not in get_args(Treatment):
                raise InputError(
                    f"fact_policy maps {', '.join(get_args(Sensitive))} to {', '.join(get_args(Treatment))}; "
                    f"it cannot map {kind!r} to {treatment!r}."
                )
        self._secrets = secrets
        self._treatments: dict[str, Treatment] = {kind: treatments.get(kind, "block") for kind in get_args(Sensitive)}

    @cached_property
    def scanner(self) -> Scanner:
        patterns = [*self._secrets, *_government_ids()]
        return Scanner(pattern for pattern in patterns if self._treatments[pattern.kind] != "allow")

    def screen(self, fact: Fact) -> Fact | str:
        """The fact, redacted where the policy says so; or why it is refused."""
        labels = "\n".join(filter(None, [fact.key, fact.category, fact.project, fact.source, *fact.tags]))
        matches = self.scanner.find(fact.content)
        refused = [match for match in matches if self._treatments[match.kind] == "block"] + self.scanner.find(labels)
        if fact.key and secrecy(fact.key) >= Secrecy.UNLESS_PLAIN and self._treatments["secret"] != "allow":
            refused.append(Match(0, len(fact.content), "secret"))
        if refused:
            return f"It contains {_NAMES[refused[0].kind]}, which may not be stored. Leave that out."
        return revised(fact, content=masked(fact.content, matches))
