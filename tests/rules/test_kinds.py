"""Every kind of rule is learned, told, dies when contradicted, is erased, and leaks nothing."""

from typing import NamedTuple

import pytest

from langchain_toolmemory.rules.kinds import KINDS
from tests.support import CALLERS, connected, everything_stored


class Lesson(NamedTuple):
    wrong: dict
    right: dict
    error: str
    sentence: str
    before: tuple = ()
    """Calls before the wrong one, as (tool, arguments, result)."""
    between: tuple = ()
    content: bool = False


LESSONS = {
    "rename": Lesson({"path": "/a"}, {"local_path": "/a"}, "invalid input", "Use `local_path`, not `path`."),
    "misplaced": Lesson(
        {"n": 7, "page": {"a": 1}}, {"page": {"a": 1, "n": 7}}, "invalid input", "`n` goes inside `page`."
    ),
    "required": Lesson({"a": 1}, {"a": 1, "region": "eu"}, "region is required", "Always pass `region`."),
    "forbidden": Lesson({"a": 1, "mode": 2}, {"a": 1}, "unexpected keyword argument 'mode'", "Do not pass `mode`."),
    "exclusive": Lesson(
        {"head": 1, "tail": 2}, {"head": 1}, "head and tail are mutually exclusive", "Pass `head` or `tail`, not both."
    ),
    "needs": Lesson(
        {"start": 1},
        {"start": 1, "stop": 2},
        "start requires stop",
        "With `start`, also pass `stop`.",
        before=(("t", {}, "ok"),),
    ),
    "distinct": Lesson(
        {"one": "x", "two": "x"},
        {"one": "x", "two": "y"},
        "they must be different",
        "`one` and `two` must not be equal.",
    ),
    "placeholder": Lesson(
        {"a": 1, "label": ""}, {"a": 1}, "invalid input", "Leave `label` out rather than pass an empty value."
    ),
    "type": Lesson({"ids": "7"}, {"ids": ["7"]}, "invalid input", "`ids` must be a list."),
    "choices": Lesson(
        {"board": "x"},
        {"board": "Red"},
        "board must be one of 'Red', 'Blue'",
        '`board` must be exactly one of "Red", "Blue".',
        content=True,
    ),
    "date_layout": Lesson({"day": "2027-05-23"}, {"day": "23.05.2027"}, "invalid input", "Write `day` as DD.MM.YYYY."),
    "text_form": Lesson({"zone": "Tokyo"}, {"zone": "Asia/Tokyo"}, "invalid zone", "Write `zone` as Name/Name."),
    "limit": Lesson({"count": 500}, {"count": 10}, "count must be at most 50", "Keep `count` at most 50."),
    "source": Lesson(
        {"user_id": "u_guess"},
        {"user_id": "u_found"},
        "user not found",
        "Do not guess `user_id`: take it from the user or from the result of `find_user`.",
        between=(("find_user", {}, "u_found"),),
    ),
    "same_entity_first": Lesson(
        {"path": "/a"},
        {"path": "/a"},
        "invalid: the file has not been read",
        "It works only after `read_file` on the same `path`.",
        between=(("read_file", {"path": "/a"}, "text"),),
    ),
    "first": Lesson(
        {},
        {},
        "401 Unauthorized",
        "It works only after `login` in the same conversation.",
        between=(("login", {}, "ok"),),
        content=True,
    ),
    "status": Lesson(
        {"order_id": "o_111"},
        {"order_id": "o_222"},
        "a non-pending order cannot be cancelled",
        'It works only while the status of `order_id` is "pending".',
        before=(
            ("get_order", {"order_id": "o_111"}, '{"address": {"state": "Ohio"}, "status": "sent"}'),
            ("get_order", {"order_id": "o_222"}, '{"address": {"state": "Ohio"}, "status": "pending"}'),
        ),
        content=True,
    ),
    "failing_word": Lesson(
        {"metric": "clicks"}, {"metric": "views"}, "invalid metric", '`metric` fails with "clicks".', content=True
    ),
}


def prepare(memory, calls, caller):
    for tool, args, result in calls:
        memory.record(tool, args, output=result, caller=caller, thread_id="1", request="Help with zq.")


def teach(memory, lesson):
    for caller in CALLERS:
        prepare(memory, lesson.before, caller)
        memory.record("t", lesson.wrong, error=lesson.error, caller=caller, thread_id="1", request="Help with zq.")
        prepare(memory, [*lesson.between, ("t", lesson.right, "ok")], caller)


def test_every_kind_has_a_lesson():
    assert set(LESSONS) == set(KINDS)


@pytest.mark.parametrize("kind", LESSONS)
def test_a_rule_is_learned_told_and_dies_when_contradicted(open_memory, kind):
    memory, lesson = open_memory(sharing="everything"), LESSONS[kind]
    teach(memory, lesson)
    [line] = [line for line in memory.guideline("t").lines if line.kind == "rule"]
    assert line.text == lesson.sentence and set(line.calls) == {call.id for call in memory.calls(status="error")}
    prepare(memory, [*lesson.before, ("get_time", {}, "noon")], "di")
    [finding] = [one for one in memory.check("t", lesson.wrong, caller="di", thread_id="1") if one.published]
    assert (finding.kind, finding.message, finding.failures) == (kind, lesson.sentence, 3)
    prepare(memory, [("t", lesson.wrong, "ok")], "di")
    assert lesson.sentence not in memory.guideline("t").text
    assert memory.repair("t", lesson.wrong) is None


@pytest.mark.parametrize("kind", LESSONS)
def test_a_stranger_hears_only_patterns_and_erasure_takes_the_rule_away(memory, url, kind):
    lesson = LESSONS[kind]
    teach(memory, lesson)
    assert (lesson.sentence in memory.guideline("t", caller="di").text) != lesson.content
    proposed = [proposal.text for proposal in memory.guidelines.proposals() if proposal.kind == "rule"]
    assert proposed == [lesson.sentence] * lesson.content
    for caller in CALLERS:
        memory.erase(caller)
    stored = everything_stored(url)
    assert lesson.sentence[:12] not in stored and "with zq" not in stored


def test_a_kind_from_a_newer_release_is_kept_and_skipped(memory, url):
    teach(memory, LESSONS["limit"])
    memory.flush()
    with connected(url) as connection:
        for table, column in (("tools", "rules"), ("evidence", "body"), ("guidelines", "body")):
            connection.exec_driver_sql(
                f"UPDATE toolmemory_{table} SET {column} = replace({column}, '\"limit\"', '\"newer\"')"
            )
    memory.record("t", {"count": 5}, output="ok")
    assert "at most" not in memory.guideline("t").text and memory.repair("t", {"count": 500}) is None
    with connected(url) as connection:
        assert "newer" in connection.exec_driver_sql("SELECT rules FROM toolmemory_tools").scalar()
