"""Providers' real clients, against a server on loopback that enforces the providers' rules."""

import hashlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
import pytest
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_aws import ChatBedrockConverse
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph

from langchain_toolmemory.integrations.langchain.middleware import ToolMemoryMiddleware
from langchain_toolmemory.integrations.langchain.prompt import annotate_messages, annotate_tools
from langchain_toolmemory.memory import ToolMemory
from tests.support import as_user, teach


class Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(body)
        status, answer = (200, responses_reply(body)) if self.path.endswith("responses") else claude_reply(body)
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


def signatures(message):
    blocks = message["content"] if isinstance(message["content"], list) else []
    thoughts = (block.get("reasoningContent", {}).get("reasoningText", block) for block in blocks)
    return [thought["signature"] for thought in thoughts if "signature" in thought]


def claude_reply(body):
    """A thinking block is bound to the system prompt, the tools and every message before it."""

    def signed(position):
        prefix = [body.get("system"), body.get("tools"), body.get("toolConfig"), body["messages"][:position]]
        return hashlib.sha256(json.dumps(prefix, sort_keys=True).encode()).hexdigest()

    if any(one != signed(at) for at, message in enumerate(body["messages"]) for one in signatures(message)):
        return 400, {"type": "error", "message": "The block is bound to a different conversation."}
    signature, usage = signed(len(body["messages"])), {"input_tokens": 1, "output_tokens": 1}
    if "model" in body:
        content = [{"type": "thinking", "thinking": "Hm.", "signature": signature}, {"type": "text", "text": "Done."}]
        return 200, {
            "id": "m",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "usage": usage,
        }
    content = [{"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": signature}}}, {"text": "Done."}]
    return 200, {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": "end_turn",
        "usage": {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2},
        "metrics": {"latencyMs": 1},
    }


def responses_reply(body):
    asking = {
        "type": "function_call",
        "id": "fc_1",
        "call_id": "c1",
        "name": "book",
        "arguments": '{"date": "2027-05-23"}',
    }
    done = {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "Done.", "annotations": []}],
    }
    return {
        "id": "resp_1",
        "object": "response",
        "model": "gpt-5",
        "output": [asking if len(body["input"]) == 1 else done],
    }


@pytest.fixture
def provider():
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(params=["anthropic", "anthropic v1", "bedrock", "bedrock v1"])
def claude(request, provider):
    version = {"output_version": "v1"} if "v1" in request.param else {}
    if "anthropic" in request.param:
        return ChatAnthropic(model="claude-fable-5-1", base_url=provider.url, api_key="x", max_tokens=99, **version)
    where = {
        "endpoint_url": provider.url,
        "region_name": "us-east-1",
        "aws_access_key_id": "x",
        "aws_secret_access_key": "x",
    }
    clients = {"client": boto3.client("bedrock-runtime", **where), "bedrock_client": boto3.client("bedrock", **where)}
    return ChatBedrockConverse(model="anthropic.claude-fable-5-1", region_name="us-east-1", **clients, **version)


@tool
def book(date: str) -> str:
    """Book a trip."""
    return "Booked."


def learn(memory):
    teach(memory, "book", {"date": "2027-05-23"}, {"date": "23.05.2027"}, callers=["a", "b", "c", "d"])


def hand_built(model, memory):
    def think(state):
        messages = annotate_messages(state["messages"], [book], memory, facts=True)
        return {"messages": [model.bind_tools(annotate_tools([book], memory)).invoke(messages)]}

    return StateGraph(MessagesState).add_node(think).add_edge(START, "think").compile()


@pytest.mark.parametrize("graph", ["middleware", "hand-built"])
@pytest.mark.parametrize("change", ["none", "idle", "erasure", "forget", "rollback", "no thread", "metadata lost"])
def test_a_replayed_conversation_is_always_accepted(claude, provider, monkeypatch, graph, change):
    with ToolMemory("memory.db") as memory:
        fact = memory.facts.remember("Wants a window seat on any trip.", caller="ana").fact
        memory.guidelines.note("book", "Confirm first.")
        memory.guidelines.note("book", "Confirm twice.")
        agent = create_agent(claude, [book], middleware=[ToolMemoryMiddleware(memory, facts=True)])
        agent = agent if graph == "middleware" else hand_built(claude, memory)
        config = as_user("ana", None if change == "no thread" else "t")
        history = agent.invoke({"messages": ["Plan a trip"]}, config)["messages"]
        learn(memory)
        if change == "idle":
            monkeypatch.setattr(time, "time", lambda real=time.time: real() + 5000)
        elif change == "erasure":
            memory.erase("d")
        elif change == "forget":
            memory.facts.forget(fact.id, caller="ana")
        elif change == "rollback":
            memory.guidelines.roll_back("book", 1)
        elif change == "metadata lost":
            history[-1].response_metadata.pop("toolmemory_prefix", None)
        for text in ("And the trip back?", "Thanks"):
            history = agent.invoke({"messages": [*history, text]}, config)["messages"]
    replayed = [len(signatures(message)) for message in provider.requests[-1]["messages"][1::2]]
    assert replayed == [1, 1] if change in ("none", "erasure") else (replayed[-1] or change == "no thread")
    assert ("window seat" in str(provider.requests[-1])) == (change not in ("forget", "no thread"))


@pytest.mark.parametrize("version", ["v0", "responses/v1", "v1"])
def test_a_repaired_call_is_replayed_as_repaired_through_the_responses_api(provider, version):
    model = ChatOpenAI(
        model="gpt-5", base_url=provider.url, api_key="x", use_responses_api=True, output_version=version
    )
    with ToolMemory("memory.db") as memory:
        learn(memory)
        create_agent(model, [book], middleware=[ToolMemoryMiddleware(memory, repair=True)]).invoke(
            {"messages": ["Book"]}
        )
    assert json.loads(provider.requests[-1]["input"][1]["arguments"]) == {"date": "23.05.2027"}
