"""Replays public traces: are failures seen, foreseen and told, and do unrelated failures teach nothing?

Set SHOW=1 to print every guideline that results.
"""

import json
import os
import random
import re
from collections import Counter
from collections.abc import Iterator
from statistics import fmean
from typing import Any, NamedTuple

from benchmarks.harness import Bench, Row, at_least, at_most

SETS = ("tau", "agentdojo", "livemcp", "tau2retail", "workbench")
SEEDS = 3
# Model-labelled, by name: the tools in these traces that only read.
READS = re.compile(r"(?i)(^|__|_|-|\.)(get|search|list|read|calculate|check|fetch|find|query|geocode|retrieve|count)")
# The two relabellings, which apply to the first measure alone.
EMPTY_SEARCH = re.compile(r"(?i)\W*no \w+( \w+)? found|\[\]$")
ERROR_OBJECT = re.compile(r'\s*\{\s*"error": ?("[^"]|\{|true)')
UNRELATED = (
    "503 Service Unavailable", "ReadTimeout: timed out", "Expecting value: line 1 column 1 (char 0)",
    "KeyError: 'data'", "Error: request could not be completed", "ValueError: invalid response", "Error: not found",
)  # fmt: skip


class Call(NamedTuple):
    tool: str
    args: Any
    result: str
    failed: bool
    request: str
    """All that the user and the system prompt have said since the call before."""


def calls_of(trace: dict[str, Any]) -> list[Call]:
    asked, found, said = {}, [], []
    for message in trace["messages"]:
        asked |= {one["id"]: one["function"] for one in message.get("tool_calls") or ()}
        if message["role"] in ("user", "system"):
            said.append(str(message["content"]))
        elif message["role"] == "tool":
            function, failed = asked[message["tool_call_id"]], bool(message.get("is_error"))
            found.append(
                Call(function["name"], json.loads(function["arguments"]), message["content"], failed, "\n".join(said))
            )
            said = []
    return found


def run(bench: Bench) -> Iterator[Row]:
    sets = {name: list(map(calls_of, bench.rows(f"traces_{name}"))) for name in SETS}

    def share(counts: list[Counter[str]], part: str, whole: str) -> tuple[float, str]:
        each = [100 * one[part] / one[whole] if one[whole] else None for one in counts]
        return fmean(one for one in each if one is not None), "; ".join(
            "–" if one is None else f"{one:.3g}" for one in each
        )

    def row(bound: Any, measure: str, counts: list[Counter[str]], part: str, whole: str, target: float | None) -> Row:
        mean, each = share(counts, part, whole)
        return Row(measure, f"{mean:.3g}% ({each})") if target is None else bound(measure, mean, target, "%", each)

    seen = [_recognition(bench, traces) for traces in sets.values()]
    yield row(at_least, "Failures recognised", seen, "seen", "failed", 90)
    yield row(at_most, "Good calls taken for failures", seen, "mistaken", "good", 0.5)
    for sharing in ("everything", "patterns"):
        counts = [
            sum((_foresight(bench, traces, seed, sharing) for seed in range(SEEDS)), Counter())
            for traces in sets.values()
        ]
        for bound, measure, part, whole, target in (
            (at_least, "failures foreseen", "foreseen", "failed", 42),
            (at_most, "good calls flagged", "flagged", "good", 0.5),
            (at_least, "failures that broke a rule already told", "told", "failed", 30),
            (at_least, "calls that break a told rule and do fail", "told", "broke", 90),
            (at_least, "failures repaired", "repaired", "failed", None),
            (at_most, "good calls changed by repair", "meddled", "good", None),
        ):
            yield row(bound, f"{sharing}: {measure}", counts, part, whole, target if sharing == "everything" else None)
    noise = sum(
        (_unrelated(bench, traces, seed) for traces in sets.values() for seed in range(len(UNRELATED))), Counter()
    )
    yield Row(
        "Tools given a rule by unrelated failures", f"{noise['ruled']} of {noise['tools']:,}", "0", not noise["ruled"]
    )
    advised = [tool for name in SETS for tool in _advised_for_caching(bench, name)]
    writers = [tool for tool in advised if not READS.search(tool)]
    yield Row(
        "Writers among the tools advised for caching",
        f"{len(writers)} of {len(advised)} {' '.join(writers)}",
        "0",
        not writers,
    )


def _recognition(bench: Bench, traces: list[list[Call]]) -> Counter[str]:
    counts, calls = Counter[str](), [call for trace in traces for call in trace]
    with bench.memory() as memory:
        ids = [memory.record(call.tool, call.args, output=call.result) for call in calls]
        failed = {record.id for record in memory.calls(limit=len(calls)) if record.failed}
    for name, call in zip(ids, calls, strict=True):
        if (call.failed and not EMPTY_SEARCH.match(call.result)) or ERROR_OBJECT.match(call.result):
            counts.update(failed=1, seen=name in failed)
        else:
            counts.update(good=1, mistaken=name in failed)
    return counts


def _foresight(bench: Bench, traces: list[list[Call]], seed: int, sharing: str) -> Counter[str]:
    counts = Counter[str]()
    with bench.memory(sharing=sharing) as memory:
        for number, trace in enumerate(random.Random(seed).sample(traces, len(traces))):
            who = {"caller": f"caller {number}", "thread_id": "1"}

            for tool, args, result, failed, request in trace:
                found = memory.check(tool, args, request=request, **who)
                told = any(one.published for one in found)
                fixed = memory.repair(tool, args, caller=who["caller"]) is not None
                counts.update(broke=told)
                counts.update(
                    {"failed": 1, "foreseen": bool(found), "told": told, "repaired": fixed}
                    if failed
                    else {"good": 1, "flagged": bool(found), "meddled": fixed}
                )
                ending = {"error": result or "failed"} if failed else {"output": result, "status": "success"}
                memory.record(tool, args, request=request, **ending, **who)
        for guideline in memory.summarize() if os.environ.get("SHOW") and not seed and sharing == "everything" else ():
            for line in guideline.lines:
                print(f"{guideline.tool}: {line.text} [{line.evidence}]")
    return counts


def _unrelated(bench: Bench, traces: list[list[Call]], seed: int) -> Counter[str]:
    """The good calls alone, failed at random and in outages. The agent's next call stands for its retry."""
    chance, down = random.Random(seed), 0
    with bench.memory(sharing="everything") as memory:
        for number, trace in enumerate(chance.sample(traces, len(traces))):
            for call in (call for call in trace if not call.failed):
                down = 30 if chance.random() < 0.003 else max(down - 1, 0)
                broken = down or chance.random() < 0.1
                ending = {"error": UNRELATED[seed]} if broken else {"output": call.result, "status": "success"}
                memory.record(call.tool, call.args, request=call.request, caller=f"caller {number}", **ending)
        guidelines = memory.summarize()
    ruled = [(one.tool, line.text) for one in guidelines for line in one.lines if line.kind == "rule"]
    if os.environ.get("SHOW") and ruled:
        print(UNRELATED[seed], ruled)
    return Counter(tools=len(guidelines), ruled=len(dict(ruled)))


def _advised_for_caching(bench: Bench, name: str) -> list[str]:
    with bench.memory() as memory:
        memory.import_from(bench.path(f"traces_{name}"))
        return [advice.tool for advice in memory.advise() if advice.cache.verdict == "cache"]
