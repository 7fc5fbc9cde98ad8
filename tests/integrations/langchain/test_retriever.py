import pytest
from langchain.agents.middleware.tool_search import ToolSearchMiddleware
from langchain_core.tools import StructuredTool, tool

from langchain_toolmemory.integrations.langchain.retriever import ToolMemoryRetriever
from langchain_toolmemory.testing import call
from tests.support import Agent, WordEmbeddings, record_many, teach

DESCRIPTIONS = {
    "getWeather": "Forecast for a city.",
    "ledger": "Company records.",
    "mail_a": "Send an email.",
    "mail_b": "Send an email.",
    "clock": "The time now.",
    "translate": "Translate text into another language.",
}
TOOLS = [StructuredTool.from_function(lambda: "ok", name=name, description=text) for name, text in DESCRIPTIONS.items()]


@pytest.fixture(params=["lexical", "hybrid"])
def memory(request, open_memory):
    return open_memory(embeddings=WordEmbeddings() if request.param == "hybrid" else None)


def first(memory, query):
    return ToolMemoryRetriever(memory).retrieve(query, TOOLS, None)[0].tool.name


def test_names_descriptions_history_and_reliability_all_count(memory):
    assert [first(memory, query) for query in ("weather", "city forecast", "mail_b")] == [
        "getWeather",
        "getWeather",
        "mail_b",
    ]
    for month in ("May", "June", "July"):
        memory.record("ledger", {}, request=f"unpaid invoices from {month}")
        memory.record("translate", {}, request=f"unpaid invoices from {month}", score=0)
    record_many(memory, "mail_a", 5, error="rejected")
    assert [first(memory, query) for query in ("unpaid invoices", "send an email")] == ["ledger", "mail_b"]


def test_neither_history_nor_a_utility_buries_the_tool_that_a_request_is_about(memory):
    for number in range(10):
        for name, request in (("ledger", "unpaid invoices in another language"), ("getWeather", "will it rain")):
            memory.record("clock", {}, request=f"{request} {number}")
            memory.record(name, {}, request=f"{request} {number}")
    assert [first(memory, query) for query in ("will it rain", "translate text into another language")] == [
        "getWeather",
        "translate",
    ]


@pytest.mark.parametrize("loading", ["bind", "dispatch", None])
async def test_hits_carry_guidelines_in_every_mode_and_the_found_tool_is_recorded(memory, loading):
    record_many(memory, "getWeather", 10, duration=2)
    search = ToolSearchMiddleware(retriever=ToolMemoryRetriever(k=1), searchable_tools=TOOLS, loading=loading)
    agent = Agent(memory, TOOLS, before=[search])
    use = call("call_tool", name="getWeather", arguments={}) if loading == "dispatch" else call("getWeather")
    for found, used in (
        agent.turn(call("tool_search", query="forecast"), use),
        await agent.aturn(call("tool_search", query="forecast"), use),
    ):
        assert found.content.count("A call takes") == 1 and used.content == "ok"
    assert (await memory.astats("getWeather")).calls == 12
    bound = [
        tool["description"].count("A call takes") for tool in agent.model.seen[-1].tools if tool["name"] == "getWeather"
    ]
    assert bound == [1] * (loading == "bind")


@pytest.mark.parametrize("ours_first", [False, True])
def test_a_dispatched_call_is_repaired(memory, ours_first):
    @tool
    def book(day: str) -> str:
        """Book a day."""
        return f"Booked {day}."

    teach(memory, "book", {"day": "2027-05-23"}, {"day": "23.05.2027"})
    finder = [ToolSearchMiddleware(searchable_tools=[book], loading="dispatch")]
    agent = Agent(memory, [book], repair=True, **{"after" if ours_first else "before": finder})
    [result] = agent.turn(call("call_tool", name="book", arguments={"day": "2027-05-24"}))
    assert result.text.startswith("Booked 24.05.2027.\n\nNote: the arguments were corrected")
    assert memory.calls()[-1].original_args == {"day": "2027-05-24"}
