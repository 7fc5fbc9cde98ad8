import json
from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.tools import StructuredTool, ToolException

from langchain_toolmemory.rules.dates import notation, rewritten_date
from langchain_toolmemory.testing import call
from tests.support import CALLERS, Agent, record_many, teach


def told(memory, args, **who):
    return [finding.message for finding in memory.check("t", args, **who)]


@pytest.mark.parametrize(
    ("wrong", "right", "error", "message"),
    [
        ({"ids": "7"}, {"ids": ["7"]}, "failed", "`ids` must be a list."),
        ({"day": "2027-05-23"}, {"day": "23.05.2027"}, "failed", "Write `day` as DD.MM.YYYY."),
        ({"day": "2027-05-03"}, {"day": "03.05.2027"}, "expected DD.MM.YYYY", "Write `day` as DD.MM.YYYY."),
        ({"code": "ab12"}, {"code": "AB-12"}, "failed", "Write `code` as AA-99 (A is a capital letter, 9 a digit)."),
        ({"limit": 500}, {"limit": 10}, "limit must be at most 50", "Keep `limit` at most 50."),
        ({"limit": 500}, {"limit": 123}, "failed", "Keep `limit` at most 100."),
        ({"page": 0}, {"page": 1}, "page must be at least 1", "Keep `page` at least 1."),
        ({"ids": [1, 2, 3, 4]}, {"ids": [1]}, "ids takes at most 3 items", "Keep `ids` at most 3 items."),
        ({"a": 1}, {"a": 1, "region": "eu"}, "failed", "Always pass `region`."),
        ({"a": 1, "verbose": True}, {"a": 1}, "failed", "Do not pass `verbose`."),
        ({"path": "/a"}, {"local_path": "/a"}, "failed", "Use `local_path`, not `path`."),
        (
            {"legs": [{"day": "May 23, 2027"}]},
            {"legs": [{"day": "2027-05-23"}]},
            "failed",
            "Write `legs[].day` as YYYY-MM-DD.",
        ),
    ],
)
def test_a_rule_is_learned_told_and_dies_when_contradicted(memory, wrong, right, error, message):
    assert told(memory, wrong) == []
    teach(memory, "t", wrong, right, error)
    assert told(memory, wrong) == [message] and told(memory, right) == []
    [line] = [line for line in memory.guideline("t").lines if line.kind == "rule"]
    assert line.text == message and line.evidence.startswith("3 failed")
    assert set(line.calls) == {record.id for record in memory.calls(status="error")}
    memory.record("t", wrong, output="ok")
    assert told(memory, wrong) == [] and message not in memory.guideline("t").text


def test_rules_are_learned_without_any_retry(memory):
    record_many(memory, "t", 5, {"day": "23.05.2027", "limit": 20})
    for caller in CALLERS:
        memory.record("t", {"day": "2027-05-23", "limit": 20}, error="failed", caller=caller)
        memory.record("t", {"day": "23.05.2027", "limit": 200}, error=TimeoutError(), caller=caller)
    assert told(memory, {"day": "5/23/2027", "limit": 300}) == [
        "Write `day` as DD.MM.YYYY.",
        "Keep `limit` at most 20.",
    ]


def test_repair_never_touches_a_form_that_has_worked(memory):
    record_many(memory, "t", 50, {"day": "2027-05-23"})
    for caller in CALLERS:
        memory.record("t", {"day": "2027-05-23"}, error="day must be DD.MM.YYYY", caller=caller)
    assert memory.repair("t", {"day": "2027-06-30"}) is None


def test_a_date_that_another_locale_would_misread_is_repaired_only_for_those_who_proved_the_layout(memory):
    teach(memory, "t", {"day": "2027-05-23"}, {"day": "05/23/2027"})
    assert memory.repair("t", {"day": "2027-03-04"}, caller="ana") == {"day": "03/04/2027"}
    assert memory.repair("t", {"day": "2027-03-04"}, caller="di") is None
    assert memory.repair("t", {"day": "2027-03-24"}, caller="di") == {"day": "03/24/2027"}


def test_a_type_that_the_schema_allows_is_never_converted(memory):
    def column(col: int | str) -> str:
        return "ok" if isinstance(col, int) else "Error: col must be an integer or a known header"

    agent = Agent(memory, [StructuredTool.from_function(column, description="Read.")])
    for user in CALLERS:
        agent.turn(call("column", col="price"), call("column", col=1), user=user)
    assert memory.repair("column", {"col": "2024"}) is None


def test_which_of_the_schemas_values_work(memory):
    def export(format):
        if format == "pdf":
            raise ToolException("unsupported format")
        return "ok"

    schema = {"type": "object", "properties": {"format": {"enum": ["csv", "pdf"]}}}
    agent = Agent(
        memory,
        [StructuredTool(name="t", description="Export.", args_schema=schema, func=export, handle_tool_error=True)],
    )
    agent.turn(call("t", format="pdf"), call("t", format="pdf"), call("t", format="csv"))
    assert told(memory, {"format": "pdf"}) == ['`format` works with "csv"; it fails with "pdf".']


