"""Turns what is known of a tool, and what an operator has decided, into versions of its guideline."""

import time
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from langchain_toolmemory.core.call import ToolKey
from langchain_toolmemory.core.clock import to_datetime
from langchain_toolmemory.errors import InputError, logger
from langchain_toolmemory.guidelines.activity import outages_in
from langchain_toolmemory.guidelines.audience import Sharing
from langchain_toolmemory.guidelines.figures import ENOUGH_CALLS, fair_samples, figure_lines, figures_of, quote_lines
from langchain_toolmemory.guidelines.lines import (
    SHOWN_KINDS,
    Decision,
    Figures,
    GuidelineVersion,
    Line,
    Reach,
    rule_lines,
)
from langchain_toolmemory.guidelines.repository import ToolState
from langchain_toolmemory.recording.outages import FORGOTTEN_AFTER
from langchain_toolmemory.recording.side_effects import effect_of
from langchain_toolmemory.redaction.scanner import Scanner, masked, storable
from langchain_toolmemory.rules.base import Disclosure
from langchain_toolmemory.rules.traits import hashed

LEARNED = "learned"
MAX_NOTE = 500
MAX_TEACHERS = 200
"""Callers listed on one line. Later ones hear it as anybody else would."""


class Publisher:
    def __init__(self, sharing: Sharing) -> None:
        self._sharing = sharing

    def update(self, state: ToolState, *, now: bool = False, author: str = LEARNED) -> None:
        """Publishes if there is something to say, or if asked to `now`, and it differs from what stands."""
        activity, shown, moment = state.activity, state.guideline, time.time()
        if state.damaged or activity.invented:
            return
        fades_at = activity.last_at + FORGOTTEN_AFTER
        fading = moment < fades_at and outages_in(activity.samples)
        state.review_at = fades_at if fading else None
        learned, figures = learned_lines(state)
        old = shown.lines if shown else []
        if shown and shown.pinned:
            lines, figures = _pinned(old, learned, state.decisions), shown.figures
        else:
            lines = [*(line for line in old if line.kind == "note"), *decided(learned, state.decisions)]
        if shown is None:
            changed = now or bool(lines) or activity.calls >= ENOUGH_CALLS
        else:
            reshaped = not shown.pinned and shown.schema not in (None, activity.schema)
            changed = reshaped or list(map(_substance, lines)) != list(map(_substance, old))
        if changed:
            self._announce(state.key, old, lines)
            publish(state, lines, figures, author, bool(shown and shown.pinned))

    def proposals(self, state: ToolState) -> list[Line]:
        lines = [] if state.activity.invented else decided(learned_lines(state)[0], state.decisions)
        waiting = {line.id: line for line in lines if self._waits(state.key, line)}
        for name, decision in state.decisions.items():
            if decision.line and decision.disputed:
                line = next((line for line in lines if line.id == name), decision.line)
                waiting[name] = replace(line, evidence=f"It was approved, but {decision.disputed}.")
        return list(waiting.values())

    def _waits(self, tool: ToolKey, line: Line) -> bool:
        # Figures that too few callers share are not worth anybody's time.
        return self._sharing.holds_back(tool.name, line) and (line.kind != "figures" or self._sharing.review)

    def _announce(self, tool: ToolKey, old: Sequence[Line], new: Sequence[Line]) -> None:
        """Without the text, which may be a caller's."""
        before, after = (
            {line.id for line in lines if line.id and not self._sharing.holds_back(tool.name, line)}
            for lines in (old, new)
        )
        for name in sorted(after - before):
            logger.info("Models are now told line %s about %r. See `toolmemory show`.", name, str(tool))
        if any(self._waits(tool, line) for line in new if line.id) and not any(
            self._waits(tool, line) for line in old if line.id
        ):
            logger.info("Proposals about %r are waiting for approval. See `toolmemory review`.", str(tool))


def publish(state: ToolState, lines: list[Line], figures: Figures | None, author: str, pinned: bool = False) -> None:
    # One transaction makes one version, however often it changes its mind.
    version = state.guideline.version if state.published and state.guideline else state.version + 1
    now, schema = to_datetime(time.time()), state.activity.schema
    last_call = to_datetime(state.activity.last_at) if state.activity.last_at else None
    state.guideline = GuidelineVersion(*state.key, version, now, author, lines, figures, pinned, schema, last_call)
    state.published = True


