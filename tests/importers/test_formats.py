import json
from datetime import UTC, datetime
from pathlib import Path

import pandas
import pytest
from langchain.agents import create_agent
from langchain_core.messages import messages_to_dict
from langchain_core.tools import tool
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler

from langchain_toolmemory import InputError, ToolMemoryMiddleware
from langchain_toolmemory.testing import ScriptedModel, call
from tests.importers.samples import ERROR, LOGS, MESSAGES, REQUEST, RESULT, RIGHT, SAMPLES, TRACES, WRONG, at
from tests.support import as_user


def saved(records, name="traces.jsonl", **layout):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("\n".join(json.dumps(record, **layout) for record in records))
    return name


@pytest.mark.parametrize("name", SAMPLES)
def test_each_format_gives_the_same_calls_and_gives_them_once(memory, name):
    assert memory.import_from(saved(SAMPLES[name])).calls == 2
    first, second = memory.calls()
    assert [(one.tool, one.args, one.status, one.request) for one in (first, second)] == [
        ("book", WRONG, "error", REQUEST),
        ("book", RIGHT, "success", REQUEST),
    ]
    assert ERROR in first.error and RESULT in str(second.output) and second.retry.changed == ["day"]
    assert memory.import_from(saved(SAMPLES[name], "indented.json", indent=2)).already_present == 2
    assert (name in LOGS) or [finding.kind for finding in memory.check("book", {})] == ["schema"]
    assert (first.started_at is None) == (name in MESSAGES)
    assert name in MESSAGES or first.thread_id == "t1"


@pytest.mark.parametrize("name", TRACES)
def test_a_trace_gives_its_user_times_and_ids(memory, name):
    memory.import_from(SAMPLES[name])
    first = memory.calls()[0]
    assert (first.caller, first.started_at, first.duration) == ("ana", datetime(2026, 3, 25, 10, tzinfo=UTC), 1)
    assert first.trace_id in ("trace", "ab" * 16) and first.run_id


def test_a_folder_may_split_a_trace_and_says_which_files_gave_nothing(memory):
    trace, observations = SAMPLES["langfuse, in rows"]
    saved([observations], "export/observations.jsonl"), saved([trace], "export/traces.jsonl")
    saved(SAMPLES["codex"], "export/more/rollout.jsonl"), saved([{"version": 1}], "export/settings.json")
    Path("export/README.md").write_text("# Traces")
    done = memory.import_from("export")
    assert (done.calls, len(memory.calls(caller="ana"))) == (4, 2)
    assert done.skipped == {
        "export/README.md": "It is a Markdown file.",
        "export/settings.json": "It is an object with 'version'.",
    }


def test_one_broken_file_among_several_stops_them_all(memory):
    saved(SAMPLES["codex"], "export/a.jsonl")
    Path("export/b.jsonl").write_text(json.dumps(SAMPLES["gemini"][0]) + "\n{oops")
    for source in ("export", ["export/a.jsonl", "export/b.jsonl"]):
        with pytest.raises(InputError, match=r"b\.jsonl: Line 2"):
            memory.import_from(source)
    assert memory.tools() == []


@pytest.mark.parametrize(
    ("name", "text", "called"),
    [
        ("a.json", '[{"conversations": [{"from": "human", "value": "Hi"}]}]', "ShareGPT"),
        (
            "a.json",
            '{"messages": [{"role": "tool", "content": [{"type": "tool-result", "toolCallId": "1"}]}]}',
            "Vercel",
        ),
        ("a.json", '{"data": [{"traceID": "1", "spans": []}]}', "Jaeger"),
        ("a.csv", "id,name\n1,book", "CSV"),
    ],
)
def test_another_format_is_refused_by_name_with_the_list_of_ours(memory, name, text, called):
    Path(name).write_text(text)
    with pytest.raises(InputError, match=f"{called}.*LangSmith.*Langfuse.*OpenTelemetry.*Codex"):
        memory.import_from(name)


def test_a_resumed_session_that_copies_its_history_adds_nothing(memory):
    memory.import_from([*LOGS["claude code"][1:], {"type": "a-new-kind-of-line"}])
    assert memory.import_from([line | {"sessionId": "resumed"} for line in LOGS["claude code"]]).calls == 0


@pytest.mark.parametrize("dated", [True, False])
def test_undated_calls_keep_their_order_and_stay_out_of_alerts_and_periods(memory, dated):
    records = [{"tool_name": "get", "input": n, "output": "HTTP 503", "success": n < 60} for n in range(90)]
    memory.import_from([record | ({"create_time": at(0)} if dated else {}) for record in records])
    assert [one.args for one in memory.calls(limit=90)] == list(range(90))
    assert bool(memory.alerts()) == bool(memory.calls(since="2020-01-01")) == dated
    assert (memory.guidelines.history("get")[-1].last_call_at is not None) == dated


@pytest.fixture
def live(memory):
    @tool
    def halve(number: int) -> float:
        """Halve."""
        return number / 2

    model = ScriptedModel(script=[call("halve", number="x"), call("halve", number=4)])
    agent, runs = create_agent(model, [halve], middleware=[ToolMemoryMiddleware(memory)]), RunCollectorCallbackHandler()
    state = agent.invoke({"messages": ["Go"]}, {**as_user("ana", "t1"), "callbacks": [runs]})
    return state["messages"], runs.traced_runs


