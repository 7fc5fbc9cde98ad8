import gzip
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain_core.load import dumpd
from langchain_core.messages import messages_to_dict
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from langchain_toolmemory.errors import ToolMemoryError
from langchain_toolmemory.memory import ToolMemory
from langchain_toolmemory.testing import ScriptedModel, call
from tests.importers.samples import SAMPLES
from tests.support import TOKEN, as_user


def conversation(name, *results):
    messages = [{"role": "user", "content": "Weather in Zürich?"}]
    for result in results:  # one id throughout, as some providers do
        function = {"name": "weather", "arguments": json.dumps({"city": "Zürich", "key": TOKEN})}
        messages += [
            {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]},
            {"role": "tool", "tool_call_id": "1", "content": result},
        ]
    return {"id": name, "messages": messages}


RECORDS = [conversation("a", "Error: down", "18 °C"), conversation("b", "18 °C")]
LINES = [json.dumps(record, ensure_ascii=False) for record in RECORDS]
REME = {
    "create_time": "2026-03-25 10:00:00",
    "tool_name": "weather",
    "input": "Zürich",
    "output": "busy",
    "success": False,
    "time_cost": 0.5,
    "token_cost": -1,
    "score": 0,
}


def saved(data, name="traces.jsonl"):
    Path(name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return name


@pytest.mark.parametrize(
    "data",
    [
        "\ufeff" + "\r\n\r\n".join(LINES) + "\r\n \r\n",
        "\n" + "\r".join(LINES),
        gzip.compress("\n".join(LINES).encode("utf-8-sig"), mtime=0),
        json.dumps(RECORDS),
        "\ufeff" + json.dumps(RECORDS, indent=2).replace("\n", "\r\n"),
        "\n".join(json.dumps(record, indent=1) for record in RECORDS),
    ],
    ids=["BOM, CRLF and blank lines", "CR", "gzip", "array", "indented array", "indented objects"],
)
def test_a_file_reads_the_same_however_it_was_saved(memory, data):
    assert memory.import_from(saved(data)).calls == 3
    assert [(one.thread_id, one.status, one.request) for one in memory.calls()] == [
        (name, status, "Weather in Zürich?") for name, status in (("a", "error"), ("a", "success"), ("b", "success"))
    ]
    assert memory.calls()[0].args == {"city": "Zürich", "key": "[masked]"}
    assert memory.import_from(saved("\n".join(LINES), "clean.jsonl")).already_present == 3


def test_a_conversation_that_has_grown_adds_only_its_new_calls(memory):
    assert [memory.import_from(conversation("a", *["ok"] * count)).calls for count in (2, 3)] == [2, 1]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (f"{LINES[0]}\n\n{LINES[1][:-9]}\n{LINES[0]}", "Line 3 is not valid JSON"),
        (f"[\n{LINES[0]},\n{{oops}}\n]", "Line 3 is not valid JSON"),
        (f'{LINES[0]}\n{{"name": "x"}}', "Line 2: it is an object with 'name', which cannot be imported"),
        (f'{LINES[0]}\n{{"messages": [{{"content": "x"}}]}}', "Line 2: message 1 has no role"),
        (
            f"{LINES[0]}\n{json.dumps(REME | {'create_time': '03/04/2026'})}",
            "Line 2: in '03/04/2026' the day and month",
        ),
        (f"{LINES[0]}\n{json.dumps(REME | {'time_cost': 'slow'})}", 'Line 2: "time_cost"'),
        (f'{LINES[0]}\n{{"toolmemory": "call", "call": {{}}}}', "Line 2: Object missing"),
        ('{"toolmemory": "dump", "version": 3}', "newer release"),
        (LINES[0].encode("utf-16"), "not UTF-8"),
        ("\n", "is empty"),
        (gzip.compress(LINES[0].encode(), mtime=0)[:-12], "cannot be read"),
    ],
    ids=range(11),
)
def test_a_broken_file_is_named_by_line_and_nothing_is_written(memory, data, message):
    with pytest.raises(ToolMemoryError, match=message):
        memory.import_from(saved(data))
    assert memory.tools() == []


def test_reme_dumps_and_records_with_dates_in_any_common_spelling(memory):
    spellings = [
        "2026-03-25T11:00:00+01:00",
        "2026/03/25 10:00",
        "25.03.2026 10:00:00",
        "3/25/2026 10:00 AM",
        "Wed, 25 Mar 2026 10:00:00 GMT",
        1774432800,
        "1774432800000",
    ]
    memory.import_from(saved(json.dumps({"when_to_use": "weather", "tool_call_results": [REME]})))
    assert memory.import_from([REME | {"create_time": spelling} for spelling in spellings]).calls == 0
    [record] = memory.calls()
    assert (record.started_at, record.args, record.error) == (datetime(2026, 3, 25, 10, tzinfo=UTC), "Zürich", "busy")
    assert (record.duration, record.score, record.tokens_estimated) == (0.5, None, True)


