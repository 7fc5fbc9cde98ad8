"""Most tools return their failures. Some good results look like them."""

import json

import pytest
from langchain_core.tools import tool

from langchain_toolmemory.testing import call
from tests.support import Agent, teach


@pytest.mark.parametrize(
    ("result", "kind"),
    [
        ("Database error: no such column: total", "arguments"),
        (repr(ConnectionError("refused")), "outage"),
        ("{'error': ValueError('Error 429: Too many requests')}", "rate_limit"),
        ("make: nothing\n[Command failed with exit code 2]", "other"),
        ({"error": {"code": 403, "message": "No."}}, "auth"),
        ('Traceback (most recent call last):\n  File "a.py", line 1\nKeyError: 3', "other"),
        ({"ok": False, "problems": ["line too long"]}, None),
        ({"success": False, "state": "running", "progress": 40}, None),
        ({"error": "", "rows": [1]}, None),
        ("ERROR: disk 91% full\nINFO: cleaning", None),
        ("Mean error: 0.03", None),
    ],
)
def test_a_returned_failure_is_recognised_and_a_lookalike_is_not(memory, result, kind):
    memory.record("t", {}, output=result)
    [logged] = memory.calls()
    assert (logged.failed, logged.failure_kind) == (kind is not None, kind)


def test_a_hint_leaves_json_valid_and_a_doubtful_result_untouched(memory):
    @tool
    def lookup(text: str) -> str:
        """Look."""
        return text

    failure, doubtful = json.dumps({"error": "no such order"}), "Could not find a better price"
    results = Agent(memory, [lookup]).turn(*[call("lookup", text=failure)] * 2, *[call("lookup", text=doubtful)] * 2)
    assert results[0].content == failure and [one.content for one in results[2:]] == [doubtful] * 2
    hinted = json.loads(results[1].content)
    assert hinted["error"] == "no such order" and "already failed" in hinted["toolmemory"]


def test_a_rule_is_hinted_once_in_a_thread(memory):
    @tool
    def book(day: str) -> str:
        """Book."""
        return "Error: bad date"

    teach(memory, "book", {"day": "2027-05-23"}, {"day": "23.05.2027"})
    results = Agent(memory, [book]).turn(call("book", day="2027-01-20"), call("book", day="2027-01-21"))
    assert ["DD.MM.YYYY" in result.content for result in results] == [True, False]
