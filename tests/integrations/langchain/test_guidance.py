import json
import threading
import time

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import StructuredTool, ToolException, tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from pydantic import BaseModel
from sqlalchemy import Engine, event

from langchain_toolmemory.guidelines import thread_pins
from langchain_toolmemory.integrations.langchain.nodes import create_summary_node
from langchain_toolmemory.integrations.langchain.prompt import aannotate_tools, annotate_tools
from langchain_toolmemory.testing import call
from tests.support import CALLERS, Agent, as_user, eventually, record_many, teach


@tool
def search(query: str) -> str:
    """Search the web."""
    return "found"


@tool
def upload(local_path: str) -> str:
    """Upload a file."""
    return "uploaded"


def _book(date: str) -> str:
    try:
        time.strptime(date, "%d.%m.%Y")
    except ValueError:
        raise ToolException("bad date") from None
    return f"booked {date}"


book = StructuredTool.from_function(_book, name="book", description="Book a day.", handle_tool_error=True)


def learn_dates(memory, callers=CALLERS):
    teach(memory, "book", {"date": "2027-05-23"}, {"date": "23.05.2027"}, "bad date", callers)


def test_a_guideline_is_appended_to_the_description_and_the_parameter(memory):
    learn_dates(memory)
    shown = Agent(memory, [book]).shown()["book"]
    assert shown["description"] == "Book a day.\n\nWrite `date` as DD.MM.YYYY."
    assert shown["parameters"]["properties"]["date"]["description"] == "Write `date` as DD.MM.YYYY."
    assert book.description == "Book a day." and "description" not in book.args["date"]


async def test_annotated_copies_are_reused_still_run_and_are_not_annotated_twice(memory):
    learn_dates(memory)
    native = {"type": "web_search"}
    [copy, passed] = await aannotate_tools([book, native], memory)
    assert passed is native and annotate_tools([book], memory)[0] is copy
    [again] = annotate_tools([copy], memory)
    assert (again.description, again.args) == (copy.description, copy.args)
    assert copy.invoke({"date": "01.02.2027"}) == "booked 01.02.2027"


@pytest.mark.parametrize("length", [950, 1020, 2000])
def test_a_long_description_stays_whole_and_still_gets_its_rules(memory, length):
    long = search.model_copy(update={"description": "d" * length})
    memory.guidelines.note("search", "Ask first.")
    [annotated] = annotate_tools([long], memory)
    assert annotated.description.startswith(long.description) and (len(annotated.description) <= 1024) == (
        length <= 1024
    )
    assert "Ask first." in (repr(annotated.tool_call_schema["properties"]) if length == 1020 else annotated.description)


def test_twenty_turns_of_one_thread_see_identical_tools_on_any_worker(open_memory):
    memory = open_memory()
    record_many(memory, "search", 20)
    agent, shown = Agent(memory, [search]), set()
    for turn in range(20):
        shown.add(json.dumps(agent.shown(thread="long")))
        record_many(memory, "search", 5, error="ValueError: invalid query")
        agent = Agent(open_memory(), [search]) if turn % 7 == 6 else agent
    assert len(shown) == 1
    assert json.dumps(Agent(memory, [search]).shown(thread="new")) not in shown


def test_a_thread_moves_on_after_an_idle_spell_or_a_rollback(memory, monkeypatch):
    agent = Agent(memory, [search])
    record_many(memory, "search", 20)
    first = agent.shown(thread="t")
    memory.guidelines.note("search", "Prefer short queries.")
    assert agent.shown(thread="t") == first
    with monkeypatch.context() as patch:
        patch.setattr(thread_pins, "IDLE", -1000)
        assert "Prefer short" in agent.shown(thread="t")["search"]["description"]
    memory.guidelines.roll_back("search", 1)
    assert agent.shown(thread="t") == first


def test_the_steady_state_makes_no_query(memory):
    record_many(memory, "search", 20)
    agent, queries, here = Agent(memory, [search]), [], threading.get_ident()
    agent.turn(thread="t")

    def count(*_):
        queries.append(threading.get_ident() == here or threading.current_thread().name == "toolmemory-query")

    event.listen(Engine, "before_cursor_execute", count)
    agent.turn(call("search", query="x"), thread="t")
    event.remove(Engine, "before_cursor_execute", count)
    assert not any(queries)


