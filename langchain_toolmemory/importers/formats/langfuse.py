"""Langfuse's traces and observations: from its API, its SDK, its exports, or the events that it ingests."""

from collections.abc import Iterator, Mapping
from typing import Any

from langchain_toolmemory.errors import InputError
from langchain_toolmemory.importers.conversation import amount
from langchain_toolmemory.importers.formats import otel
from langchain_toolmemory.importers.imported_call import Part, decoded, first_of, mappings_in, specifications_in
from langchain_toolmemory.importers.spans import Span, said_in, span_time, trace_calls
from langchain_toolmemory.recording.returned_errors import as_message

NAME = "Langfuse traces and observations"


def matches(record: Mapping[str, Any]) -> bool:
    events = mappings_in(record.get("batch"))
    return (
        "observations" in record or _is_observation(record) or _is_trace(record) or any("body" in one for one in events)
    )


def read(record: Mapping[str, Any]) -> Iterator[Part]:
    for event in mappings_in(record.get("batch")):
        kind, body = str(event.get("type")).partition("-")[0], event.get("body")
        if isinstance(body, Mapping) and kind not in ("score", "sdk"):
            yield (_trace(body) if kind == "trace" else _observation({"type": kind, **body}, None)).part()
    if _is_observation(record):
        yield _observation(record, None).part()
    elif isinstance(trace := record.get("trace", record), Mapping):
        if trace.get("id"):
            yield _trace(trace).part()
        for one in mappings_in(record.get("observations") or trace.get("observations")):
            yield _observation(one, trace.get("id")).part()


assemble = trace_calls


def _is_observation(record: Mapping[str, Any]) -> bool:
    return bool(
        "type" in record and first_of(record, "traceId", "trace_id") and first_of(record, "startTime", "start_time")
    )


def _is_trace(record: Mapping[str, Any]) -> bool:
    marks = ("userId", "sessionId", "htmlPath", "html_path", "bookmarked")
    return {"id", "timestamp"} <= record.keys() and "messages" not in record and any(key in record for key in marks)


def _trace(trace: Mapping[str, Any]) -> Span:
    name = str(trace.get("id"))
    span = Span(id=f"trace {name}", trace=name, said=said_in(trace.get("input"), root=True))
    return _attributed(span, trace)


def _observation(one: Mapping[str, Any], trace: Any) -> Span:
    if one.get("id") is None:
        raise InputError('a Langfuse observation has no "id"')
    trace, metadata = str(first_of(one, "traceId", "trace_id") or trace), decoded(one.get("metadata"))
    parent = first_of(one, "parentObservationId", "parent_observation_id")
    # What came through OpenTelemetry keeps its attributes, which name the tool better than the observation does.
    span = otel.span_with(decoded(first_of(metadata, "attributes")), str(one["id"]), trace, one.get("name"))
    span.parent = str(parent or f"trace {trace}")
    span.start, span.end = (span_time(first_of(one, f"{end}Time", f"{end}_time")) for end in ("start", "end"))
    given, output = decoded(one.get("input")), one.get("output")
    name = str(one["name"]) if one.get("name") else None
    if str(one.get("type")).upper() == "TOOL":
        span.tool = span.tool or name
    elif str(one.get("type")).upper() == "SPAN" and not span.tool:
        span.possible_tool = name
    span.input, span.output = span.input if given is None else given, span.output if output is None else output
    if str(one.get("level")).upper() == "ERROR":
        span.error = str(first_of(one, "statusMessage", "status_message") or as_message(output or ""))
    if span.tool:
        span.tokens = amount(first_of(first_of(one, "usageDetails", "usage_details", "usage"), "total"))
    else:
        span.said = said_in(given, root=not parent) or span.said
        # LangChain's handler sends the tools as extra messages.
        listed = first_of(given, "tools") or [
            item.get("content") for item in mappings_in(given) if item.get("role") == "tool"
        ]
        offered = {name: spec for name, spec in specifications_in(listed).items() if spec["parameters"]}
        span.specifications = span.specifications or offered or None
    return _attributed(span, one)


def _attributed(span: Span, record: Mapping[str, Any]) -> Span:
    span.caller = first_of(record, "userId", "user_id") or span.caller
    span.thread = first_of(record, "sessionId", "session_id") or span.thread
    metadata = decoded(record.get("metadata"))
    own = metadata.keys() - {"attributes", "resourceAttributes", "scope"} if isinstance(metadata, Mapping) else ()
    return span.with_metadata({key: metadata[key] for key in sorted(own)})
