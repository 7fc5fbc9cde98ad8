"""A SQL tool whose tables a model cannot guess, and its description before and after some use.

The agent, the tool and the database are real. The model is scripted unless --model names one.
"""

import argparse
import sqlite3
from contextlib import closing

from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain.tools import tool

from langchain_toolmemory import ToolMemory, ToolMemoryMiddleware, annotate_tools
from langchain_toolmemory.testing import ScriptedModel, call

SHOP = """
CREATE TABLE Client (FullName, HomeCountry);
INSERT INTO Client VALUES ('A', 'Chile'), ('B', 'Kenya'), ('C', 'Kenya'), ('D', 'Norway');
"""


@tool
def run_query(query: str) -> str:
    """Run a SQL query on the shop's SQLite database."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(SHOP)
        try:
            return str(database.execute(query).fetchall())
        except sqlite3.Error as error:
            return f"Database error: {error}"


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", help='a real model, as "provider:name"')
name = parser.parse_args().model
print(f"Model: {name or 'scripted, so this shows what is learned and not a gain'}")

with ToolMemory(":memory:", caller="me") as memory:  # leave the first argument out to keep .toolmemory/memory.db
    before = annotate_tools([run_query], memory)[0].description
    for country in ("Chile", "Kenya", "Norway"):
        guess = call("run_query", query=f"SELECT COUNT(*) FROM customers WHERE country = '{country}'")
        retry = call("run_query", query=f"SELECT COUNT(*) FROM Client WHERE HomeCountry = '{country}'")
        model = init_chat_model(name) if name else ScriptedModel(script=[guess, retry])
        agent = create_agent(model, [run_query], middleware=[ToolMemoryMiddleware(memory)])  # the one line
        agent.invoke({"messages": [f"How many customers live in {country}?"]})

    print("\nThe log:")
    for record in memory.calls():
        print(f"  {record.status:7}  {record.args['query']}")
    print(f"\nDescription before:\n  {before}")
    print("\nDescription after:\n ", annotate_tools([run_query], memory)[0].description.replace("\n\n", "\n  "))
