"""A guideline: the lines that a model is told about one tool, each with its evidence."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Literal

from msgspec import Struct

from langchain_toolmemory.recording.failure_kinds import TRANSIENT, FailureKind, error_class
from langchain_toolmemory.recording.outages import CODES, FORGOTTEN_AFTER, SUCCESS, outages
from langchain_toolmemory.recording.totals import Totals
from langchain_toolmemory.rules.base import Audience, Rule
from langchain_toolmemory.rules.evidence import Evidence
from langchain_toolmemory.rules.wording import FAILURE_NAMES, instruction, quoted, rounded, support
from langchain_toolmemory.types import Guideline

ENOUGH_CALLS = 10
MAX_RULE_LINES = 8

_CALLS_TO_RECOVER = 10
_INSTANT = 0.1


class Line(Struct, omit_defaults=True):
    kind: Literal["note", "rule", "figures", "failures", "quote", "summary"]
    text: str
    evidence: str = ""
    parameter: str = ""
    calls: list[str] = []
    private: bool = False
    """Drawn from callers' values, so shown only with `sharing="everything"`."""


class Figures(Struct, omit_defaults=True):
    rate: float
    seconds: float | None = None
    tokens: float | None = None
    score: float | None = None
    failures: list[FailureKind] = []


class GuidelineVersion(Struct, omit_defaults=True):
    tool: str
    origin: str
    version: int
    created_at: datetime
    author: str
    lines: list[Line]
    figures: Figures | None = None
    pinned: bool = False
    schema: str | None = None
    """The fingerprint of the parameters that its rules are about."""

    def public(self) -> Guideline:
        return Guideline.model_validate(self, from_attributes=True)


def rules_in_force(rules: list[Rule], guideline: GuidelineVersion | None) -> list[Rule]:
    """For hints and repairs. A pinned guideline allows only the rules that it states."""
    if not (guideline and guideline.pinned):
        return rules
    stated = {line.text for line in guideline.lines}
    return [rule for rule in rules if instruction(rule) in stated]


def recent_outcomes(evidence: Evidence, now: float) -> str:
    outcomes = evidence.outcomes
    for outage in reversed(outages(outcomes)):
        ended = evidence.outcomes.count(SUCCESS, outage.stop) >= _CALLS_TO_RECOVER
        if ended or now > evidence.last_at + FORGOTTEN_AFTER:
            outcomes = outcomes[: outage.start] + outcomes[outage.stop :]
    return outcomes


def figures_of(evidence: Evidence, totals: Totals, shown: Figures | None, now: float) -> Figures | None:
    """Each figure stays as it was shown until it has really moved, so that descriptions hold still."""
    outcomes = recent_outcomes(evidence, now)
    if not outcomes:
        return None
    counts, size = Counter(outcomes), len(outcomes)
    listed = shown.failures if shown else []
    common = [
        category
        for category, code in CODES.items()
        if counts[code] >= (max(1, 0.02 * size) if category in listed else max(0.05 * size, min(2, size / 10)))
    ]
    common.sort(key=lambda category: (category not in listed, -counts[CODES[category]]))
    score = totals.score / totals.scored if totals.scored >= ENOUGH_CALLS / 2 else None
    seconds = None if evidence.log_seconds is None else max(math.exp(evidence.log_seconds), _INSTANT / 2)
    tokens = None if evidence.log_tokens is None else max(math.exp(evidence.log_tokens), 10)
    return Figures(
        rate=_steady_share(counts[SUCCESS] / size, shown.rate if shown else None, size),
        seconds=_steady_size(seconds, shown.seconds if shown else None),
        tokens=_steady_size(tokens, shown.tokens if shown else None),
        score=None if score is None else _steady_share(score, shown.score if shown else None, totals.scored),
        failures=sorted(common[:3], key=list(CODES).index),
    )


def _steady_share(share: float, shown: float | None, size: int) -> float:
    noise = 2 * math.sqrt(share * (1 - share) / size)
    return shown if shown is not None and abs(share - shown) < max(0.1, noise) else round(share * 20) / 20


def _steady_size(size: float | None, shown: float | None) -> float | None:
    return shown if size and shown and 0.5 < size / shown < 2 else size


def rule_lines(rules: Iterable[Rule], *, shares_everything: bool) -> list[Line]:
    # One failure is reason to warn the call that repeats it, but not to tell every model.
    told = [rule for rule in rules if rule.failures >= 2 and Audience(shares_everything).may_read(rule)]
    renamed = {name for rule in told if rule.kind == "rename" for name in rule.accepted}
    return [
        Line("rule", instruction(rule), support(rule), _home(rule), rule.calls, not Audience(False).may_read(rule))
        for rule in told
        if rule.kind != "required" or rule.parameter not in renamed
    ][:MAX_RULE_LINES]


def _home(rule: Rule) -> str:
    return re.sub(r"[^.]*$", rule.accepted[0], rule.parameter, count=1) if rule.kind == "rename" else rule.parameter


def figure_lines(evidence: Evidence, figures: Figures | None) -> list[Line]:
    if figures is None:
        return []
    rate = "Over 90%" if figures.rate == 1 and figures.failures else f"About {figures.rate:.0%}"
    parts = [f"{rate} of recent calls succeed"]
    if figures.score is not None and figures.score < figures.rate - 0.1:
        parts.append(f"about {figures.score:.0%} of results help")
    if figures.seconds is not None:
        time = f"under {_INSTANT}" if figures.seconds < _INSTANT else f"about {rounded(figures.seconds)}"
        parts.append(f"a call takes {time} s")
    if figures.tokens is not None:
        parts.append(f"it costs about {rounded(figures.tokens)} tokens")
    outcomes = evidence.outcomes
    lines = [Line("figures", "; ".join(parts) + ".", f"{outcomes.count(SUCCESS)} of the last {len(outcomes)} calls")]
    if figures.failures:
        names = [_failure_name(evidence, category) for category in figures.failures]
        counts = [f"{FAILURE_NAMES[category]}: {outcomes.count(CODES[category])}" for category in figures.failures]
        lines.append(Line("failures", f"Common failures: {', '.join(names)}.", ", ".join(counts)))
    return lines


def _failure_name(evidence: Evidence, category: FailureKind) -> str:
    classes = {error_class(text) for text, kind in evidence.kinds.items() if kind.category == category}
    return (classes.pop() if category == "other" and len(classes) == 1 else None) or FAILURE_NAMES[category]


def quote_lines(evidence: Evidence, figures: Figures | None, shown: Sequence[Line], *, private: bool) -> list[Line]:
    current = set(figures.failures if figures else ()).difference(TRANSIENT)
    lines = [
        (kind.count, Line("quote", f"A frequent error reads {quoted(text)}.", f"{kind.count} calls", private=private))
        for text, kind in evidence.kinds.items()
        if kind.count >= 2 and kind.category in current
    ]
    texts = {line.text for line in shown}
    lines.sort(key=lambda item: -item[0] * (2 if item[1].text in texts else 1))
    return sorted((line for _, line in lines[:2]), key=lambda line: line.text)