def test_langchain_messages_and_a_checkpointers_threads(open_memory):
    @tool
    def double(number: int) -> int:
        """Double."""
        return 2 * number

    agent = create_agent(
        ScriptedModel(script=[call("double", number="x"), call("double", number=2)]),
        [double],
        checkpointer=(saver := InMemorySaver()),
    )
    messages, _ = (agent.invoke({"messages": ["Go"]}, as_user("ana", thread))["messages"] for thread in "ab")
    sources = [
        messages,
        saved(json.dumps(messages_to_dict(messages)), "a.json"),
        saved("\n".join(json.dumps(dumpd(one)) for one in messages), "b.jsonl"),
    ]
    for number, source in enumerate(sources):
        memory = open_memory(workspace=str(number))
        memory.import_from(source)
        assert [(record.status, record.output) for record in memory.calls()] == [("error", None), ("success", "4")]
    memory = open_memory()
    assert [memory.import_from(saver).calls for _ in range(2)] == [4, 0]
    assert {(record.caller, record.thread_id) for record in memory.calls()} == {("ana", "a"), ("ana", "b")}


FIELDS = st.sampled_from(
    [
        "messages",
        "role",
        "content",
        "tool_calls",
        "function",
        "name",
        "arguments",
        "id",
        "tool_call_id",
        "tool_name",
        "tool_call_results",
        "create_time",
        "score",
        "tools",
        "toolmemory",
        "user",
        "input",
        "success",
        *("run_type", "inputs", "extra", "observations", "type", "traceId", "spanId", "startTime", "attributes"),
        *("payload", "sessionId", "message", "contents", "parts", "functionCall", "tool_use_id", "toolUse", "status"),
    ]
)
SCALARS = (
    st.sampled_from(["user", "assistant", "tool", "call", "", "\ud800", "{", "2026"])
    | st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
)
NEARLY_RECORDS = st.recursive(
    SCALARS | st.sampled_from([REME, *RECORDS[0]["messages"]]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(FIELDS, inner, max_size=4),
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    NEARLY_RECORDS,
    st.dictionaries(FIELDS, NEARLY_RECORDS, max_size=2),
    st.sampled_from([REME, RECORDS[0], *(records[-1] for records in SAMPLES.values())]),
)
def test_any_json_is_imported_or_refused_with_its_line(value, changes, base):
    with ToolMemory("fuzzed.db") as memory:
        for record in (value, base | changes):
            try:
                assert memory.import_from(saved(json.dumps(record))).facts == 0
            except ToolMemoryError as error:
                assert "Line 1" in str(error) or "no tool call" in str(error) or "message" in str(error)


def test_a_dump_with_impossible_numbers_cannot_spoil_the_totals(memory):
    def line(duration):
        fields = {"id": "1", "tool": "t", "status": "success", "started_at": "2027-01-01T00:00:00Z"}
        return {"toolmemory": "call", "call": {**fields, "duration": duration}}

    with pytest.raises(ToolMemoryError, match="duration"):
        memory.import_from([line(-1)])
    memory.import_from([line(float("nan"))])
    assert (memory.stats("t").calls, memory.stats("t").mean_duration) == (1, None)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"messages": [{"role": "user", "content": "Hi"}]}, "1 conversation and 1 message, and no tool call"),
        ({"messages": [{"role": "assistant", "content": [{"type": "tool_use", "name": "a"}]}]}, "and no tool call"),
        ({"toolmemory": "dump", "version": 1}, "1 dump header"),
    ],
)
def test_an_import_that_yields_no_call_says_what_it_found(memory, record, message):
    with pytest.raises(ToolMemoryError, match=message):
        memory.import_from([record])


def test_a_files_own_users_win_over_the_default_caller(memory):
    asked = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "a", "arguments": "{}"}}]}
    messages = [asked, {"role": "tool", "tool_call_id": "1", "content": "ok"}]
    memory.import_from(
        [{"id": 1, "user_id": "ana", "messages": messages}, {"id": 2, "messages": messages}], caller="ops"
    )
    assert (memory.erase("ana").calls, memory.erase("ops").calls) == (1, 1)
