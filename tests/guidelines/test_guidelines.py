import time

import pytest

from langchain_toolmemory.errors import ToolMemoryError
from tests.support import CALLERS, record_many


def test_a_guideline_publishes_itself_and_then_only_on_a_material_change(memory):
    record_many(memory, "t", 9, duration=1.9, tokens=310)
    assert memory.guideline("t") is None
    for number in range(40):
        record_many(memory, "t", 1, duration=2 + number / 50, tokens=300 + number)
    assert memory.summarize()[0].version == 1 and memory.guideline("t").text == "A call takes about 1.9 s."
    record_many(memory, "t", 60, error="No rows found")
    assert memory.guideline("t").text.startswith("About 45% of recent calls succeed;")


def test_a_healthy_quick_tool_costs_no_tokens(memory):
    for number in range(100):
        memory.record("t", {}, duration=0.2, error="boom" if number % 20 == 0 else None)
    assert memory.guideline("t").text == ""


def test_one_looping_caller_cannot_set_the_figures(memory):
    for caller in CALLERS:
        record_many(memory, "t", 4, caller=caller, duration=0.1)
    record_many(memory, "t", 300, caller="looping", error="invalid query")
    record_many(memory, "t", 300, caller="slow", duration=30)
    assert memory.guideline("t").text == ""


@pytest.mark.parametrize("earlier", [0, 30])
def test_an_outage_leaves_no_warning_once_it_is_over(memory, earlier):
    record_many(memory, "t", earlier)
    record_many(memory, "t", 20, error="503 Service Unavailable")
    assert "most failures are outages" in memory.summarize()[0].text
    record_many(memory, "t", 12)
    assert memory.guideline("t").text == ""


def test_an_outage_fades_even_if_nobody_calls_the_tool_again(memory, monkeypatch):
    record_many(memory, "t", 20)
    record_many(memory, "t", 20, error="503 Service Unavailable")
    assert "outages" in memory.guideline("t").text
    later = time.time() + 7200
    monkeypatch.setattr(time, "time", lambda: later)
    memory._scheduler.work_in_background()
    assert memory.guideline("t").text == ""


def test_notes_pins_and_rollback_are_versions_with_authors(memory):
    record_many(memory, "t", 10, duration=2)
    first = memory.guideline("t").text
    memory.guidelines.note("t", "Ask before\nbulk use.", author="ops")
    memory.guidelines.pin("t")
    record_many(memory, "t", 20, error="No rows found")
    assert memory.guideline("t").text == f"Ask before bulk use. {first}"
    memory.guidelines.pin("t", False)
    assert memory.guideline("t").text.startswith("Ask before") and "succeed" in memory.guideline("t").text
    memory.guidelines.roll_back("t", 1)
    record_many(memory, "t", 20, error="No rows found")
    assert memory.guideline("t").text == first
    assert [(one.version, one.author) for one in memory.guidelines.history("t")][:3] == [
        (1, "learned"),
        (2, "ops"),
        (3, "operator"),
    ]
    with pytest.raises(ToolMemoryError, match="no version 9"):
        memory.guidelines.roll_back("t", 9)


def test_alerts_name_what_worsened_and_stay_quiet_otherwise(memory):
    for number in range(200):
        late = number >= 170
        memory.record("steady", {}, duration=1 + number % 7 / 5, error="boom" if number % 9 == 0 else None)
        memory.record("slower", {}, duration=5 if late else 1, tokens=900 if late else 100)
        memory.record("failing", {}, error=f"disk {number} is full" if late and number % 2 else None)
    found = {(alert.tool, alert.kind) for alert in memory.alerts()}
    assert found == {("slower", "latency"), ("slower", "tokens"), ("failing", "success"), ("failing", "new_failure")}
