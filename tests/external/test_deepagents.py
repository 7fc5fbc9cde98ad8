import pytest
from deepagents import create_deep_agent
from langchain_core.tools import tool

from langchain_toolmemory import ToolMemory, ToolMemoryMiddleware
from langchain_toolmemory.testing import ScriptedModel, call
from tests.support import as_user, teach

RULE = "Write `day` as DD.MM.YYYY."


@tool
def book(day: str) -> str:
    """Book a day."""
    return f"Booked {day}."


@pytest.mark.parametrize("subagent", ["general-purpose", "clerk"])
@pytest.mark.parametrize("asynchronous", [False, True])
async def test_one_line_guides_an_agent_and_its_subagents(subagent, asynchronous):
    def script(seen):
        if any(message.type == "tool" for message in seen.messages):
            return "Done."
        if seen.messages[-1].text == "Go":
            return call("task", description="Book it.", subagent_type=subagent)
        return call("book", day="2027-05-23")

    with ToolMemory() as memory:
        teach(memory, "book", {"day": "2027-05-23"}, {"day": "23.05.2027"})
        teach(memory, "read_file", {"file_path": "/a", "limit": "all"}, {"file_path": "/a", "limit": 5})
        model, clerk = (
            ScriptedModel(script=script),
            {"name": "clerk", "description": "Books.", "system_prompt": "Book."},
        )
        agent = create_deep_agent(
            model, [book], subagents=[clerk], name="main", middleware=[ToolMemoryMiddleware(memory, repair=True)]
        )
        run = {"messages": ["Go"]}, as_user("dee", "t1")
        await agent.ainvoke(*run) if asynchronous else agent.invoke(*run)

        assert len(model.seen) == 4
        for seen in model.seen:
            shown = {one["name"]: one["description"] for one in seen.tools}
            assert shown["book"].endswith(RULE) and "`limit` must be" in shown["read_file"]
        calls = memory.calls(caller="dee")
        assert [(one.tool, one.agent) for one in calls] == [("task", "main"), ("book", subagent)]
        assert calls[1].output == "Booked 23.05.2027."
