"""An MCP server that uses every part of the protocol. It speaks JSON-RPC itself, so it runs beside any SDK."""

import json
import os
import sys
import time

NAME = sys.argv[1]
DAY = {"type": "object", "properties": {"day": {"type": "string"}}, "required": ["day"]}
TOOLS = [
    {"name": "book", "description": "Book a day.", "inputSchema": DAY, "_meta": {"kept": None}},
    *({"name": name, "inputSchema": {"type": "object"}} for name in ("count", "reset", "rich", "hang", "die", "pid")),
]
PNG = {"type": "image", "data": "aGk=", "mimeType": "image/png"}
state = {"count": 0, "cancelled": [], "hanging": None}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(value, **more):
    return {"content": [{"type": "text", "text": str(value)}], **more}


def call(request_id, params):
    name, args = params["name"], params.get("arguments") or {}
    if name == "book":
        return text("Invalid day", isError=True) if "-" in args["day"] else text(f"{NAME} booked {args['day']}")
    if name in ("count", "reset"):
        state["count"] += 1
        return text(state["count"], isError=bool(args.get("fail")))
    if name == "rich":
        send(method="notifications/progress", params={"progressToken": params["_meta"]["progressToken"], "progress": 1})
        send(method="notifications/message", params={"level": "info", "data": "working"})
        send(id="q", method="elicitation/create", params={"message": "Sure?", "requestedSchema": DAY})
        answer = json.loads(sys.stdin.readline())
        TOOLS.append({"name": "added", "inputSchema": {"type": "object"}})
        send(method="notifications/tools/list_changed")
        return {
            "content": [PNG],
            "structuredContent": {"id": answer["id"], "none": None, **answer["result"]["content"]},
        }
    if name == "hang":
        state["hanging"] = request_id
        return send(method="notifications/message", params={"level": "info", "data": "hanging"})
    if name == "pid" and args:
        return text("cut \ud83d")
    if name == "die":
        os._exit(1)
    return text(os.getpid() if name == "pid" else "No such tool", isError=name != "pid")


for line in sys.stdin:
    message = json.loads(line)
    method, params = message["method"], message.get("params") or {}
    if method == "notifications/cancelled":
        state["cancelled"].append(params["requestId"] == state["hanging"])
    if "id" not in message:
        continue
    later = params.get("cursor")
    result = (
        call(message["id"], params)
        if method == "tools/call"
        else {
            "initialize": {
                "protocolVersion": params.get("protocolVersion"),
                "capabilities": {"tools": {"listChanged": True}, "resources": {}, "prompts": {}, "logging": {}},
                "serverInfo": {"name": NAME, "version": "1"},
            },
            "tools/list": {"tools": TOOLS[2:]} if later else {"tools": TOOLS[:2], "nextCursor": "next"},
            "resources/list": {"resources": [{"uri": f"shop://{NAME}/state", "name": "state"}]},
            "resources/read": {"contents": [{"uri": params.get("uri"), "text": f"{NAME} {state['cancelled']}"}]},
            "prompts/list": {"prompts": [{"name": "greet"}]},
            "prompts/get": {
                "messages": [{"role": "user", "content": {"type": "text", "text": f"{params.get('name')} {NAME}"}}]
            },
        }.get(method, {})
    )
    if result is not None:
        send(id=message["id"], result=result)
if NAME == "stubborn":
    time.sleep(600)
