import pytest
from langchain_core.tools import ToolException, tool
from opentelemetry import metrics
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider

from langchain_toolmemory import ToolMemory, with_memory
from langchain_toolmemory.recording.metrics import MAX_TOOLS
from langchain_toolmemory.testing import call
from tests.support import Agent, teach

TOOL = "gen_ai.tool.name"


@pytest.fixture
def points(monkeypatch):
    reader = InMemoryMetricReader()
    provider = MeterProvider(metric_readers=[reader])
    monkeypatch.setattr(metrics, "get_meter_provider", lambda: provider)  # the global one can be set only once

    def read():
        [resource] = reader.get_metrics_data().resource_metrics
        return {
            one.name: [(dict(point.attributes), getattr(point, "value", None)) for point in one.data.data_points]
            for one in resource.scope_metrics[0].metrics
        }

    return read


@tool
def book(day: str) -> str:
    """Book a day."""
    if "-" in day:
        raise ToolException("Invalid day")
    return "Booked."


book.handle_tool_error = True


def test_an_agents_work_is_counted_with_nothing_of_its_callers(points):
    with ToolMemory() as earlier:
        teach(earlier, "book", {"day": "2027-05-23"}, {"day": "23.05.2027"})
    with ToolMemory(metrics=True) as memory:
        wrong, right = call("book", day="2027-05-23"), call("book", day="23.05.2027")
        tools = [with_memory(book, memory=memory, deterministic=True)]
        Agent(memory, tools).turn(wrong, right, call("marker"), user="marker")
        Agent(memory, tools, repair=True).turn(wrong, user="marker")
        memory.flush()
        found = points()
    assert found["toolmemory.calls"] == [
        ({TOOL: "book", "error.type": "arguments", "toolmemory.status": "error"}, 1),
        ({TOOL: "book", "toolmemory.status": "success"}, 1),
        ({TOOL: "_OTHER", "error.type": "unknown_tool", "toolmemory.status": "error"}, 1),
    ]
    for name in ("cache_hits", "hints", "repairs"):
        assert found[f"toolmemory.{name}"] == [({TOOL: "book"}, 1)]
    assert {labels["toolmemory.place"] for labels, _ in found["toolmemory.tokens_added"]} == {"description", "hint"}
    assert found["toolmemory.queue.depth"] == found["toolmemory.queue.dropped"] == [({}, 0)]
    assert len(found["gen_ai.execute_tool.duration"]) == 2 and "marker" not in repr(found)


def test_the_number_of_labels_is_bounded(points):
    with ToolMemory(metrics=True) as memory:
        for number in range(MAX_TOOLS + 20):
            memory.record(f"tool_{number}", {})
    assert len(points()["toolmemory.calls"]) == MAX_TOOLS + 1


def test_an_agent_survives_a_broken_meter(points, monkeypatch):
    monkeypatch.setattr("opentelemetry.sdk.metrics.Counter.add", lambda *_: 1 / 0)
    monkeypatch.setattr("opentelemetry.sdk.metrics._internal.instrument.Counter.add", lambda *_: 1 / 0)
    with ToolMemory(metrics=True) as memory:
        assert Agent(memory, [book]).turn(call("book", day="1"))[0].text == "Booked."
        assert len(memory.calls()) == 1


def test_a_record_leads_to_the_trace_that_it_was_made_in():
    with ToolMemory() as memory, TracerProvider().get_tracer("test").start_as_current_span("request") as span:
        Agent(memory, [book]).turn(call("book", day="1"))
        assert int(memory.calls()[0].trace_id, 16) == span.get_span_context().trace_id
