import json
import random
from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.tools import StructuredTool

from langchain_toolmemory.memory import ToolMemory
from langchain_toolmemory.rules.dates import layout_of, notation, rewritten_date
from langchain_toolmemory.rules.error_parsing import ParsedError, signature_of
from langchain_toolmemory.rules.kinds import KINDS
from langchain_toolmemory.rules.traits import Worked
from langchain_toolmemory.rules.view import view_of
from langchain_toolmemory.testing import call
from tests.support import CALLERS, Agent, record_many, teach


def told(memory, args, **who):
    return [finding.message for finding in memory.check("t", args, **who)]


def rules(memory, **who):
    guideline = memory.guideline("t", **who)
    return [line.text for line in guideline.lines if line.kind == "rule"] if guideline else []


@pytest.mark.parametrize(
    ("wrong", "right", "error", "message"),
    [
        ({"day": "2027-05-03"}, {"day": "03.05.2027"}, "expected DD.MM.YYYY", "Write `day` as DD.MM.YYYY."),
        ({"code": "ab12"}, {"code": "AB-12"}, "failed", "Write `code` as AA-99 (A is a capital letter, 9 a digit)."),
        ({"page": 0}, {"page": 1}, "page must be at least 1", "Keep `page` at least 1."),
        ({"ids": [1, 2, 3, 4]}, {"ids": [1]}, "ids takes at most 3 items", "Keep `ids` at most 3 items."),
        ({"a": 1}, {"a": 1, "region": "eu"}, "failed", "Always pass `region`."),
        ({"a": 1, "verbose": True}, {"a": 1}, "failed", "Do not pass `verbose`."),
        (
            {"legs": [{"day": "May 23, 2027"}]},
            {"legs": [{"day": "2027-05-23"}]},
            "failed",
            "Write `legs[].day` as YYYY-MM-DD.",
        ),
    ],
)
def test_retries_and_errors_prove_rules(memory, wrong, right, error, message):
    teach(memory, "t", wrong, right, error)
    assert told(memory, wrong) == rules(memory) == [message] and told(memory, right) == []


@pytest.mark.parametrize(
    ("wrong", "right", "error"),
    [
        ({"limit": 500}, {"limit": 123}, "failed"),
        ({"amount": 500}, {"amount": 5}, "amount must be at most 40, your balance"),
        ({"offset": 500}, {"offset": 5}, "offset must be less than 90"),
        ({"path": "/a"}, {"path": "/a", "force": True}, "force is required"),
        ({"table": "a", "dry_run": True}, {"table": "a"}, "failed"),
        ({"a": "x", "day": "2027-05-23"}, {"a": 1, "day": "23.05.2027"}, "failed"),
    ],
)
def test_no_limit_is_guessed_no_safeguard_is_waived_and_two_changes_prove_neither(open_memory, wrong, right, error):
    memory = open_memory(sharing="everything")
    teach(memory, "t", wrong, right, error, CALLERS * 3)
    assert rules(memory) == []


def test_failures_alone_raise_a_suspicion_and_prove_nothing(open_memory):
    memory = open_memory(sharing="everything")
    record_many(memory, "t", 5, {"day": "23.05.2027"})
    for number in range(50):
        memory.record("t", {"day": "2027-05-23"}, error="failed", caller=number)
    [finding] = memory.check("t", {"day": "5/23/2027"})
    assert not finding.published and finding.parameter == "day" and rules(memory) == []


@pytest.mark.parametrize("seed", range(6))
def test_failures_that_have_nothing_to_do_with_the_arguments_teach_no_rule(seed):
    chance, error = random.Random(seed), ["KeyError: 'data'", "invalid response", "not found"][seed % 3]
    options = {"day": ["2027-05-23", "23.05.2027"], "n": [1, 50, "7"], "tag": ["", "a/b", "X-1"], "deep": [True, False]}
    with ToolMemory(":memory:", sharing="everything") as memory:
        for number in range(600):
            args = {name: chance.choice(values) for name, values in options.items() if chance.random() < 0.8}
            memory.record("t", args, error=error if chance.random() < 0.25 else None, caller=number // 4)
            assert number % 20 or rules(memory) == []


def test_what_the_schema_rejects_is_foreseen_and_proven_by_one_failure(memory):
    schema = {
        "type": "object",
        "properties": {"n": {"type": "integer", "maximum": 9}, "to": {"type": "string"}},
        "required": ["to"],
    }
    memory.record("t", {"n": 1, "to": "a"}, schema=schema)
    assert told(memory, {"n": 10}) == ["By the schema, `n` is at most 9.", "The schema requires `to`."]
    memory.record("t", {"n": 10, "to": "a"}, error="bad request", schema=schema, caller="ana")
    assert rules(memory, caller="ana") == ["Keep `n` at most 9."] and rules(memory) == []


def test_the_call_that_has_just_failed_is_foreseen_until_something_changes(memory):
    who = {"caller": "ana", "thread_id": "1"}
    memory.record("t", {"a": 1}, error="the cart is locked", **who)
    assert [one.kind for one in memory.check("t", {"a": 1}, **who)] == ["repeat"]
    assert told(memory, {"a": 1}, caller="ana", thread_id="2") == []
    memory.record("update_cart", {}, **who)
    assert told(memory, {"a": 1}, **who) == []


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


def test_a_value_of_the_schemas_is_repaired_only_in_its_case(memory):
    schema = {"type": "object", "properties": {"format": {"enum": ["csv", "pdf"]}}}
    for caller in CALLERS:
        memory.record("t", {"format": "CSV"}, error="invalid", schema=schema, caller=caller)
    assert memory.repair("t", {"format": "Pdf"}) == {"format": "pdf"} and memory.repair("t", {"format": "pfd"}) is None


@pytest.mark.parametrize("error", ["503 Service Unavailable", "HTTP 429", "403 Forbidden", "No results found"])
def test_outages_and_empty_results_teach_no_limit_or_type(memory, error):
    teach(memory, "t", {"id": 999, "n": "x"}, {"id": 1, "n": 2}, error)
    assert rules(memory) == []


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
    assert "%" not in notation(layout_of(text)) and "\n" not in signature_of(text, [text[:5]])
    view = view_of({"a": text, "b": [text]}, None)
    error = ParsedError(text, "arguments", view.values)
    assert all(claim.kind in KINDS for kind in KINDS.values() for claim, _ in kind.stated(view, error, Worked()))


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
    assert [call.failure_kind for call in memory.calls(failure_kind=category)] == [category]


@pytest.mark.parametrize(("error", "renamed"), [("user not found", False), ("Pass order_id instead.", True)])
def test_one_real_parameter_is_renamed_to_another_only_on_the_tools_word(memory, error, renamed):
    def delete(user_id: int | None = None, order_id: int | None = None) -> str:
        return f"Error: {error}" if user_id else "deleted"

    agent = Agent(memory, [StructuredTool.from_function(delete, description="Delete.")])
    for user in CALLERS:
        agent.turn(call("delete", user_id=500), call("delete", order_id=500), user=user)
    assert memory.repair("delete", {"user_id": 7}) == ({"order_id": 7} if renamed else None)
    assert any(one.published for one in memory.check("delete", {"user_id": 7})) == renamed
