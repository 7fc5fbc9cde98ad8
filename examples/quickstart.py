"""The whole loop in one run: a log, a cache hit, and a description before and after learning.

The agent and its tools are real. The model is scripted unless --model names one.
"""

import argparse
import time

from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain.tools import ToolException, tool

from langchain_toolmemory import ToolMemory, ToolMemoryMiddleware, annotate_tools, with_memory
from langchain_toolmemory.testing import ScriptedModel, call


@tool
def get_timetable(city: str) -> str:
    """Get the departure times of trains to a city."""
    time.sleep(0.2)
    return f"Trains to {city} leave at 08:10 and 14:40."


@tool
def book_train(city: str, date: str) -> str:
    """Book the first train to a city on a date."""
    try:
        time.strptime(date, "%d.%m.%Y")  # a constraint that the description forgets to mention
    except ValueError as error:
        raise ToolException(str(error)) from None
    return f"Booked for {city} on {date}."


book_train.handle_tool_error = True

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", help='a real model, as "provider:name"')
name = parser.parse_args().model
script = [
    call("get_timetable", city="Oslo"),
    call("book_train", city="Oslo", date="2027-05-23"),
    call("book_train", city="Oslo", date="23.05.2027"),
]
model = init_chat_model(name) if name else ScriptedModel(script=script)
print(f"Model: {name or 'scripted, so this shows the plumbing and not a gain'}")

with ToolMemory(":memory:") as memory:  # leave the argument out to keep .toolmemory/memory.db
    tools = [with_memory(get_timetable, memory=memory, deterministic=True, ttl=600), book_train]
    agent = create_agent(model, tools, middleware=[ToolMemoryMiddleware(memory)])
    before = annotate_tools([book_train], memory)[0].description

    for user in ("ana", "ana", "ben"):
        request = "When do trains to Oslo leave? Book one for 23 May 2027."
        agent.invoke({"messages": [request]}, {"configurable": {"user_id": user}})

    print("\nThe log. Ana's second lookup is a cache hit; Ben never gets her result.")
    for record in memory.calls():
        outcome = "cache hit" if record.cached else record.status
        print(f"  {record.caller}  {record.tool:13}  {outcome:9}  {1000 * record.duration:4.0f} ms  {record.args}")

    print(f"\nDescription before:\n  {before}")
    print("\nDescription after:\n ", annotate_tools([book_train], memory)[0].description.replace("\n\n", "\n  "))
