"""One test for each cell of the manual's table of ways to attach. Those of the MCP proxy are in its own folder."""

import re

import pytest
from langchain.agents import create_agent
from langchain_core.tools import ToolException, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from langchain_toolmemory import (
    ToolMemory,
    ToolMemoryCallbackHandler,
    ToolMemoryMiddleware,
    annotate_messages,
    annotate_tools,
    tool_node_hooks,
    with_memory,
)
from langchain_toolmemory.testing import ScriptedModel, call
from tests.support import ROOT, as_user, teach

WRONG, RIGHT, RULE = {"day": "2027-05-23"}, {"day": "23.05.2027"}, "Write `day` as DD.MM.YYYY."
NOTES = {"alternatives": [["book", "reserve"]], "facts": True}


@tool
def book(day: str) -> str:
    """Book a day."""
    if "-" in day:
        raise ToolException("Invalid day")
    return "Booked."


book.handle_tool_error = True
TOOLS = [book, book.model_copy(update={"name": "reserve"})]


def middleware(memory, model, repair):
    return create_agent(model, TOOLS, middleware=[ToolMemoryMiddleware(memory, repair=repair, **NOTES)])


def hand_built(memory, model, repair):
    def think(state):
        messages = annotate_messages(state["messages"], TOOLS, memory, **NOTES)
        return {"messages": [model.bind_tools(annotate_tools(TOOLS, memory)).invoke(messages)]}

    graph = (
        StateGraph(MessagesState).add_node(think).add_node(ToolNode(TOOLS, **tool_node_hooks(memory, repair=repair)))
    )
    return (
        graph.add_edge(START, "think")
        .add_conditional_edges("think", tools_condition)
        .add_edge("tools", "think")
        .compile()
    )


def wrapper(memory, model, repair):
    return create_agent(model, with_memory(TOOLS, memory=memory, deterministic=True))


def handler(memory, model, repair):
    return create_agent(model, TOOLS).with_config(callbacks=[ToolMemoryCallbackHandler(memory)])


ROWS = {
    middleware: "`ToolMemoryMiddleware`",
    hand_built: "A hand-built graph",
    wrapper: "`with_memory`",
    handler: "`ToolMemoryCallbackHandler`",
}


@pytest.mark.parametrize("build", ROWS)
@pytest.mark.parametrize("asynchronous", [False, True])
async def test_each_way_gives_what_the_manual_says(build, asynchronous):
    async def run(*script, repair=False):
        model = ScriptedModel(script=[call("book", **args) for args in script])
        agent, request = build(memory, model, repair), ({"messages": ["Book my train."]}, as_user("dee"))
        await agent.ainvoke(*request) if asynchronous else agent.invoke(*request)
        return model.seen[-1]

    with ToolMemory() as memory:
        teach(memory, "book", WRONG, RIGHT)
        memory.facts.remember("Takes the night train.", caller="dee")
        seen, repaired = await run(WRONG, RIGHT, RIGHT), await run(WRONG, repair=True)
        given = {
            "Record": len(memory.calls(caller="dee")) == 4,
            "Cache": memory.stats("book").cache_hits > 0,
            "Descriptions": RULE in seen.tools[0]["description"],
            "Hints": f"Hint: {RULE}" in seen.messages[2].text,
            "Repair": repaired.messages[2].text.startswith("Booked."),
            "Choice": "Instead of" in seen.messages[0].text,
            "Facts": "night train" in seen.messages[0].text,
        }
    manual = (ROOT / "docs" / "attaching.md").read_text(encoding="utf-8")
    headings, cells = (re.search(rf"(?m)^\| {start} \|(.*)\|$", manual)[1].split("|") for start in ("Way", ROWS[build]))
    assert given == {heading.strip(): cell.strip() == "yes" for heading, cell in zip(headings, cells, strict=True)}