def operators_text(text: str, scanner: Scanner, limit: int = MAX_NOTE) -> str:
    if len(text) > limit:
        raise InputError(f"A line or a note has at most {limit} characters; this one has {len(text):,}.")
    text = " ".join(storable(text).split())
    return masked(text, scanner.find(text))


def note_of(guideline: GuidelineVersion | None) -> Line | None:
    return next((line for line in guideline.lines if line.kind == "note"), None) if guideline else None


def set_note(state: ToolState, text: str, author: str) -> None:
    shown, note = state.guideline, [Line("note", text, f"written by {author}")] if text else []
    lines = [*note, *(line for line in (shown.lines if shown else ()) if line.kind != "note")]
    publish(state, lines, shown.figures if shown else None, author, bool(shown and shown.pinned))


def learned_lines(state: ToolState) -> tuple[list[Line], Figures | None]:
    """All that the calls support, before anybody's decision."""
    key, activity, shown = state.key, state.activity, state.guideline
    old = {line.id: line for line in shown.lines} if shown else {}
    samples = fair_samples(activity, time.time())
    explained = {hashed(signature) for rule in state.rules for signature in rule.signatures}
    writes = effect_of(key.name, activity.definition, frozenset()) == "writes"
    figures = figures_of(samples, state.totals, explained, shown.figures if shown else None, writes=writes)
    if shown and shown.figures and figures and figures.rate > shown.figures.rate + 0.2:
        activity.summary = []  # it was written about failures that have ended
    lines = [
        *rule_lines(key, state.rules),
        *figure_lines(key, figures, samples),
        *quote_lines(key, activity, samples, explained, old),
        *activity.summary,
        *activity.examples,
    ]
    return [_steadied(line, old.get(line.id)) for line in lines], figures


def decided(learned: Sequence[Line], decisions: Mapping[str, Decision]) -> list[Line]:
    """An approved line stays when its evidence has merely gone, as it does once models obey it."""
    lines, seen = [], set()
    for line in learned:
        seen.add(line.id)
        if (decision := decisions.get(line.id)) is None or decision.disputed:
            lines.append(line)
        elif approved := decision.line:
            text = line.text if line.kind == "figures" else approved.text
            lines.append(replace(line, text=text, approved=True, approved_for=approved.approved_for))
    standing = (one.line for name, one in sorted(decisions.items()) if name not in seen and not one.disputed)
    return [*lines, *(line for line in standing if line and line.kind != "figures")]


def _pinned(lines: Sequence[Line], learned: Sequence[Line], decisions: Mapping[str, Decision]) -> list[Line]:
    """The text holds still, but hints and repairs act only on the rules that still stand."""
    standing, kept = [line for line in decided(learned, decisions) if line.claim], []
    for line in lines:
        if line.id not in decisions or decisions[line.id].line:
            same = (one.claim for one in standing if one.id == line.id or one.text == line.text)
            kept.append(replace(line, claim=next(same, None)))
    return kept


def _steadied(line: Line, old: Line | None) -> Line:
    """Keeps a line's teachers from changing where that would tell nobody anything, since each change is a version."""
    if not (reach := line.reach) or line.kind in ("summary", *SHOWN_KINDS):
        return line
    before = old.reach if old and old.reach else Reach()
    alike = (before.general, before.disclosure) == (reach.general, reach.disclosure)
    common = before.widespread and reach.general and reach.disclosure == Disclosure.PATTERN
    if alike and before.callers and ((common and reach.widespread) or line.kind == "quote"):
        return replace(line, reach=before)
    callers = before.callers if alike and reach.general else frozenset()
    callers = callers.union(sorted(reach.callers - callers)[: MAX_TEACHERS - len(callers)])
    return replace(line, reach=replace(reach, callers=callers))


def _substance(line: Line) -> object:
    return line.text, line.claim, line.kind in SHOWN_KINDS or line.reach, line.approved, line.approved_for
