"""Are the right facts recalled (LoCoMo), and are contradictions kept apart (Breaking NLI)?"""

from collections.abc import Callable, Iterator
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.harness import Bench, Row, at_least, minilm
from langchain_toolmemory.memory import ToolMemory

CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"


def run(bench: Bench) -> Iterator[Row]:
    embeddings, facts = minilm(), bench.rows("nc_locomo_facts")
    questions = [
        row for row in bench.rows("nc_locomo_questions") if row["category"] != 5 and row["evidence"] and row["gold"]
    ]
    embeddings.embed_documents([row["text"] for row in facts] + [row["question"] for row in questions])
    evidence: dict[tuple[str, str], set[str]] = {}
    for fact in facts:
        evidence.setdefault((fact["user"], fact["text"].strip()), set()).update(fact["evidence"])

    def recall(find: Callable[[str, str], list[str]]) -> float:
        def covered(row: Any) -> float:
            turns = {turn for text in find(row["question"], row["user"]) for turn in evidence[row["user"], text]}
            return len(turns.intersection(row["evidence"])) / len(set(row["evidence"]))

        return 100 * fmean(map(covered, questions))

    def dense(question: str, user: str) -> list[str]:
        own = [fact["text"] for fact in facts if fact["user"] == user]
        order = np.argsort(-np.array(embeddings.embed_documents(own)) @ embeddings.embed_query(question))
        return [own[position].strip() for position in order[:5]]

    def ours(**options: Any) -> float:
        with ToolMemory(url, **options) as memory:
            return recall(lambda question, user: [fact.content for fact in memory.facts.recall(question, caller=user)])

    with ToolMemory(url := bench.url(), embeddings=embeddings) as memory:
        for fact in facts:
            memory.facts.remember(fact["text"], caller=fact["user"])
        pairs = [pair for pair in bench.rows("breaking_nli_pairs") if pair["label"] == "contradiction"]
        embeddings.embed_documents(pair[side] for pair in pairs for side in "ab")
        actions = [
            memory.facts.remember(pair[side], caller=f"pair {number}").action
            for number, pair in enumerate(pairs)
            for side in "ab"
        ]
    yield Row(f"Contradictions merged, of {len(pairs)}", str(actions.count("merged")), "0", "merged" not in actions)
    yield Row(f"LoCoMo recall@5 over {len(questions)} questions, dense MiniLM alone", f"{(alone := recall(dense)):.1f}")
    yield Row("Ours, lexical", f"{ours():.1f}")
    for name, options, gain in (("MiniLM", {}, 5), ("MiniLM and a cross-encoder", {"reranker": CROSS_ENCODER}, 10)):
        score = ours(embeddings=embeddings, **options)
        yield at_least(f"Ours with {name}, points above dense alone", score - alone, gain, note=f"{score:.1f}")
