"""A main agent hands work to an expert. Both see the user's facts; the expert's notes are its own.

The agents and tools are real. Both models are scripted.
"""

from langchain.agents import create_agent
from langchain.tools import tool

from langchain_toolmemory import ToolMemory, ToolMemoryMiddleware, create_memory_tools
from langchain_toolmemory.testing import ScriptedModel, call

with ToolMemory(":memory:") as memory:
    lesson = call("remember", content="A review with one example a point went well.", own_note=True)
    expert_model = ScriptedModel(script=[lesson, "Two points, each with an example."])
    expert = create_agent(
        expert_model,
        create_memory_tools(memory),
        middleware=[ToolMemoryMiddleware(memory, facts=True)],
        name="reviewer",
    )

    @tool
    def ask_reviewer(task: str) -> str:
        """Have the code reviewer do a task."""
        # The run's config, and with it the caller, reaches the expert without being passed.
        return expert.invoke({"messages": [task]})["messages"][-1].text

    script = [
        call("remember", content="Wants code reviews kept short.", category="style"),
        call("ask_reviewer", task="Review the code in the parser."),
    ]
    main = create_agent(
        ScriptedModel(script=script),
        [*create_memory_tools(memory), ask_reviewer],
        middleware=[ToolMemoryMiddleware(memory)],
        name="main",
    )
    main.invoke({"messages": ["Keep reviews short. Review my parser."]}, {"configurable": {"user_id": "ana"}})

    print(f"The expert was asked:\n{expert_model.seen[0].messages[0].text}\n")
    for fact in memory.facts.browse(caller="ana"):
        print(f"{fact.owner}: {fact.content}")
