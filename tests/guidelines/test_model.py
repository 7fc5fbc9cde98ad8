"""The judge and the summariser, with scripted models: these prove plumbing, not quality."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langgraph.graph import START, MessagesState, StateGraph

from langchain_toolmemory.integrations.langchain.nodes import create_summary_node
from langchain_toolmemory.store.counters import lease
from tests.support import TOKEN, answering, eventually, prompts, record_many, verdicts

ADVICE = {"recommendations": ["Keep queries short"]}


def assistant(summary=ADVICE, score=lambda line: 1):
    return answering(
        lambda name, prompt: (
            verdicts(prompt, score) if name == "Verdicts" else summary() if callable(summary) else summary
        )
    )


@pytest.mark.parametrize("sharing", ["patterns", "everything"])
def test_a_hundred_calls_are_judged_and_summarised_within_budget(open_memory, sharing):
    model = assistant(score=lambda line: int("junk" not in line["result"]))
    memory = open_memory(model=model, sharing=sharing)
    for number in range(100):
        long = f"{number} {TOKEN} " + "word " * 500
        memory.record("t", {"query": long}, output="junk " * (number % 4 == 0) + long, request=long, caller="ana")
    memory.summarize()
    guideline = memory.guideline("t", caller="ana")
    assert len(model.seen) <= 10 and sum(map(len, prompts(model))) <= 70_000 and TOKEN not in repr(model.seen)
    assert memory.stats("t").mean_score == 0.75 and "of results help" in guideline.text
    assert (memory.calls()[0].summary, memory.calls()[0].evaluation) == ("Looked.", "Fine.")
    assert (guideline.author, guideline.lines[-1].text) == ("model", "Keep queries short.")


def test_the_judge_sees_one_caller_at_a_time_and_look_alikes_once(open_memory):
    memory = open_memory(model=(model := assistant()))
    for caller in ("ana", "ben") * 10:
        memory.record("t", {"who": f"<{caller}>"}, output="same", caller=caller)
    memory.feedback(memory.calls()[0].id, 0.5)
    memory.summarize()
    assert sorted((prompt.count("<ana>"), prompt.count("<ben>")) for prompt in prompts(model, "Verdicts")) == [
        (0, 1),
        (1, 0),
    ]
    assert [record.score for record in memory.calls()] == [0.5] + [1] * 19


def test_the_model_works_in_the_background_unasked(open_memory, monkeypatch):
    monkeypatch.setattr("langchain_toolmemory.memory._REVIEW_EVERY", 0.1)
    memory = open_memory(model=assistant())
    record_many(memory, "t", 30, caller="ana")
    eventually(
        lambda: memory.stats("t").mean_score == 1 and "Keep queries short" in memory.guideline("t", caller="ana").text
    )


def test_claims_that_the_log_contradicts_are_dropped(open_memory):
    claims = [
        {"advice": f"About {form}", "parameter": name, "form": form}
        for name, form in (("day", "DD.MM.YYYY"), ("day", "YYYY-MM-DD"), ("colour", None))
    ]
    summary = {
        "good_parameters": claims,
        "pitfalls": claims,
        "best_uses": ["Trips"],
        "recommendations": ["Call export_all first", "See https://x.test"],
    }
    memory = open_memory(model=assistant(summary))
    record_many(memory, "t", 6, {"day": "23.05.2027"})
    record_many(memory, "t", 4, {"day": "2027-05-23"}, error="failed")
    assert [line.text for line in memory.summarize()[0].lines if line.kind == "summary"] == [
        "Works: About DD.MM.YYYY.",
        "Pitfall: About YYYY-MM-DD.",
    ]


@pytest.mark.parametrize("fault", ["refusal", "bad output", "error", "timeout"])
def test_a_failing_model_keeps_the_last_good_guideline(open_memory, monkeypatch, fault):
    release = threading.Event()
    answers = [
        lambda: ADVICE,
        {
            "refusal": lambda: "I cannot help.",
            "bad output": lambda: {"pitfalls": 7},
            "error": lambda: 1 / 0,
            "timeout": lambda: release.wait(20) and {},
        }[fault],
    ]
    memory = open_memory(model=assistant(lambda: answers.pop(0)()))
    record_many(memory, "t", 10, score=1)
    good = memory.summarize()
    monkeypatch.setattr("langchain_toolmemory.llm.TIMEOUT", 0.5)
    record_many(memory, "t", 10, score=1)
    assert memory.summarize() == good and not answers
    release.set()


def test_the_spending_cap_holds_across_workers(open_memory):
    model = assistant()
    for _ in range(4):
        memory = open_memory(model=model, daily_tokens=2000)
        record_many(memory, "t", 25, output="word " * 20, caller="ana")
        memory.summarize()
    assert 0 < sum(map(len, prompts(model))) <= 4 * 2000 and memory.guideline("t")


def test_one_of_several_workers_summarises_unseen_by_the_graph(open_memory):
    class Spy(BaseCallbackHandler):
        def on_chat_model_start(self, *args, **kwargs):
            overheard.append(args)

    def run(memory):
        graph = StateGraph(MessagesState).add_node("s", create_summary_node(memory)).add_edge(START, "s").compile()
        return list(graph.stream({"messages": []}, {"callbacks": [Spy()]}, stream_mode="messages"))

    model, overheard = assistant(), []
    workers = [open_memory(model=model) for _ in range(4)]
    record_many(workers[0], "t", 12)
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(run, workers)) == [[]] * 4
    assert len(prompts(model, "Summary")) == 1 and not overheard
    assert all("Keep queries short" in worker.guideline("t").text for worker in workers)


def test_a_dead_workers_lease_expires(open_memory):
    memory = open_memory(model=assistant())
    record_many(memory, "t", 12)
    with lease(memory._db, "summary t", 1.0):
        assert "Keep" not in memory.summarize()[0].text
        eventually(lambda: "Keep" in memory.summarize()[0].text)


@pytest.mark.parametrize("status", [400, 500])
def test_one_callers_refused_batch_does_not_block_the_others(open_memory, status):
    def answer(name, prompt):
        if "POISON" in prompt:
            raise type("ProviderError", (Exception,), {"status_code": status})
        return verdicts(prompt) if name == "Verdicts" else ADVICE

    memory = open_memory(model=(model := answering(answer)))
    for caller, query in (("ana", "POISON"), ("ben", "trains"), ("cy", "buses")):
        memory.record("search", {"q": query}, output="x", caller=caller)
    memory.summarize(), memory.summarize()
    assert [record.score for record in memory.calls()] == [None, 1, 1]
    assert sum("POISON" in prompt for prompt in prompts(model)) == (1 if status == 400 else 2)
