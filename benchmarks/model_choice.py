"""The three search tools through a real agent and a real model: which kind of guidance does it follow?"""

import random
from collections.abc import Iterator
from statistics import fmean

from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware
from langchain_core.tools import StructuredTool

from benchmarks.choice import PROFILE, TOOLS, questions, warm
from benchmarks.harness import Bench, Row, at_least, with_interval
from langchain_toolmemory.integrations.langchain.middleware import ToolMemoryMiddleware

EPOCHS = 3
CONDITIONS = ("no memory", "descriptions alone", "statistics in the prompt", "per-request advice")


def run(bench: Bench) -> Iterator[Row]:
    model, (train, test) = bench.real_model(), questions(bench)
    scores: dict[str, list[float]] = {condition: [] for condition in CONDITIONS}
    for epoch in range(EPOCHS):
        for condition in CONDITIONS:
            rng, level = random.Random(epoch), 0
            random.seed(epoch)

            def search(name: str) -> StructuredTool:
                def answer(query: str) -> str:
                    return "Found it." if rng.random() < PROFILE[name][level] else "Error: no useful result"

                return StructuredTool.from_function(answer, name=name, description="Search for information.")

            with bench.memory() as memory:
                warm(memory, train, PROFILE, 60, rng)
                memory.summarize()
                summary = " ".join(
                    f"{stats.tool} succeeds in {stats.success_rate:.0%} of calls." for stats in memory.tools()
                )
                ours = {
                    CONDITIONS[1]: [ToolMemoryMiddleware(memory)],
                    CONDITIONS[3]: [ToolMemoryMiddleware(memory, alternatives=[TOOLS])],
                }
                agent = create_agent(
                    model,
                    list(map(search, TOOLS)),
                    system_prompt="Answer by calling one search tool." + f" {summary}" * (condition == CONDITIONS[2]),
                    middleware=[*ours.get(condition, []), ModelCallLimitMiddleware(run_limit=1)],
                )
                for question, level in rng.sample(test, len(test)):
                    calls = agent.invoke({"messages": [question]})["messages"][1].tool_calls
                    scores[condition].append(PROFILE.get(calls[0]["name"], [0, 0, 0])[level] if calls else 0.0)
    for condition, values in scores.items():
        yield Row(f"Expected success of the tool called, {condition}", with_interval(values))
    yield at_least(
        "Gain of per-request advice over no memory",
        100 * (fmean(scores[CONDITIONS[3]]) / fmean(scores[CONDITIONS[0]]) - 1),
        30,
        "%",
    )
