"""Three look-alike search tools, each best at one kind of question. The score is the chosen tool's true rate."""

import random
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from langchain_core.tools import StructuredTool

from benchmarks.harness import Bench, Row, at_least, with_interval
from langchain_toolmemory.integrations.langchain.prompt import annotate_messages
from langchain_toolmemory.memory import ToolMemory

SEEDS = 150
PROFILE = {"search_a": (0.9, 0.2, 0.5), "search_b": (0.3, 0.9, 0.5), "search_c": (0.3, 0.4, 0.9)}
INDIFFERENT = {"search_a": (0.6,) * 3, "search_b": (0.8,) * 3, "search_c": (0.6,) * 3}
TOOLS = list(PROFILE)

Questions = list[tuple[str, int]]
Profile = Mapping[str, Sequence[float]]


def questions(bench: Bench) -> tuple[Questions, Questions]:
    rows, levels = bench.rows("search_questions"), ("simple", "moderate", "complex")
    train, test = (
        [(row["question"], levels.index(row["level"])) for row in rows if row["split"] == split]
        for split in ("train", "test")
    )
    return train, test


def warm(memory: ToolMemory, train: Questions, profile: Profile, calls: int, rng: random.Random) -> None:
    order = rng.sample(train, len(train))
    for number in range(calls):
        _try(memory, rng.choice(TOOLS), *order[number % len(order)], profile, rng)


def run(bench: Bench) -> Iterator[Row]:
    by_length, history, held_out = questions(bench), bench.rows("toole_history"), bench.rows("toole_dev")

    def by_topic(rng: random.Random) -> tuple[Questions, ...]:
        topics = rng.sample(sorted({row["tool"] for row in history} & {row["tool"] for row in held_out}), 3)
        return tuple(
            [(row["request"], topics.index(row["tool"])) for row in rows if row["tool"] in topics]
            for rows in (history, held_out)
        )

    def rewritten(letters: int, space: str) -> tuple[Questions, ...]:
        table = {code: chr(letters + code - ord("a")) for code in range(ord("a"), ord("z") + 1)} | {32: space}
        return tuple([(text.lower().translate(table), level) for text, level in part] for part in by_length)

    for name, split, profile, targets in (
        ("Length decides", lambda _: by_length, PROFILE, (0.74, 0.82)),
        ("The same, enciphered into Cyrillic", lambda _: rewritten(0x430, " "), PROFILE, (0.74, 0.82)),
        ("The same, enciphered into unspaced Han", lambda _: rewritten(0x5B50, ""), PROFILE, (0.74, 0.82)),
        ("Topic decides (ToolE)", by_topic, PROFILE, (0.74, 0.82)),
        ("The request does not matter", lambda _: by_length, INDIFFERENT, (None, 0.77)),
    ):
        for calls, target in zip((60, 180), targets, strict=True):
            scores = []
            for rng in map(random.Random, range(SEEDS)):
                train, test = split(rng)
                with bench.memory() as memory:
                    warm(memory, train, profile, calls, rng)
                    scores.append(fmean(profile[memory.choose(text, TOOLS)[0].tool][level] for text, level in test))
            measure = f"{name}, after {calls} random calls"
            yield (
                at_least(measure, fmean(scores), target)._replace(result=with_interval(scores))
                if target
                else Row(measure, with_interval(scores))
            )

    runs = [_online(bench, by_length[0] + by_length[1], seed) for seed in range(SEEDS // 10)]
    for name, start, stop in (
        ("Online from nothing, calls 1 to 60", 0, 60),
        ("Online, calls 121 to 180", 120, 180),
        ("While one tool is down for 60 calls (0.73 at best)", 180, 240),
        ("The 60 calls after it recovers", 240, 300),
        ("The next 60", 300, 360),
    ):
        yield Row(name, with_interval([fmean(scores[start:stop]) for scores in runs]))


def _try(memory: ToolMemory, tool: str, question: str, level: int, profile: Profile, rng: random.Random) -> None:
    error = None if rng.random() < profile[tool][level] else "No useful result"
    memory.record(tool, {"query": question}, error=error, request=question)


def _online(bench: Bench, pool: Questions, seed: int) -> list[float]:
    """A scripted follower does what the sentence says, and otherwise picks at random."""
    rng, scores = random.Random(seed), []
    random.seed(seed)
    tools = [StructuredTool.from_function(lambda query: "", name=name, description="Search.") for name in TOOLS]
    with bench.memory() as memory:
        for number in range(360):
            question, level = rng.choice(pool)
            memory.choose(question, TOOLS)  # calls come faster here than any agent's, so let the estimate catch up
            told = str(annotate_messages([question], tools, memory, alternatives=[TOOLS])[0].content)
            tool = next((name for name in TOOLS if f"use {name}" in told), rng.choice(TOOLS))
            if down := tool == "search_b" and 180 <= number < 240:
                memory.record(tool, {"query": question}, error="503 Service unavailable", request=question)
            else:
                _try(memory, tool, question, level, PROFILE, rng)
            scores.append(0.0 if down else PROFILE[tool][level])
    return scores
