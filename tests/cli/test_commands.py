import io
import json
import subprocess
from pathlib import Path

import pytest

from langchain_toolmemory.cli import main
from langchain_toolmemory.memory import ToolMemory
from tests.support import python, record_many, teach

HOSTILE = "[bold]<script>alert(1)</script>\x1b[2J\u202e"


@pytest.fixture
def run(url, capsys, monkeypatch):
    def command(*arguments, status=0, typed="", at=url):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        with pytest.raises(SystemExit) as exit_:
            main(["--url", at, *arguments])
        out, err = capsys.readouterr()
        assert exit_.value.code == status, err
        return json.loads(out) if "--json" in arguments else out + err

    return command


@pytest.fixture
def filled(memory):
    teach(memory, "book", {"day": "2027-05-23"}, {"day": "23.05.2027"})
    record_many(memory, "get_user", 12, {"id": 1}, output="Ana", caller="ana", duration=0.25)
    memory.facts.remember("Likes tea", caller="ana")
    return memory


def test_reading_commands_print_tables_and_json(run, filled):
    for arguments, expected in {
        ("stats",): "250 ms",
        ("stats", "book", "--last", "2"): "book",
        ("log", "--status", "error", "--caller", "ben", "--since", "2020-01-13"): "invalid input",
        ("show", "book"): "3 failed without it",
        ("advise",): "with_memory(get_user",
        ("summarize", "book"): "DD.MM.YYYY",
        ("guideline", "history", "book"): "learned",
        ("facts", "ana", "tea"): "Likes tea",
        ("impact",): "holdout",
        ("workspaces",): "default",
    }.items():
        assert expected in run(*arguments) and run(*arguments, "--json")
    assert [one["calls"] for one in run("stats", "--json")] == [6, 12]
    assert len(run("log", "--json", "--limit", "3")) == 3


def test_guidelines_can_be_noted_pinned_and_rolled_back(run, filled):
    for arguments in (("note", "book", "Ask first."), ("pin", "book"), ("pin", "book", "--undo")):
        run("guideline", *arguments)
    assert run("show", "book", "--json")["text"].startswith("Ask first.")
    run("guideline", "rollback", "book", "1")
    assert filled.guideline("book").pinned and "Ask" not in filled.guideline("book").text


def test_alerts_suit_cron(run, filled):
    assert run("alerts") == ""
    record_many(filled, "get_user", 12, error="503")
    assert "Success fell" in run("alerts", status=1)


@pytest.mark.parametrize(
    "arguments",
    [("erase", "ana"), ("reset", "get_user"), ("prune", "--keep", "1"), ("workspaces", "--delete", "default")],
)
def test_destructive_commands_ask_first(run, filled, arguments):
    run(*arguments, status=1), run(*arguments, typed="n\n", status=1)
    assert len(filled.calls()) == 18
    run(*arguments, "--yes")
    assert len(filled.calls()) < 18


def test_export_then_import_then_report(run, filled):
    run("export", "dump.jsonl")
    assert run("import", "dump.jsonl", "--json", at="new.db") == {
        "calls": 18,
        "facts": 1,
        "already_present": 0,
        "skipped": {},
    }
    run("report", "report.html", at="new.db")
    page = Path("report.html").read_text()
    assert "DD.MM.YYYY" in page and "23.05.2027" not in page


def test_bad_input_gets_a_plain_message_and_reading_creates_nothing(run, filled):
    Path("bad.jsonl").write_text("{oops")
    for arguments, message in {
        ("show", "nope"): "No tool named nope",
        ("log", "--since", "whenever"): "not a date",
        ("log", "--status", "fine"): "status must be",
        ("import", "bad.jsonl"): "Line 1",
        ("report", "no/where.html"): "Cannot write",
        ("erase", " ", "--yes"): "empty",
    }.items():
        assert message in run(*arguments, status=2)
    assert "no database" in run("stats", at="missing/m.db", status=2) and not Path("missing").exists()


def test_text_from_the_log_stays_text(run, memory):
    record_many(memory, HOSTILE[:31], 10, {"q": HOSTILE}, error=HOSTILE, thread_id="t", caller="ana")
    shown = run("log") + run("stats") + run("summarize")
    assert "[bold]<script>" in shown and "\x1b" not in shown and "\u202e" not in shown
    run("report", "report.html", "--thread", "t")
    assert "<script" not in (page := Path("report.html").read_text()) and "&lt;script&gt;" in page


def test_follow_prints_calls_as_they_arrive(memory, url):
    record_many(memory, "old", 2)
    code = "from langchain_toolmemory.cli import main; main()"
    with python(code, "--url", url, "log", "--follow", "--json", "--limit", "1", stdout=subprocess.PIPE) as follower:
        first = follower.stdout.readline()
        record_many(memory, "new", 1)
        second = follower.stdout.readline()
        follower.kill()
    assert [json.loads(line)["tool"] for line in (first, second)] == ["old", "new"]


def test_no_command_writes_over_the_database(run, tmp_path):
    with ToolMemory(path := str(tmp_path / "own.db")) as memory:
        record_many(memory, "t", 3)
        for command in (["export"], ["report"], ["prune", "--keep", "0", "--yes", "--archive"]):
            assert "the database itself" in run(*command, path, status=2, at=path)
        assert len(memory.calls()) == 3


def test_a_misspelt_workspace_is_refused(run, filled):
    assert "no workspace named defualt" in run("--workspace", "defualt", "erase", "ana", "--yes", status=2)


def test_an_import_takes_the_users_secret_patterns(run, memory):
    Path("calls.jsonl").write_text(json.dumps({"tool_name": "t", "input": {"who": "EMP-1234"}}))
    run("import", "calls.jsonl", "--secret-pattern", r"EMP-\d+")
    assert memory.calls()[0].args == {"who": "[masked]"}


def test_an_erasure_that_matches_nobody_says_so(run, filled):
    assert "Nothing is stored for a caller named 'anna'" in run("erase", "anna", "--yes", status=2)