def test_a_tool_that_must_come_first(memory):
    for caller in CALLERS:
        for name, error in (("t", "401 Unauthorized"), ("login", None), ("t", None)):
            memory.record(name, {}, error=error, caller=caller, thread_id="a")
    assert "Call `login` first." in memory.guideline("t").text
    assert told(memory, {}, caller="ana", thread_id="b") == ["Call `login` first."]
    assert told(memory, {}, caller="ana", thread_id="a") == told(memory, {}) == []


@pytest.mark.parametrize("error", ["503 Service Unavailable", "HTTP 429", "403 Forbidden", "No results found"])
def test_outages_and_empty_results_teach_no_limit_or_type(memory, error):
    teach(memory, "t", {"id": 999, "n": "x"}, {"id": 1, "n": 2}, error)
    assert told(memory, {"id": 999, "n": "x"}) == []


def test_a_break_with_many_successes_is_flagged_but_never_published_or_repaired(memory):
    record_many(memory, "t", 30, {"ids": ["a"], "day": "2027-05-23"})
    odd = {"ids": "a", "day": "23.05.2027"}
    assert len(told(memory, odd)) == 2 and memory.repair("t", odd) is None and "`" not in memory.guideline("t").text


@pytest.mark.parametrize(
    ("given", "repaired"),
    [
        ({"tags": "red"}, {"tags": ["red"]}),
        ({"tags": '["a", "b"]'}, {"tags": ["a", "b"]}),
        ({"tags": "a, b"}, None),
        *(({"tags": several}, None) for several in ("a.txt b.txt", "a+b", "1-5", "*", "none", "a:b")),
        ({"tags": None}, None),
        ({"day": "2027-03-04"}, {"day": "04.03.2027"}),
        ({"day": "March 4th, 2027"}, {"day": "04.03.2027"}),
        ({"day": "03/25/2027"}, {"day": "25.03.2027"}),
        ({"day": "03/04/2027"}, None),
        ({"day": "2027-03-04T10:30"}, None),
        ({"day": "2027-02-30"}, None),
        ({"amount": 5000}, None),
        ({"file": "/b", "other": [1]}, {"path": "/b", "other": [1]}),
        ({"file": "/b", "path": "/c"}, None),
    ],
)
def test_repair_rewrites_only_what_is_certain(memory, given, repaired):
    right = {"tags": ["x"], "day": "23.05.2027", "amount": 10, "path": "/a"}
    for wrong in ({"tags": "x"}, {"day": "2027-05-23"}, {"amount": 900}):
        teach(memory, "t", right | wrong, right)
    teach(memory, "t", {"file" if key == "path" else key: value for key, value in right.items()}, right)
    before = json.dumps(given)
    assert memory.repair("t", given) == repaired and json.dumps(given) == before


def test_no_repair_while_the_accepted_order_of_day_and_month_is_unknown(memory):
    teach(memory, "t", {"day": "2027-05-03"}, {"day": "03/05/2027"})
    assert told(memory, {"day": "2027-06-30"}) and memory.repair("t", {"day": "2027-06-30"}) is None


LAYOUTS = st.sampled_from(["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%Y", "%Y%m%d", "%d %B %Y", "%b %d, %Y"])


@given(st.dates(date(1950, 1, 1), date(2099, 1, 1)), LAYOUTS, LAYOUTS)
def test_a_rewritten_date_is_the_same_day(day, written, wanted):
    result = rewritten_date(day.strftime(written), wanted)
    ambiguous = written[:2] in ("%d", "%m") and "B" not in written and day.day <= 12 and day.day != day.month
    assert result == (None if ambiguous else day.strftime(wanted))


@given(st.text() | st.datetimes().map(datetime.isoformat) | st.text("0123456789-/.: TZ+", max_size=25))
def test_any_text_has_a_format_and_any_message_can_be_read(text):
    assert notation(format_of(text)) and "\n" not in kind_of(text, [text[:5]])
    assert len(complaint_in(text).missing) <= 8


@pytest.mark.parametrize(
    ("error", "category"),
    [
        ("ValueError: timeout_ms must be positive", "arguments"),
        ("Input validation error: 'path' is a required property", "arguments"),
        ("Error: order 503 not found", "empty"),
        ("502 Bad Gateway", "outage"),
        ("Rate limit exceeded", "rate_limit"),
        ("Tool call timed out.", "timeout"),
        ("invalid API key", "auth"),
        ("not enough seats", "other"),
    ],
)
def test_failures_are_told_apart(memory, error, category):
    memory.record("t", {}, error=error)
    assert category_of(memory.calls()[0]) == category


@pytest.mark.parametrize(("error", "renamed"), [("user not found", False), ("Pass order_id instead.", True)])
def test_one_real_parameter_is_renamed_to_another_only_on_the_tools_word(memory, error, renamed):
    def delete(user_id: int | None = None, order_id: int | None = None) -> str:
        return f"Error: {error}" if user_id else "deleted"

    agent = Agent(memory, [StructuredTool.from_function(delete, description="Delete.")])
    for user in CALLERS:
        agent.turn(call("delete", user_id=500), call("delete", order_id=500), user=user)
    assert memory.repair("delete", {"user_id": 7}) == ({"order_id": 7} if renamed else None)
    assert bool(memory.check("delete", {"user_id": 7})) == renamed
