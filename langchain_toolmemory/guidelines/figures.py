"""Statistics and frequent errors, as lines. Each is told only where it could change a model's choice."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from operator import attrgetter
from statistics import median_low

from langchain_toolmemory.core.call import TRANSIENT, FailureKind, ToolKey
from langchain_toolmemory.guidelines.activity import Activity, Sample, outages_in
from langchain_toolmemory.guidelines.lines import ENOUGH_WITNESSES, Figures, Line, Reach, line_id
from langchain_toolmemory.recording.outages import CODES, FORGOTTEN_AFTER, SUCCESS
from langchain_toolmemory.recording.totals import Totals
from langchain_toolmemory.redaction.untrusted import gives_order
from langchain_toolmemory.rules.base import Disclosure, quoted
from langchain_toolmemory.rules.traits import hashed

ENOUGH_CALLS = 10
_CALLS_TO_RECOVER = 10
_UNRELIABLE = 0.2
_SLOW = 1.0
_LARGE = 1000
_SERVICE_FAILURES: dict[FailureKind, str] = {"outage": "outages", "timeout": "timeouts", "rate_limit": "rate limits"}


def fair_samples(activity: Activity, now: float) -> list[Sample]:
    """Without outages that have ended, nor the failures of the one tenant or caller who has most."""
    samples, codes = activity.samples, "".join(sample.code for sample in activity.samples)
    if not codes.strip(SUCCESS):
        return samples
    for outage in reversed(outages_in(samples)):
        if codes.count(SUCCESS, outage.stop) >= _CALLS_TO_RECOVER or now > activity.last_at + FORGOTTEN_AFTER:
            samples = samples[: outage.start] + samples[outage.stop :]
    for whose in (attrgetter("witness.tenant"), attrgetter("witness.caller")):
        if len(set(map(whose, samples))) >= ENOUGH_WITNESSES:
            failures = Counter(whose(sample) for sample in samples if sample.code != SUCCESS).most_common(2)
            if failures and failures[0][1] > 2 * (failures[1][1] if failures[1:] else 0):
                return [sample for sample in samples if whose(sample) != failures[0][0]]
            break
    return samples


def figures_of(
    samples: Sequence[Sample], totals: Totals, explained: Collection[str], shown: Figures | None, *, writes: bool
) -> Figures | None:
    """Each figure stays as it was shown until it has really moved, so that descriptions hold still.

    A rate of 1 stands for one that is not worth telling: rules explain the failures, or there are few.
    """
    if len(samples) < ENOUGH_CALLS:
        return None
    shown, size = shown or Figures(1), len(samples)
    good = [sample for sample in samples if sample.code == SUCCESS]
    codes = Counter(sample.code for sample in samples if sample.code != SUCCESS and sample.error not in explained)
    # A writing tool that refuses a request is doing its job, and a model has no other to choose.
    # Finding nothing is often the right answer, so it counts half.
    trouble = sum(codes[CODES[kind]] for kind in TRANSIENT) if writes else codes.total() - codes[CODES["empty"]] / 2
    unreliable = trouble >= max(3, size * (_UNRELIABLE / 2 if shown.rate < 1 else _UNRELIABLE))
    rate = _steady_share(len(good) / size, shown.rate if shown.rate < 1 else None, size) if unreliable else 1
    score = totals.score / totals.scored if totals.scored >= ENOUGH_CALLS / 2 else 1
    unhelpful = score < len(good) / size - (_UNRELIABLE / 2 if shown.score is not None else _UNRELIABLE)
    return Figures(
        rate,
        _typical(good, "seconds", shown.seconds, _SLOW),
        _typical(good, "tokens", shown.tokens, _LARGE),
        _steady_share(score, shown.score, totals.scored) if unhelpful else None,
        [kind for kind in TRANSIENT if unreliable and 2 * codes[CODES[kind]] > size - len(good)],
    )


def _steady_share(share: float, shown: float | None, size: int) -> float:
    noise = 2 * math.sqrt(share * (1 - share) / size)
    return shown if shown is not None and abs(share - shown) < max(0.1, noise) else round(share * 20) / 20


def _typical(samples: Sequence[Sample], field: str, shown: float | None, least: float) -> float | None:
    """The median caller's median."""
    if max(filter(None, map(attrgetter(field), samples)), default=0) < least / 2:
        return None
    by_caller: dict[str, list[float]] = {}
    for sample in samples:
        if (value := getattr(sample, field)) is not None:
            by_caller.setdefault(sample.witness.caller, []).append(value)
    size = median_low(map(median_low, by_caller.values())) if by_caller else 0
    return shown if shown and shown >= least and 0.5 < size / shown < 2 else size if size >= least else None


def figure_lines(tool: ToolKey, figures: Figures | None, samples: Sequence[Sample]) -> list[Line]:
    if figures is None:
        return []
    parts = [f"about {figures.rate:.0%} of recent calls succeed"] if figures.rate < 1 else []
    parts += [f"most failures are {_SERVICE_FAILURES[kind]}" for kind in figures.failures]
    parts += [f"about {figures.score:.0%} of results help"] if figures.score is not None else []
    parts += [f"a call takes about {_rounded(figures.seconds)} s"] if figures.seconds else []
    parts += [f"a call costs about {_rounded(figures.tokens)} tokens"] if figures.tokens else []
    if not parts:
        return []
    text, good = "; ".join(parts), sum(sample.code == SUCCESS for sample in samples)
    evidence, reach = f"{good} of {len(samples)} recent calls succeeded", Reach.of(sample.witness for sample in samples)
    return [
        Line(
            "figures",
            f"{text[0].upper()}{text[1:]}.",
            evidence,
            id=line_id(tool, "figures"),
            reach=reach,
            successes=good,
        )
    ]


def _rounded(number: float) -> str:
    return f"{float(f'{number:.2g}'):,g}"


def quote_lines(
    tool: ToolKey, activity: Activity, samples: Sequence[Sample], explained: Collection[str], shown: Collection[str]
) -> list[Line]:
    """The errors that keep coming and that no rule explains. One that gives an order is never repeated."""
    lines = []
    for signature, group in activity.errors.items():
        if group.count < 3 or group.category not in ("arguments", "other") or (error := hashed(signature)) in explained:
            continue
        own, name = [sample.witness for sample in samples if sample.error == error], line_id(tool, signature)
        frequent = len(own) >= (1 if name in shown else max(3, 0.05 * len(samples)))
        if frequent and len(re.findall(r"[^\W\d]{2,}", signature)) > 3 and not gives_order(signature):
            text, reach = f"A frequent error reads {quoted(signature)}.", Reach.of(own, Disclosure.QUOTE)
            lines.append(Line("quote", text, f"{len(own)} recent calls", id=name, reach=reach, failures=len(own)))
    lines.sort(key=lambda line: -line.failures * (2 if line.id in shown else 1))
    return sorted(lines[:2], key=lambda line: line.text)
