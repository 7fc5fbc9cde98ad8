"""One test for each private part of LangChain that we rely on. A failure here means that a release has moved it."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tools import ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config
from langgraph.graph import START, MessagesState, StateGraph

from langchain_toolmemory.integrations.langchain import _compat
from langchain_toolmemory.testing import ScriptedModel
from tests.support import as_user


@tool
def refuse() -> str:
    """Refuse."""
    raise ToolException("no")


class Peek(BaseCallbackHandler):
    run_inline = True

    def on_tool_start(self, *args, **kwargs):
        self.frame = _compat.running_tool()
        self.locals = dict(self.frame.f_locals)

    def on_tool_end(self, *args, **kwargs):
        self.handled = _compat.handled_an_error(self.frame)


@pytest.mark.parametrize("mode", ["sync", "async"])
async def test_the_running_tools_frame_holds_the_tool_its_config_and_a_handled_error(mode):
    peek, handling = Peek(), refuse.model_copy(update={"handle_tool_error": True})
    config = {"callbacks": [peek], "configurable": {"user_id": "ana"}}
    assert (handling.invoke({}, config) if mode == "sync" else await handling.ainvoke({}, config)) == "no"
    assert peek.locals["self"] is handling and peek.locals["config"]["configurable"]["user_id"] == "ana"
    assert peek in peek.locals["callback_manager"].handlers and peek.handled


def test_create_agent_asks_a_middleware_for_its_name_while_it_holds_the_tools():
    found = []

    class Asked(AgentMiddleware):
        @property
        def name(self):
            found.append(_compat.agent_being_built())
            return "asked"

        def before_model(self, state, runtime): ...

    create_agent(ScriptedModel(), [refuse], middleware=[asked := Asked()])
    assert ([asked], [refuse]) in found


def test_a_nodes_config_holds_the_runs_context_and_something_that_tells_runs_apart():
    seen = []

    def node(state):
        config = get_config()
        seen.append((_compat.runtime_context(config), _compat.graph_run_id(config["configurable"][_compat.RUNTIME])))

    graph = StateGraph(MessagesState).add_sequence([("a", node), ("b", node)]).add_edge(START, "a").compile()
    for _ in range(2):
        graph.invoke({"messages": []}, context={"user_id": "ana"})
    assert [context for context, _ in seen] == [{"user_id": "ana"}] * 4
    assert None is not seen[0][1] == seen[1][1] != seen[2][1] == seen[3][1]


def test_a_copy_of_a_tool_can_take_a_subclass_and_private_fields():
    def extend(base):
        return type("Extended", (base,), {"__module__": __name__})

    copy = _compat.recast(refuse.model_copy(), extend, _extra=1).model_copy()
    assert type(copy).__bases__ == (type(refuse),) and _compat.private_fields(copy)["_extra"] == 1
    assert "_extra" not in _compat.private_fields(refuse)


def test_a_functions_closure_and_the_names_that_it_uses_can_be_read():
    server_name = "time"

    def function():
        return get_config(), server_name

    assert _compat.captured(function, "server_name") == "time" and "get_config" in _compat.names_used(function)


def test_a_graph_says_whether_its_state_holds_its_whole_thread():
    seen = []

    def graph(node, checkpointer=None):
        return StateGraph(MessagesState).add_node("node", node).add_edge(START, "node").compile(checkpointer)

    def look(state, config):
        seen.append(_compat.has_checkpointer_of_its_own(config))

    for built in (graph(look), graph(look, InMemorySaver()), graph(graph(look), InMemorySaver())):
        built.invoke({"messages": []}, as_user("ana", "t1"))
    assert seen == [False, True, False]
