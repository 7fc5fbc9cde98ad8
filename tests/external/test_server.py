"""`langgraph dev`, which raises on a blocking call and reloads when a watched file changes."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
from langgraph_sdk import get_sync_client

from langchain_toolmemory.memory import ToolMemory
from tests.support import eventually

APP = '''
import os
from langchain.agents import create_agent
from langchain.tools import tool
from langgraph_sdk import Auth
from langchain_toolmemory import ToolMemoryMiddleware, create_memory_tools, with_memory
from langchain_toolmemory.testing import ScriptedModel, call

auth = Auth()

@auth.authenticate
async def authenticate(authorization: str):
    return {"identity": authorization}

@tool
async def secret() -> str:
    """Differs each time that it really runs."""
    return f"{os.getpid()} {os.urandom(8).hex()}"

script = [call("secret"), call("remember", content="Likes tea.")]
tools = [with_memory(secret, deterministic=True, persist=True, origin="app"), *create_memory_tools()]
graph = create_agent(ScriptedModel(script=script), tools, middleware=[ToolMemoryMiddleware(facts=True)])
'''


def test_the_authenticated_user_wins_nothing_blocks_and_nothing_reloads():
    Path("app.py").write_text(APP)
    Path("langgraph.json").write_text(
        json.dumps({"dependencies": ["."], "graphs": {"agent": "./app.py:graph"}, "auth": {"path": "./app.py:auth"}})
    )
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url, quiet = (
        f"http://127.0.0.1:{port}",
        {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "1", "LANGSMITH_TRACING": "false"},
    )
    command = [Path(sys.executable).with_name("langgraph"), "dev", "--no-browser", "--port", str(port)]

    def up():
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/ok").is_success

    def ask(user, **options):
        state = get_sync_client(url=url, headers={"Authorization": user}).runs.wait(
            None, "agent", input={"messages": ["Tea?"]}, **options
        )
        assert state["messages"][4]["status"] == "success"
        return state["messages"][2]["content"]

    with (
        Path("server.log").open("w") as log,
        subprocess.Popen(command, env=os.environ | quiet, stdout=log, stderr=log) as server,
    ):
        try:
            eventually(up, 90)
            first = ask("ana")
            time.sleep(3)  # long enough for a reload, were our writes to cause one
            posing = [ask("ben", config={"configurable": {"user_id": "ana"}}), ask("ben", metadata={"user_id": "ana"})]
            assert ask("ana") == first and first not in posing
            assert {answer.split()[0] for answer in (first, *posing)} == {first.split()[0]}
            with ToolMemory(create=False) as memory:
                eventually(lambda: len(memory.calls(tool="secret")) == 4)
                assert [
                    len(memory.calls(tool="secret", caller=caller)) for caller in ("ana", "ben", ("ben", "ana"))
                ] == [2, 1, 1]
        finally:
            server.terminate()
    assert "Blocking call" not in Path("server.log").read_text()
