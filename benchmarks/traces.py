"""Replays public traces: are failures counted, foreseen and repaired, and is no writer recommended for caching?"""

import json
import random
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from langchain.agents import create_agent
from langchain_core.tools import StructuredTool

from benchmarks.harness import Bench, Row, at_least, at_most
from langchain_toolmemory.integrations.langchain.middleware import ToolMemoryMiddleware
from langchain_toolmemory.testing import ScriptedModel, call

SEEDS = 3
# Model-labelled, by the error alone: these mean that the arguments had the wrong form.
OF_FORM = re.compile(
    r"(?i)validation ?error|TypeError|AttributeError|does not match format|unconverted data|invalid arguments"
    r"|must have a '"
)
# Model-labelled, by name: the tools in these traces that only read.
READS = re.compile(r"(?i)(^|__|_|-)(get|search|list|read|calculate|check|fetch|find|query|geocode|retrieve)")


class Call(NamedTuple):
    tool: str
    args: Any
    result: str
    failed: bool


def calls_of(trace: dict[str, Any]) -> list[Call]:
    asked, found = {}, []
    for message in trace["messages"]:
        asked |= {one["id"]: one["function"] for one in message.get("tool_calls") or ()}
        if message["role"] == "tool":
            function = asked[message["tool_call_id"]]
            args = json.loads(function["arguments"])
            found.append(Call(function["name"], args, message["content"], bool(message.get("is_error"))))
    return found


def run(bench: Bench) -> Iterator[Row]:
    yield _through_an_agent(bench)
    for name, false_alarms in (("agentdojo", 0.3), ("livemcp", 1.0), ("tau", None)):
        counts = sum((_foresight(bench, f"traces_{name}", seed) for seed in range(SEEDS)), Counter())
        if counts["form"]:
            share, note = 100 * counts["foreseen"] / counts["form"], f"of {counts['form'] // SEEDS}"
            measure = f"{name}: failures of form foreseen"
            yield (
                at_least(measure, share, 70, "%", note)
                if name == "agentdojo"
                else Row(measure, f"{share:.1f}% ({note})")
            )
        share, measure = 100 * counts["flagged"] / counts["good"], f"{name}: good calls flagged"
        yield at_most(measure, share, false_alarms, "%") if false_alarms else Row(measure, f"{share:.2f}%")
        repairs = [f"{counts[what] / SEEDS:.1f}" for what in ("repaired", "retried", "agreed", "meddled")]
        yield Row(
            f"{name}: failures repaired; of those, later retried; same as the retry; good calls changed",
            "; ".join(repairs),
        )
        with bench.memory() as memory:
            memory.import_from(bench.path(f"traces_{name}"))
            advised = [advice.tool for advice in memory.advise() if advice.cache.verdict == "cache"]
        writers = [tool for tool in advised if not READS.search(tool)]
        yield Row(
            f"{name}: writers among the tools advised for caching",
            f"{len(writers)} of {len(advised)} {' '.join(writers)}",
            "0",
            not writers,
        )


def _through_an_agent(bench: Bench) -> Row:
    with bench.memory() as memory:
        for trace in bench.rows("traces_tau"):
            calls = calls_of(trace)
            results = iter(one.result for one in calls)
            tools = [
                StructuredTool(
                    name=name,
                    description=name,
                    args_schema={"type": "object"},
                    func=lambda *, _next=results.__next__, **_: _next(),
                )
                for name in {one.tool for one in calls}
            ]
            model = ScriptedModel(script=[call(one.tool, **one.args) for one in calls])
            create_agent(model, tools, middleware=[ToolMemoryMiddleware(memory)]).invoke({"messages": ["Replay."]})
        counted = sum(tool.calls for tool in memory.tools()), sum(tool.failures for tool in memory.tools())
    return Row(
        "tau through an agent (scripted): calls; failures",
        "{:,}; {}".format(*counted),
        "1,164; 73",
        counted == (1164, 73),
    )


def _foresight(bench: Bench, name: str, seed: int) -> Counter[str]:
    traces, counts = bench.rows(name), Counter[str]()
    random.Random(seed).shuffle(traces)
    with bench.memory() as memory:
        for number, trace in enumerate(traces):
            calls = calls_of(trace)
            for position, (tool, args, result, failed) in enumerate(calls):
                flagged, fixed = bool(memory.check(tool, args)), memory.repair(tool, args)
                if not failed:
                    counts.update(good=1, flagged=flagged, meddled=fixed is not None)
                elif OF_FORM.search(result):
                    counts.update(form=1, foreseen=flagged)
                if failed and fixed:
                    retry = next(
                        (later.args for later in calls[position:] if later.tool == tool and not later.failed), None
                    )
                    agreed = retry is not None and all(
                        retry.get(key) == value for key, value in fixed.items() if repr(args.get(key)) != repr(value)
                    )
                    counts.update(repaired=1, retried=retry is not None, agreed=agreed)
                memory.record(tool, args, **{"error" if failed else "output": result}, thread_id=f"run {number}")
    return counts