def test_another_worker_sees_a_guideline_without_being_told(open_memory):
    reader = Agent(open_memory(), [search])
    assert reader.shown()["search"]["description"] == "Search the web."
    record_many(open_memory(), "search", 20, duration=2)
    eventually(lambda: "takes" in reader.shown()["search"]["description"])


def test_a_rename_seen_in_three_threads_is_told_to_the_next(memory):
    agent = Agent(memory, [upload])
    for thread in "abc":
        assert "not `path`" not in agent.shown(user=None, thread=f"before {thread}")["upload"]["description"]
        agent.turn(
            call("upload", path="/tmp/a"), call("upload", local_path="/tmp/a"), call("uplod"), user=None, thread=thread
        )
        memory.flush()
    assert "Use `local_path`, not `path`." in agent.shown(user=None, thread="d")["upload"]["description"]
    assert memory.stats("uplod").failures == 3 and memory.guideline("uplod") is None


def test_a_known_fix_is_appended_for_the_model_but_not_in_the_log(memory):
    learn_dates(memory)
    wrong = call("book", date="2027-06-30")
    first, second, third = Agent(memory, [book]).turn(wrong, wrong, call("book", date="30.06.2027"), user="di")
    assert first.content == "bad date\n\nHint: Write `date` as DD.MM.YYYY."
    assert second.content.endswith("This exact call has already failed in this conversation.")
    assert third.content == "booked 30.06.2027"
    assert [record.error for record in memory.calls(caller="di")] == ["bad date", "bad date", None]


async def test_repair_happens_before_the_tool_runs_and_both_forms_are_logged(memory):
    learn_dates(memory)
    [reply] = await Agent(memory, [book], repair=True).aturn(call("book", date="2027-06-30"), user="di")
    assert reply.content.startswith("booked 30.06.2027\n\nNote: the arguments were corrected")
    [record] = await memory.acalls(caller="di")
    assert (record.args, record.original_args) == ({"date": "30.06.2027"}, {"date": "2027-06-30"})


@pytest.mark.parametrize("place", ["before", "after"])
def test_a_person_approves_the_repaired_call(memory, place):
    learn_dates(memory)
    agent = Agent(
        memory, [book], repair=True, checkpointer=InMemorySaver(), **{place: [HumanInTheLoopMiddleware({"book": True})]}
    )
    agent.turn(call("book", date="2027-06-30"), thread="t")
    [waiting] = agent.graph.get_state(as_user("ana", "t")).interrupts
    assert waiting.value["action_requests"][0]["args"] == {"date": "30.06.2027"}
    state = agent.graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), as_user("ana", "t"))
    assert state["messages"][2].content.startswith("booked 30.06.2027")


def test_one_callers_lesson_repairs_only_their_own_calls(memory):
    learn_dates(memory, ["ana", "ana"])
    agent, wrong = Agent(memory, [book], repair=True), call("book", date="2027-06-30")
    assert agent.turn(wrong, user="ana")[0].status == "success"
    assert agent.turn(wrong, user="ben")[0].status == "error"


def test_a_new_schema_is_not_shown_the_old_rules(memory):
    agent = Agent(memory, [book])
    for caller in CALLERS:
        agent.turn(call("book", date="2027-05-23"), call("book", date="23.05.2027"), user=caller)
    assert "DD.MM.YYYY" in memory.guideline("book").text

    @tool("book")
    def reshaped(date: str, seats: int = 1) -> str:
        """Book a day."""
        return "ok"

    agent = Agent(memory, [reshaped])
    assert "DD.MM.YYYY" not in json.dumps(agent.shown())
    agent.turn(call("book", date="later"))
    assert "DD.MM.YYYY" not in memory.guideline("book").text and not memory.check("book", {"date": "2027-05-23"})


