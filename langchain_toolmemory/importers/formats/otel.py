"""OpenTelemetry spans, as OTLP JSON or the SDK's own, in the GenAI or the OpenInference conventions."""

import base64
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from langchain_toolmemory.core.messages import text_of
from langchain_toolmemory.importers.formats import gemini
from langchain_toolmemory.importers.imported_call import Part, decoded, first_of, mappings_in, specifications_in
from langchain_toolmemory.importers.spans import Span, said_in, span_time, trace_calls
from langchain_toolmemory.recording.returned_errors import UNEXPLAINED

NAME = "OpenTelemetry spans"
_NESTING = (
    "resourceSpans", "resource_spans", "batches", "scopeSpans", "scope_spans", "instrumentationLibrarySpans", "spans",
)  # fmt: skip
# Each convention's names for one thing, then those of instrumentations that keep to neither.
_TOOL = ("gen_ai.tool.name", "tool.name", "traceloop.entity.name", "ai.toolCall.name")
_CALL_ID = ("gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id")
_INPUT = (
    "gen_ai.tool.call.arguments", "input.value", "tool_arguments", "gcp.vertex.agent.tool_call_args",
    "traceloop.entity.input", "ai.toolCall.args", "langfuse.observation.input",
)  # fmt: skip
_OUTPUT = (
    "gen_ai.tool.call.result", "output.value", "tool_response", "gcp.vertex.agent.tool_response",
    "traceloop.entity.output", "ai.toolCall.result", "langfuse.observation.output",
)  # fmt: skip
_KIND = ("openinference.span.kind", "traceloop.span.kind", "langfuse.observation.type")
_USER = ("user.id", "enduser.id", "langfuse.user.id", "traceloop.association.properties.user_id")
_THREAD = (
    "gen_ai.conversation.id", "session.id", "langfuse.session.id", "traceloop.association.properties.thread_id",
)  # fmt: skip
_LISTED = re.compile(
    r"(llm\.input_messages|gen_ai\.prompt|llm\.tools|llm\.request\.functions)\.(\d{1,6})\.(.+)"
).fullmatch


_CALL_FIELD = re.compile(
    r"((?:llm\.output_messages|gen_ai\.completion)\..*tool_calls\.\d+)\.(?:.*\.)?(id|name|arguments)"
).fullmatch


def matches(record: Mapping[str, Any]) -> bool:
    if _ids(record)[1]:
        return True
    inner = [record["trace"]] if isinstance(record.get("trace"), Mapping) else mappings_in(record.get("spans"))[:1]
    return any(key in record for key in _NESTING[:-1]) or any(map(matches, inner))


def read(record: Mapping[str, Any]) -> Iterator[Part]:
    if _ids(record)[1]:
        yield _span(record).part()
    else:
        for inner in [*mappings_in([record.get("trace")]), *mappings_in(first_of(record, *_NESTING))]:
            yield from read(inner)


assemble = trace_calls


def span_with(attributes: Any, span_id: str, trace: str, name: Any, *, root: bool = False) -> Span:
    """All that attributes can say."""
    found = _flattened(attributes)
    span = Span(id=span_id, trace=trace, caller=first_of(found, *_USER), thread=first_of(found, *_THREAD))
    span.agent = found.get("gen_ai.agent.name")
    operation, kind = found.get("gen_ai.operation.name"), str(first_of(found, *_KIND)).lower()
    if operation == "execute_tool" or kind == "tool" or (not operation and first_of(found, _TOOL[0], _TOOL[-1])):
        tool = str(first_of(found, *_TOOL) or name or "").removeprefix("execute_tool ")
        span.tool = None if tool.startswith("(merged") else tool  # Google's ADK adds one for each group of calls
        span.tool_call_id, span.input, span.output = (first_of(found, *keys) for keys in (_CALL_ID, _INPUT, _OUTPUT))
        if "traceloop.entity.input" in found:
            span.input = first_of(decoded(span.input), "inputs", "input_str") or span.input
            span.output = first_of(decoded(span.output), "output") or span.output
    else:
        lists, request = _lists(found), decoded(found.get("gcp.vertex.agent.llm_request"))
        messages = first_of(found, "gen_ai.input.messages") or first_of(lists, "llm.input_messages", "gen_ai.prompt")
        span.said = said_in(messages or request or found.get("input.value"), root=root)
        tools = (
            decoded(found.get("gen_ai.tool.definitions"))
            or first_of(decoded(found.get("model_request_parameters")), "function_tools")
            or [one.get("json_schema") for one in lists.get("llm.tools", ())]
            or lists.get("llm.request.functions")
            or gemini.declarations_in(request)
        )
        span.specifications, span.asked = specifications_in(tools) or None, _asked(found)
    return span.with_metadata(decoded(found.get("metadata")))


