"""A person's say over what models are told."""

import json
import logging

import pytest
from langchain_core.tools import tool
from typer.testing import CliRunner

from langchain_toolmemory.cli import app
from langchain_toolmemory.errors import InputError
from langchain_toolmemory.testing import call
from tests.support import CALLERS, Agent, everything_stored, record_many, teach

ISO, GERMAN, RULE = {"day": "2027-05-23"}, {"day": "23.05.2027"}, "Write `day` as DD.MM.YYYY."


@tool
def book(day: str) -> str:
    """Book."""
    return "ok" if "." in day else "Error: bad date"


def heard(memory, **turn):
    """Whether the description and the hint tell of the layout, and whether the call is repaired."""
    agent = Agent(memory, [book])
    [result] = agent.turn(call("book", **ISO), user="di", **turn)
    return (
        "`day`" in agent.model.seen[0].tools[0]["description"],
        "`day`" in result.content,
        bool(memory.repair("book", ISO, caller="di")),
    )


def test_under_review_only_what_is_approved_is_used_and_a_rejection_withdraws_it(open_memory, caplog):
    caplog.set_level(logging.INFO)
    memory = open_memory(review=True)
    teach(memory, "book", ISO, GERMAN)
    [proposal] = memory.guidelines.proposals("book")
    assert (proposal.text, proposal.reach, proposal.callers, proposal.failures) == (RULE, "everyone", 3, 3)
    assert heard(memory) == (False,) * 3 and memory.guideline("book", caller="ana").text == ""
    memory.guidelines.approve(proposal.id, text="`day` is German: DD.MM.YYYY.")
    assert heard(memory, thread="1") == (True,) * 3 and memory.guideline("book").text == "`day` is German: DD.MM.YYYY."
    assert (caplog.text.count("are waiting"), caplog.text.count("are now told")) == (1, 1)
    memory.guidelines.reject(proposal.id)
    teach(memory, "book", ISO, GERMAN)
    assert heard(memory, thread="1") == (False,) * 3 and proposal.id not in [
        one.id for one in memory.guidelines.proposals()
    ]
    with pytest.raises(InputError, match="no proposal"):
        memory.guidelines.approve("nothing")


def test_an_approved_line_comes_back_when_a_call_that_breaks_it_works(open_memory):
    memory = open_memory(review=True)
    teach(memory, "book", ISO, GERMAN)
    memory.guidelines.approve(memory.guidelines.proposals()[0].id)
    memory.record("book", ISO, output="ok")
    [proposal] = memory.guidelines.proposals()
    assert "has worked" in proposal.evidence and heard(memory) == (False,) * 3


def test_approving_one_tenants_lesson_tells_only_that_tenant(memory):
    memory.record("book", ISO, output="ok", tenant="bolt", caller="cy")
    teach(memory, "book", ISO, GERMAN, callers=["ana", "ben"], tenant="acme")
    [proposal] = memory.guidelines.proposals()
    assert (proposal.reach, proposal.tenants) == ("tenants", ["acme"])
    memory.guidelines.approve(proposal.id)
    memory.record("book", ISO, output="ok", tenant="bolt", caller="cy")
    assert [memory.guideline("book", tenant=name).text for name in ("acme", "bolt")] == [RULE, ""]


@pytest.mark.parametrize("pruned", [False, True])
def test_erasure_reaches_proposals_and_approved_lines(memory, url, pruned):
    teach(memory, "t", {"metric": "zqclicks"}, {"metric": "views"}, callers=["ana"] * 3)
    teach(memory, "t", {"metric": "zqtaps"}, {"metric": "views"}, callers=["ana"] * 3)
    teach(memory, "t", ISO, GERMAN, callers=["ben", "cy", "di"])
    memory.guidelines.approve(memory.guidelines.proposals()[0].id)
    assert "zq" in memory.guideline("t").text
    if pruned:
        memory.prune(keep=0)
    memory.erase("ana")
    assert memory.guideline("t").text == RULE and memory.guidelines.proposals() == []
    assert "zqclicks" not in (stored := everything_stored(url)) and "zqtaps" not in stored


def test_a_file_ships_approved_lines_notes_and_pins(open_memory, new_url, tmp_path):
    staging, production, file = open_memory(review=True), open_memory(new_url(), review=True), tmp_path / "g.yaml"
    teach(staging, "book", ISO, GERMAN)
    staging.guidelines.approve(staging.guidelines.proposals()[0].id)
    staging.guidelines.note("pay", "no")
    staging.guidelines.pin("pay")
    staging.guidelines.export(file)
    text = file.read_text()
    assert "2027" not in text and "ana" not in text
    file.write_bytes(
        text.replace("Write `day`", "Give `day`").replace("'no'", "no").replace("\n", "\r\n").encode("utf-8-sig")
    )
    production.guidelines.load(file)
    assert heard(production) == (True,) * 3 and production.guideline("book").text.startswith("Give")
    assert (production.guideline("pay").text, production.guideline("pay").pinned) == ("no", True)
    production.guidelines.export(file)
    assert file.read_text() == text.replace("Write `day`", "Give `day`")
    file.write_text("toolmemory_guidelines: 1\ntools:\n- tool: book\n- tool: pay\n")
    production.guidelines.load(file)
    assert production.guideline("book").text == production.guideline("pay").text == ""


@pytest.mark.parametrize(
    ("ending", "problem"),
    [
        ("- tool: b\n  nots: Hello.", "line 6: .*nots"),
        ("- tool: b\n  note: [", "line 6"),
        ("- tool: b\n  note: One.\n  note: Two.", "line 7: this key is repeated"),
        ("- tool: b\n  approved:\n  - text: Hi.\n    rule: {kind: limit, accepts: [x]}", "line 8: A limit rule"),
        ("- tool: a", "line 5: a is listed twice"),
    ],
)
def test_a_broken_file_names_its_line_and_loads_nothing(memory, tmp_path, ending, problem):
    (tmp_path / "g.yaml").write_text(f"toolmemory_guidelines: 1\ntools:\n- tool: a\n  note: Fine.\n{ending}")
    with pytest.raises(InputError, match=problem):
        memory.guidelines.load(tmp_path / "g.yaml")
    assert memory.guideline("a") is None


def test_a_dump_brings_its_notes_and_pins_to_a_store_that_has_its_own_guideline(memory, open_memory, new_url, tmp_path):
    teach(memory, "book", ISO, GERMAN)
    memory.guidelines.note("book", "Confirm first.")
    memory.guidelines.pin("book")
    memory.export(tmp_path / "dump.jsonl")
    other = open_memory(new_url())
    record_many(other, "book", 12, GERMAN)
    other.import_from(tmp_path / "dump.jsonl")
    assert (other.guideline("book").text, other.guideline("book").pinned) == (f"Confirm first. {RULE}", True)


def test_the_review_command_knows_the_agents_settings(open_memory, url):
    memory = open_memory(review=True)
    teach(memory, "book", ISO, GERMAN)
    teach(memory, "tag", {"ids": "7"}, {"ids": ["7"]}, callers=CALLERS * 2)

    def review(*arguments, typed=""):
        return CliRunner().invoke(app, ["--url", url, "review", *arguments], input=typed, catch_exceptions=False).output

    assert [one["tool"] for one in json.loads(review("--json"))] == ["tag", "book"]
    assert (
        "Would reach everyone" in review(typed="?\ne\nUse a list.\nq\n")
        and memory.guideline("tag").text == "Use a list."
    )
    review("--reject", memory.guidelines.proposals()[0].id)
    assert "No proposal" in review()