def test_a_held_out_thread_gets_nothing_and_impact_shows_the_difference(open_memory):
    memory = open_memory(holdout=0.3)
    learn_dates(memory)
    agent = Agent(memory, [book], repair=True)
    replies = [agent.turn(call("book", date="2027-06-30"), thread=f"t{number}")[0].content for number in range(60)]
    assert 8 < replies.count("bad date") < 28
    held_out = f"t{replies.index('bad date')}"
    assert Agent(open_memory(holdout=0.3), [book]).shown(thread=held_out)["book"]["description"] == "Book a day."
    impact = memory.impact()
    assert impact.held_out_threads == replies.count("bad date")
    assert (impact.first_try_success.guided, impact.first_try_success.held_out) == (1, 0)
    assert impact.first_try_success.low > 0.8


async def test_the_summary_node_does_what_is_due_and_adds_no_state(memory):
    def graph(**due):
        return (
            StateGraph(MessagesState)
            .add_node("summary", create_summary_node(memory, **due))
            .add_edge(START, "summary")
            .compile()
        )

    record_many(memory, "search", 4)
    assert await graph().ainvoke({"messages": []}) == {"messages": []}
    assert await memory.aguideline("search") is None
    await graph(calls=3).ainvoke({"messages": []})
    assert (await memory.aguideline("search")).version == 1


def test_a_worker_that_has_been_idle_shows_a_thread_what_it_saw_elsewhere(open_memory):
    idle, busy = open_memory(), open_memory()
    record_many(busy, "search", 20)
    first = Agent(busy, [search]).shown(thread="t")
    assert busy.flush() and Agent(idle, [search]).shown(thread="t") == first


def test_a_tool_that_is_changed_between_calls_is_shown_as_it_now_is(memory):
    learn_dates(memory)
    own = book.model_copy()
    assert annotate_tools([own], memory)[0] is annotate_tools([own], memory)[0]
    own.description = "Reserve a day."
    assert annotate_tools([own], memory)[0].description.startswith("Reserve a day.\n\nWrite `date`")


def test_a_rule_keeps_the_authors_description_and_stays_off_a_sibling(memory):
    class Leg(BaseModel):
        """One way only."""

        day: str

    @tool
    def trip(out: Leg, back: Leg) -> str:
        """Book a trip."""

    back = {"day": "2027-05-29"}
    teach(memory, "trip", {"out": "x", "back": back}, {"out": {"day": "23.05.2027"}, "back": back})
    teach(memory, "trip", {"out": {"day": "2027-05-23"}, "back": back}, {"out": {"day": "23.05.2027"}, "back": back})
    shown = Agent(memory, [trip]).shown()["trip"]["parameters"]["properties"]
    assert shown["out"]["description"] == "One way only. `out` must be an object."
    assert "DD.MM.YYYY" in shown["out"]["properties"]["day"]["description"]
    assert shown["back"] == convert_to_openai_tool(trip)["function"]["parameters"]["properties"]["back"]


async def test_a_sync_agent_under_a_running_loop_gets_guidance_and_facts(open_memory):
    learn_dates(teacher := open_memory())
    teacher.facts.remember("Lives in Lisbon.", caller="ana")
    agent = Agent(open_memory(), [book], facts=True)
    assert "Lives in Lisbon." in agent.request_seen(text="Weather in Lisbon?", thread="t")
    assert "DD.MM.YYYY" in agent.model.seen[-1].tools[0]["description"]


@pytest.mark.parametrize("hold", ["pin", "roll_back"])
def test_a_pin_or_a_rollback_binds_hints_and_repairs(memory, hold):
    memory.guidelines.note("book", "Reviewed.")
    if hold == "pin":
        memory.guidelines.pin("book")
    learn_dates(memory)
    if hold == "roll_back":
        memory.guidelines.roll_back("book", 1)
    wrong = call("book", date="2027-06-30")
    assert Agent(memory, [book], repair=True).turn(wrong)[0].content == "bad date"
    assert memory.repair("book", wrong["args"]) is None
    memory.guidelines.pin("book", False)
    assert Agent(memory, [book], repair=True).turn(wrong)[0].status == "success"


def test_another_callers_erasure_leaves_a_threads_tools_as_they_were(memory):
    agent = Agent(memory, [book])
    before = agent.shown(user="di", thread="t")
    learn_dates(memory, [*CALLERS, "ed"])
    memory.erase("ed")
    assert agent.shown(user="di", thread="t") == before != agent.shown(user="di", thread="new")
