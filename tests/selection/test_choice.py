import random

import pytest
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver

from langchain_toolmemory.integrations.langchain.middleware import ToolMemoryMiddleware
from langchain_toolmemory.integrations.langchain.prompt import annotate_messages
from langchain_toolmemory.testing import call
from tests.support import Agent, WordEmbeddings, as_user, eventually, record_many

GROUP = ["news", "papers", "shops"]
TOOLS = [StructuredTool.from_function(lambda query="": "ok", name=name, description="Search.") for name in GROUP]
TOPICS = {
    "en": ("election results", "quantum theory", "cheap trainers"),
    "zh": ("选举结果", "量子理论", "便宜球鞋"),
    "th": ("ผลการเลือกตั้ง", "ทฤษฎีควอนตัม", "รองเท้าราคาถูก"),
}


@pytest.fixture(autouse=True)
def seeded():
    random.seed(0)


def specialise(memory, language="en"):
    for number in range(8):
        for best, topic in zip(GROUP, TOPICS[language], strict=True):
            for name in GROUP:
                memory.record(name, {}, score=float(name == best), request=f"{topic} {number}")
    memory.flush()


@pytest.mark.parametrize(
    ("language", "embeddings"), [("en", None), ("zh", None), ("th", None), ("en", WordEmbeddings())]
)
def test_each_request_gets_the_tool_that_served_its_kind(open_memory, language, embeddings):
    specialise(memory := open_memory(embeddings=embeddings), language)
    for best, topic in zip(GROUP, TOPICS[language], strict=True):
        first, second, _ = memory.choose(f"{topic} 99", GROUP)
        assert first.tool == best and first.expected_score > second.expected_score + 0.3


def test_with_no_history_the_order_stands_and_a_near_tie_goes_to_the_faster(memory):
    assert [choice.tool for choice in memory.choose("anything", GROUP)] == GROUP
    record_many(memory, "news", 20, duration=3)
    record_many(memory, "papers", 19, duration=0.2)
    assert [choice.tool for choice in memory.choose("anything", GROUP)] == ["papers", "news", "shops"]


def test_a_tool_is_passed_over_during_an_outage_and_chosen_again_after(memory):
    specialise(memory)
    record_many(memory, "news", 20, error="503 Service Unavailable", request="election results")
    assert memory.choose("election results", GROUP)[0].tool != "news"
    record_many(memory, "news", 2, request="election results")
    assert memory.choose("election results", GROUP)[0].tool == "news"


def test_the_sentence_is_shown_but_not_stored_or_logged_and_names_only_tools_on_offer(memory):
    specialise(memory)
    agent = Agent(memory, TOOLS[:2], alternatives=[GROUP], checkpointer=InMemorySaver())
    agent.turn(call("papers"), text="quantum theory?", thread="t")
    expected = "quantum theory?\n\nInstead of news, use papers: it worked best for similar requests."
    assert [seen.messages[0].content for seen in agent.model.seen] == [expected] * 2
    assert agent.graph.get_state(as_user("ana", "t")).values["messages"][0].content == "quantum theory?"
    assert memory.calls()[-1].request == "quantum theory?"
    assert Agent(memory, TOOLS).request_seen(text="quantum theory?") == "quantum theory?"


def test_earlier_sentences_stay_identical_on_any_worker(open_memory):
    memory, saver, firsts = open_memory(), InMemorySaver(), set()
    specialise(memory)
    for worker in (memory, open_memory(), memory):
        agent = Agent(worker, TOOLS, alternatives=[GROUP], checkpointer=saver)
        agent.turn(text="quantum theory?", thread="t")
        firsts.add(agent.model.seen[-1].messages[0].content)
        record_many(worker, "papers", 40, score=0, request="quantum theory?")
    assert len(firsts) == 1 and "use papers" in firsts.pop()


def test_a_new_tool_gets_tried_without_a_claim(memory):
    assert annotate_messages(["hello"], TOOLS, memory, alternatives=[GROUP])[0].content == "hello"
    record_many(memory, "news", 30, request="hello")
    record_many(memory, "papers", 30, request="hello", score=0.3)
    memory.choose("hello", GROUP)
    told = {annotate_messages(["hello"], TOOLS, memory, alternatives=[GROUP])[0].content for _ in range(30)}
    assert "hello\n\nInstead of news or papers, use shops." in told and not any("worked best" in text for text in told)


def test_agents_carry_on_without_advice_while_the_embedder_is_down(open_memory):
    specialise(memory := open_memory(embeddings=(embeddings := WordEmbeddings())))
    agent = Agent(memory, TOOLS, alternatives=[GROUP])
    eventually(lambda: "use papers" in agent.request_seen(text="quantum theory"))
    embeddings.broken = True
    assert agent.request_seen(text="quantum theory again") == "quantum theory again"
    assert memory.choose("quantum theory again", GROUP)[0].tool == "papers"


def test_a_flat_list_of_alternatives_is_refused():
    with pytest.raises(ValueError, match="list of groups"):
        ToolMemoryMiddleware(alternatives=GROUP)
