"""Real tracers beside the middleware."""

from pathlib import Path

import pytest
from langchain_core.tools import tool
from langchain_core.tracers import LangChainTracer
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from langchain_toolmemory import ToolMemory
from langchain_toolmemory.testing import call
from tests.support import Agent


@tool
def halve(number: int) -> float:
    """Halve."""
    return number / 2


@pytest.fixture
def exporter():
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    LangChainInstrumentor().instrument(tracer_provider=provider)
    yield exporter
    LangChainInstrumentor().uninstrument()


def test_openinferences_spans_import_as_what_was_recorded_live(exporter):
    with ToolMemory("live.db") as live, ToolMemory("imported.db") as imported:
        Agent(live, [halve]).turn(call("halve", number="x"), call("halve", number=4), thread="t1")
        Path("spans.json").write_text("\n".join(span.to_json() for span in exporter.get_finished_spans()))
        imported.import_from("spans.json")
        ours, theirs = (
            [(one.tool, one.status, one.output, one.request, one.thread_id, one.trace_id) for one in memory.calls()]
            for memory in (live, imported)
        )
        assert ours == theirs and [one.args for one in imported.calls()] == [{"number": "x"}, {"number": 4}]
        assert live.import_from("spans.json").calls == 0


def test_a_record_has_langsmiths_trace_id():
    sent = []

    class Client:
        otel_exporter = None

        def create_run(self, **run):
            sent.append(run)

        def update_run(self, *_, **__):
            pass

    with ToolMemory() as memory:
        agent = Agent(memory, [halve])
        agent.model.script = [call("halve", number=4)]
        agent.graph.invoke({"messages": ["Go"]}, {"callbacks": [LangChainTracer(client=Client())]})
        [run], [record] = [run for run in sent if run["run_type"] == "tool"], memory.calls()
        assert (record.run_id, record.trace_id) == (str(run["id"]), str(run["trace_id"]))