def _asked(attributes: Mapping[str, Any]) -> list[tuple[Any, Any, Any]]:
    replies = mappings_in(decoded(attributes.get("gen_ai.output.messages")))
    calls: dict[str, Any] = {
        str(place): part for place, part in enumerate(part for one in replies for part in mappings_in(one.get("parts")))
    }
    for key, value in attributes.items():
        if field := _CALL_FIELD(key):
            calls.setdefault(field[1], {})[field[2]] = value
    return [(one.get("id"), one["name"], one.get("arguments")) for one in calls.values() if "name" in one]


def _span(record: Mapping[str, Any]) -> Span:
    trace, span_id, parent = _ids(record)
    # A data frame of spans has a column for each attribute.
    columns = {key[11:]: value for key, value in record.items() if str(key).startswith("attributes.")}
    attributes = _flattened(record.get("attributes")) | columns
    attributes.setdefault(_KIND[0], record.get("span_kind"))
    span = span_with(attributes, span_id, trace, record.get("name"), root=not parent)
    events = {str(one.get("name")): _flattened(one.get("attributes")) for one in mappings_in(record.get("events"))}
    if span.tool and span.input is span.output is None:  # earlier conventions keep content in events
        span.input, reply = (
            first_of(events.get("gen_ai.tool.message"), "content"),
            first_of(events.get("gen_ai.choice"), "message"),
        )
        span.output = text_of(decoded(reply)) or reply
    span.parent, span.start, span.end = parent or None, _time(record, "start"), _time(record, "end")
    status = record["status"] if isinstance(record.get("status"), Mapping) else record
    code = str(first_of(attributes, "gen_ai.tool.status")) + str(first_of(status, "code", "status_code"))
    if re.search(r"(?i)error|2(\.0)?$", code) or first_of(attributes, "error.type"):
        raised = events.get("exception")
        kind = first_of(raised, "exception.type") or first_of(attributes, "error.type")
        message = first_of(raised, "exception.message") or first_of(status, "message", "description", "status_message")
        span.error = ": ".join(str(one) for one in (kind, message or span.output) if one) or UNEXPLAINED
    return span


def _ids(record: Mapping[str, Any]) -> tuple[str, str, str]:
    holder = record["context"] if isinstance(record.get("context"), Mapping) else record
    trace = first_of(holder, "traceId", "trace_id", "context.trace_id")
    span = trace and first_of(holder, "spanId", "span_id", "context.span_id")
    return _hex(trace), _hex(span), _hex(first_of(record, "parentSpanId", "parent_span_id", "parent_id"))


def _hex(value: Any) -> str:
    text = str(value or "")
    with suppress(ValueError):
        return base64.b64decode(text, validate=True).hex() if text.endswith("=") else text.removeprefix("0x")
    return text


def _time(record: Mapping[str, Any], end: str) -> float | None:
    value = first_of(record, f"{end}TimeUnixNano", f"{end}_time_unix_nano", f"{end}_time")
    nanoseconds = re.fullmatch(r"0|\d{18,20}", str(value))
    return span_time(int(nanoseconds[0]) / 1e9 if nanoseconds else value)


def _flattened(attributes: Any, prefix: str = "", depth: int = 0) -> dict[str, Any]:
    """By dotted name. An object is kept whole too, since it may be one attribute's value."""
    if isinstance(attributes, list):
        return {str(one.get("key")): _value(one.get("value")) for one in mappings_in(attributes)}
    found: dict[str, Any] = {}
    for key, value in attributes.items() if isinstance(attributes, Mapping) else ():
        found[f"{prefix}{key}"] = value
        if isinstance(value, Mapping) and depth < 4:
            found |= _flattened(value, f"{prefix}{key}.", depth + 1)
    return found


def _value(typed: Any) -> Any:
    """OTLP wraps each value in its type."""
    kind, value = next(iter(typed.items()), ("", None)) if isinstance(typed, Mapping) else ("", typed)
    if kind.startswith("array"):
        return [_value(item) for item in mappings_in(first_of(value, "values"))]
    if kind.startswith("kvlist"):
        return _flattened(mappings_in(first_of(value, "values")))
    return (
        int(str(value))
        if kind.startswith("int") and str(value).removeprefix("-").isdecimal() and len(str(value)) < 21
        else value
    )


def _lists(attributes: Mapping[str, Any]) -> dict[str, list[dict[str, Any]]]:
    """Attributes are flat, so a list of objects is spread over numbered names."""
    found: dict[str, dict[int, dict[str, Any]]] = {}
    for key, value in attributes.items():
        if listed := _LISTED(key):
            field = listed[3].removeprefix("message.").removeprefix("tool.")
            field = "content" if field.endswith("message_content.text") else field
            found.setdefault(listed[1], {}).setdefault(int(listed[2]), {})[field] = value
    return {name: [items[place] for place in sorted(items)] for name, items in found.items()}