def test_a_call_that_was_recorded_live_is_not_imported_again(memory, open_memory, live):
    messages, runs = live
    for number, source in enumerate([runs, [{"thread_id": "t1", "messages": messages_to_dict(messages)}]]):
        assert open_memory(workspace=str(number)).import_from(source).calls == 2
        assert memory.import_from(source).already_present == 2


def test_a_record_has_the_ids_that_its_tracer_has_and_goes_into_pandas(memory, open_memory, live):
    messages, runs = live
    (imported := open_memory(workspace="imported")).import_from(runs)
    frame = pandas.DataFrame(record.model_dump() for record in memory.calls())
    assert list(frame.tool_call_id) == [one.tool_call_id for one in messages if one.type == "tool"]
    assert list(frame.run_id) == [record.run_id for record in imported.calls()]


ASKED = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "book", "arguments": "{}"}}]}
CHAT = [ASKED, {"role": "tool", "tool_call_id": "1", "content": "ok"}]


@pytest.mark.parametrize(
    "extra",
    [
        {"type": "tool_call"},
        {"trace_id": "a", "span_id": "b"},
        {"run_type": "llm"},
        {"observations": []},
        {"time": 1.5},
    ],
    ids=str,
)
def test_a_conversation_may_carry_other_fields(memory, extra):
    assert memory.import_from([{"session_id": name, "messages": CHAT, **extra} for name in "ab"]).calls == 2


def test_codexs_own_refusals_are_failures_and_a_fork_adds_nothing(memory):
    items = [
        {"type": "custom_tool_call", "call_id": "call_" + "a" * 20, "name": "apply_patch", "input": "x"},
        {"type": "custom_tool_call_output", "call_id": "call_" + "a" * 20, "output": "patch rejected by user"},
    ]
    for session in "ab":
        lines = [{"type": "session_meta", "payload": {"id": session}}]
        memory.import_from(lines + [{"type": "response_item", "payload": item} for item in items])
    assert [one.status for one in memory.calls()] == ["error"]


def test_a_span_may_keep_its_content_in_events_or_wrap_its_arguments(memory):
    events = [
        {"name": "gen_ai.tool.message", "attributes": {"content": json.dumps({"args": [], "kwargs": WRONG})}},
        {"name": "gen_ai.choice", "attributes": {"message": json.dumps([{"text": ERROR}])}},
    ]
    attributes = {"gen_ai.tool.name": "book", "gen_ai.tool.status": "error", "user.id": float("nan")}
    memory.import_from([{"trace_id": "a", "span_id": "b", "attributes": attributes, "events": events}])
    assert [(one.args, one.error, one.caller) for one in memory.calls()] == [(WRONG, ERROR, "<run>a")]


def test_an_old_langfuse_trace_gives_its_failures_too(memory):
    endings = [{"level": "ERROR", "statusMessage": ERROR}, {"output": {"content": RESULT, "tool_call_id": "1"}}]
    spans = [{"id": n, "type": "SPAN", "name": "book", "startTime": at(n), **one} for n, one in enumerate(endings)]
    memory.import_from({"id": "trace", "observations": spans})
    assert [one.status for one in memory.calls()] == ["error", "success"]


def test_a_request_log_that_repeats_its_history_counts_each_call_once(memory):
    messages, log = [{"role": "user", "content": "Weather?"}], []
    for step in range(3):
        call_id = f"call_{step:024}"
        messages += [
            {"role": "assistant", "tool_calls": [{"id": call_id, "function": {"name": "weather", "arguments": "{}"}}]},
            {"role": "tool", "tool_call_id": call_id, "content": "18 °C"},
        ]
        log += [{"id": f"request {step} of {user}", "user": user, "messages": list(messages)} for user in "ab"]
    assert memory.import_from(log).calls == 6
    assert [len(memory.calls(caller=user)) for user in "ab"] == [3, 3]
    assert memory.import_from(log).calls == 0


@pytest.mark.parametrize("order", [1, -1])
def test_responses_chained_by_id_give_their_calls(memory, order):
    def chain(user):
        asks = [{"type": "function_call", "call_id": n, "name": "weather", "arguments": "{}"} for n in "12"]
        results = [[{"type": "function_call_output", "call_id": n, "output": f"{user} {n}"}] for n in "12"]
        return [
            {"id": f"{user}1", "user": user, "input": "Weather?", "output": asks[:1]},
            {
                "id": f"{user}2",
                "user": user,
                "previous_response_id": f"{user}1",
                "input": results[0],
                "output": asks[1:],
            },
            {"id": f"{user}3", "user": user, "previous_response_id": f"{user}2", "input": results[1]},
        ]

    log = [*chain("a"), *chain("b")][::order]
    assert memory.import_from(log).calls == 4
    for user in "ab":
        assert sorted(record.output for record in memory.calls(caller=user)) == [f"{user} 1", f"{user} 2"]
    assert memory.import_from(log).calls == 0
