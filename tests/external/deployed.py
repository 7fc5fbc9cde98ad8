"""An application, as gunicorn and Celery load it."""

import uuid
from pathlib import Path

from celery import Celery
from langchain.agents import create_agent
from langchain_core.tools import tool

from langchain_toolmemory import ToolMemory, ToolMemoryMiddleware
from langchain_toolmemory.testing import ScriptedModel, call


@tool
def get(name: str) -> str:
    """Get."""
    return name


memory = ToolMemory()
agent = create_agent(ScriptedModel(script=[call("get", name="x")]), [get], middleware=[ToolMemoryMiddleware(memory)])
queue = Celery(broker="filesystem://", broker_transport_options={"data_folder_in": "queue", "data_folder_out": "queue"})


@queue.task(name="turn")
def turn():
    agent.invoke({"messages": ["Hi"]}, {"configurable": {"user_id": "ana", "thread_id": uuid.uuid4().hex}})
    Path(f"{uuid.uuid4().hex}.done").touch()


def wsgi(environ, start_response):
    turn()
    start_response("200 OK", [])
    return [b"ok"]
