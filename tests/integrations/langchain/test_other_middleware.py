"""Beside LangChain's own middleware, in either order."""

import itertools

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import PIIMiddleware, SummarizationMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.types import Command
from pydantic import BaseModel

from langchain_toolmemory.integrations.langchain.middleware import ToolMemoryMiddleware
from langchain_toolmemory.testing import ScriptedModel, call
from tests.support import Agent, as_user, teach

PLACES = pytest.mark.parametrize("place", ["before", "after"])


@tool
def look(query: str) -> str:
    """Look."""
    return "ok"


@PLACES
def test_facts_and_the_users_request_survive_a_summary(memory, place):
    memory.facts.remember("Wants a window seat on trips.", caller="ana")
    summary = SummarizationMiddleware(ScriptedModel(script=["So far"]), trigger=("messages", 5), keep=("messages", 2))
    agent, steps = Agent(memory, [look], facts=True, **{place: [summary]}), itertools.count()
    agent.model.script = lambda _: call("look", query="x") if next(steps) < 5 else "Done."
    agent.graph.invoke({"messages": ["Plan trips"]}, as_user("ana", "t"))
    assert "So far" in agent.model.seen[-1].messages[0].content
    assert [str(seen.messages).count("window seat") for seen in agent.model.seen] == [1] * 6
    assert {record.request for record in memory.calls()} == {"Plan trips"}


@PLACES
@pytest.mark.parametrize(
    ("strategy", "shown"), [("redact", "Mail for trips: [REDACTED_EMAIL]"), ("block", "Likes trips")]
)
def test_facts_do_not_bypass_redaction(memory, place, strategy, shown):
    memory.facts.remember("Mail for trips: ana@example.com", caller="ana")
    memory.facts.remember("Likes trips", caller="ana")
    seen = Agent(memory, [], facts=True, **{place: [PIIMiddleware("email", strategy=strategy)]}).request_seen(
        text="Trips?"
    )
    assert shown in seen and "@" not in seen


def test_an_error_inside_a_command_gets_its_hint(memory):
    @tool
    def book(date: str, runtime: ToolRuntime) -> Command:
        """Book."""
        return Command(
            update={"messages": [ToolMessage("bad date", tool_call_id=runtime.tool_call_id, status="error")]}
        )

    teach(memory, "book", {"date": "2027-05-23"}, {"date": "23.05.2027"})
    [reply] = Agent(memory, [book]).turn(call("book", date="2027-05-23"))
    assert reply.content == "bad date\n\nHint: Write `date` as DD.MM.YYYY."


def test_a_structured_output_tool_is_not_an_unknown_tool(memory):
    class Answer(BaseModel):
        number: int

    broken = [{"name": "Answer", "args": "{number:", "id": "1", "error": None}]
    script = [
        AIMessage("", invalid_tool_calls=broken, tool_calls=[call("look", query="x") | {"id": "2"}]),
        call("Answer", number=1),
    ]
    agent = create_agent(
        ScriptedModel(script=script),
        [look],
        middleware=[ToolMemoryMiddleware(memory)],
        response_format=ToolStrategy(Answer),
    )
    assert agent.invoke({"messages": ["Hi"]})["structured_response"].number == 1
    assert [one.tool for one in memory.tools()] == ["look"]
