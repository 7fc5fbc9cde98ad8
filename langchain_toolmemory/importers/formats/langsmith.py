"""LangSmith's runs: from its SDK, its exports, or the posts and patches that it ingests."""

from collections.abc import Iterator, Mapping
from typing import Any

from langchain_toolmemory.errors import InputError
from langchain_toolmemory.importers.conversation import amount
from langchain_toolmemory.importers.imported_call import Part, decoded, first_of, mappings_in, specifications_in
from langchain_toolmemory.importers.spans import Span, said_in, span_time, trace_calls

NAME = "LangSmith runs"
_LISTS = ("runs", "post", "patch", "child_runs")


def matches(record: Mapping[str, Any]) -> bool:
    if "run_type" in record or "dotted_order" in record or record.get("operation") in ("post", "patch"):
        return True
    return any(map(matches, (run for key in _LISTS for run in mappings_in(record.get(key))[:1])))


def read(record: Mapping[str, Any], outer: Span | None = None) -> Iterator[Part]:
    if (run_id := first_of(record, "id", "run_id")) is not None:
        outer = _span(record, str(run_id), outer)
        yield outer.part()
    elif "run_type" in record:
        raise InputError('a LangSmith run has no "id"')
    for key in _LISTS:
        for run in mappings_in(record.get(key)):
            yield from read(run, outer if key == "child_runs" else None)


assemble = trace_calls


def _span(run: Mapping[str, Any], run_id: str, outer: Span | None) -> Span:
    extra, inputs, outputs = (decoded(run.get(key)) for key in ("extra", "inputs", "outputs"))
    parent, is_tool = run.get("parent_run_id") or (outer and outer.id), str(run.get("run_type")).endswith("tool")
    root = str(run.get("dotted_order") or "").partition(".")[0].partition("Z")[2]
    span = Span(
        id=run_id,
        trace=str(run.get("trace_id") or root or (outer and outer.trace) or parent or run_id),
        parent=str(parent) if parent else None,
        tool=str(run["name"]) if is_tool and run.get("name") else None,
        start=span_time(run.get("start_time")),
        end=span_time(run.get("end_time")),
        error=str(run["error"]) if first_of(run, "error") else None,
        tool_call_id=first_of(extra, "tool_call_id"),
        specifications=specifications_in(
            first_of(first_of(extra, "invocation_params"), "tools") or first_of(inputs, "tools")
        )
        or None,
    )
    if is_tool or "run_type" not in run:  # a patch does not say what it patches
        span.input, span.tokens = _arguments(inputs), amount(run.get("total_tokens"))
        span.output = outputs["output"] if isinstance(outputs, Mapping) and outputs.keys() == {"output"} else outputs
    if not is_tool and "run_type" in run:
        span.said = said_in(inputs, root=not parent)
    return span.with_metadata(first_of(extra, "metadata") or decoded(first_of(run, "metadata", "custom_metadata")))


def _arguments(inputs: Any) -> Any:
    """Older tracers give them as text, under "input". A tool may have a parameter of that name too."""
    only = inputs["input"] if isinstance(inputs, Mapping) and inputs.keys() == {"input"} else None
    return parsed if isinstance(only, str) and isinstance(parsed := decoded(only), Mapping) else inputs
