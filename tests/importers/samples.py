"""One conversation in every format: a booking that fails, and its retry."""

import json

REQUEST, ERROR, RESULT = "Book me a train.", "The day cannot be read", "Booked."
WRONG, RIGHT = {"day": "2027-05-23"}, {"day": "23.05.2027"}
SCHEMA = {"type": "object", "properties": {"day": {"type": "string"}}, "required": ["day"]}
TOOL = {"name": "book", "description": "Book a train.", "parameters": SCHEMA}
TRIES = [("call_first", WRONG, ERROR, True), ("call_second", RIGHT, RESULT, False)]
START = 1_774_432_800  # 2026-03-25 10:00 UTC


def at(second):
    return f"2026-03-25T10:00:{second:02}Z"


def anthropic_messages():
    yield {"role": "user", "content": REQUEST}
    for name, args, text, failed in TRIES:
        yield {"role": "assistant", "content": [{"type": "tool_use", "id": name, "name": "book", "input": args}]}
        result = {"type": "tool_result", "tool_use_id": name, "content": [{"type": "text", "text": text}]}
        yield {"role": "user", "content": [result | {"is_error": failed}]}


def bedrock_messages():
    yield {"role": "user", "content": [{"text": REQUEST}]}
    for name, args, text, failed in TRIES:
        yield {"role": "assistant", "content": [{"toolUse": {"toolUseId": name, "name": "book", "input": args}}]}
        result = {"toolUseId": name, "content": [{"text": text}], "status": "error" if failed else "success"}
        yield {"role": "user", "content": [{"toolResult": result}]}


def gemini_contents():
    yield {"role": "user", "parts": [{"text": REQUEST}]}
    for _, args, text, failed in TRIES:
        yield {"role": "model", "parts": [{"function_call": {"name": "book", "args": args}}]}
        response = {"error" if failed else "result": text}
        yield {"role": "user", "parts": [{"function_response": {"name": "book", "response": response}}]}


def response_items(result):
    yield {"type": "message", "role": "user", "content": [{"type": "input_text", "text": REQUEST}]}
    for name, args, text, failed in TRIES:
        yield {"type": "reasoning", "summary": []}
        yield {"type": "function_call", "call_id": name, "name": "book", "arguments": json.dumps(args)}
        yield {"type": "function_call_output", "call_id": name, "output": result(text, failed)}


def langsmith_runs():
    """Newest first, as the SDK lists them."""
    common = {"trace_id": "trace", "parent_run_id": "trace"}
    for second, (name, args, text, failed) in reversed(list(enumerate(TRIES))):
        ending = (
            {"error": f"{text}\nTraceback (most recent call last): ..."} if failed else {"outputs": {"output": text}}
        )
        times = {"start_time": at(2 * second), "end_time": at(2 * second + 1)}
        run = {"id": f"run of {name}", "name": "book", "run_type": "tool", "inputs": {"input": str(args)}}
        yield run | common | times | ending
    offered = {"invocation_params": {"tools": [{"type": "function", "function": TOOL}]}}
    yield {"id": "llm", "run_type": "llm", "start_time": at(0), "extra": offered} | common
    metadata, inputs = {"user_id": "ana", "thread_id": "t1"}, {"messages": [["user", REQUEST]]}
    yield {"id": "trace", "run_type": "chain", "start_time": at(0), "inputs": inputs, "extra": {"metadata": metadata}}


def langsmith_ingested():
    for run in langsmith_runs():
        ending = {name: run.pop(name) for name in ("end_time", "error", "outputs") if name in run}
        yield {"operation": "post", **run}
        yield {"operation": "patch", "id": run["id"], "trace_id": "trace", **ending}


def langfuse_observations():
    offered = {"messages": [{"role": "user", "content": REQUEST}], "tools": [TOOL]}
    yield {"id": "llm", "traceId": "trace", "type": "GENERATION", "startTime": at(0), "input": offered}
    for second, (name, args, text, failed) in enumerate(TRIES):
        ending = {"level": "ERROR", "statusMessage": text} if failed else {"output": json.dumps(text)}
        times = {"startTime": at(2 * second), "endTime": at(2 * second + 1)}
        yield (
            {"id": name, "traceId": "trace", "type": "TOOL", "name": "book", "input": json.dumps(args)} | times | ending
        )


def otlp_spans():
    def span(number, second, attributes, **more):
        pairs = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
        times = {"startTimeUnixNano": f"{START + second}000000000", "endTimeUnixNano": f"{START + second + 1}000000000"}
        return {"traceId": "ab" * 16, "spanId": f"{number:016x}", "attributes": pairs, **times, **more}

    said = json.dumps([{"role": "user", "parts": [{"type": "text", "content": REQUEST}]}])
    who = {"user.id": "ana", "gen_ai.conversation.id": "t1"}
    yield span(9, 0, {"gen_ai.input.messages": said, "gen_ai.tool.definitions": json.dumps([TOOL]), **who})
    for second, (name, args, text, failed) in enumerate(TRIES):
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "book", "gen_ai.tool.call.id": name}
        attributes |= {"gen_ai.tool.call.arguments": json.dumps(args), "gen_ai.tool.call.result": text}
        yield span(second + 1, 2 * second, attributes, status={"code": 2, "message": text} if failed else {})


def logged(lines):
    return [line | {"timestamp": at(second)} for second, line in enumerate(lines)]


LANGFUSE_TRACE = {"id": "trace", "timestamp": at(0), "userId": "ana", "sessionId": "t1"}
DECLARED = {**TOOL, "parameters": {**SCHEMA, "type": "OBJECT", "properties": {"day": {"type": "STRING"}}}}
MESSAGES = {
    "anthropic": [{"messages": list(anthropic_messages()), "tools": [{"name": "book", "input_schema": SCHEMA}]}],
    "bedrock": [
        {
            "messages": list(bedrock_messages()),
            "toolConfig": {"tools": [{"toolSpec": {"name": "book", "inputSchema": {"json": SCHEMA}}}]},
        }
    ],
    "gemini": [{"contents": list(gemini_contents()), "tools": [{"function_declarations": [DECLARED]}]}],
    "responses": [{"input": list(response_items(lambda text, failed: "Error: " * failed + text)), "tools": [TOOL]}],
}
LOGS = {
    "claude code": [
        {"type": "summary", "summary": "Trains"},
        *logged(
            {"type": one["role"], "sessionId": "t1", "uuid": str(n), "message": one}
            for n, one in enumerate(anthropic_messages())
        ),
    ],
    "codex": logged(
        [
            {"type": "session_meta", "payload": {"id": "t1"}},
            *(
                {"type": "response_item", "payload": item}
                for item in response_items(
                    lambda text, failed: f"Exit code: {int(failed)}\nWall time: 1 seconds\nOutput:\n{text}"
                )
            ),
        ]
    ),
}
TRACES = {
    "langsmith": list(langsmith_runs()),
    "langsmith, ingested": list(langsmith_ingested()),
    "langfuse": [LANGFUSE_TRACE | {"observations": list(langfuse_observations())}],
    "langfuse, in rows": [LANGFUSE_TRACE, {"data": list(langfuse_observations()), "meta": {}}],
    "otlp": [{"resourceSpans": [{"scopeSpans": [{"spans": list(otlp_spans())}]}]}],
}
SAMPLES = MESSAGES | LOGS | TRACES
