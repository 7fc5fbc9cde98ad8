import copy
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.tools import InjectedState, InjectedStore, ToolRuntime
from langchain_core.callbacks import CallbackManagerForToolRun
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolCallId, Tool, tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langchain_tests.integration_tests import ToolsIntegrationTests
from langchain_tests.unit_tests import ToolsUnitTests
from langgraph.store.memory import InMemoryStore
from pydantic import BaseModel

from langchain_toolmemory.integrations.langchain.with_memory import with_memory
from langchain_toolmemory.testing import ScriptedModel, call
from tests.support import as_user


class Scale(BaseTool):
    name: str = "scale"
    description: str = "Scale a number."
    factor: int = 2

    def _run(self, number: int, run_manager: CallbackManagerForToolRun | None = None) -> int:
        assert run_manager
        return self.factor * number


@tool(response_format="content_and_artifact", return_direct=True, extras={"cache_control": {"type": "ephemeral"}})
def square(number: int) -> tuple[str, dict]:
    """Square a number."""
    return str(number**2), {"root": number}


class Wrapped:
    @pytest.fixture(params=[(Scale(), False), (Scale(), True), (square, False), (square, True)])
    def tool(self, request):
        return with_memory(request.param[0], deterministic=request.param[1], scope="global")

    @property
    def tool_constructor(self):
        return with_memory(Scale(), deterministic=True, scope="global")

    @property
    def tool_invoke_params_example(self):
        return {"number": 3}


class TestStandardUnitSuite(Wrapped, ToolsUnitTests):
    def test_no_overrides_DO_NOT_OVERRIDE(self):
        assert all(hasattr(self, name) for name in dir(ToolsUnitTests))

    def test_init_from_env(self):
        assert self.init_from_env_params == ({}, {}, {})  # the suite would skip, having nothing to set


class TestStandardIntegrationSuite(Wrapped, ToolsIntegrationTests):
    pass


@pytest.mark.parametrize("original", [Scale(), square, Tool("shout", str.upper, "Shout.")])
def test_a_wrapped_tool_looks_the_same_and_the_original_is_untouched(memory, original):
    wrapped = with_memory(original, memory=memory, deterministic=True)
    assert isinstance(wrapped, type(original)) and original.callbacks is None
    assert convert_to_openai_tool(wrapped) == convert_to_openai_tool(original)
    assert (wrapped.return_direct, wrapped.extras) == (original.return_direct, original.extras)
    assert copy.deepcopy(wrapped).name == original.name


def test_every_kind_of_injection_still_arrives(memory):
    @with_memory(memory=memory, deterministic=True, key=lambda state, config: (len(state["messages"]), config["tags"]))
    def everything(
        state: Annotated[dict, InjectedState],
        store: Annotated[object, InjectedStore()],
        call_id: Annotated[str, InjectedToolCallId],
        runtime: ToolRuntime,
        config: RunnableConfig,
    ) -> str:
        """Report what was injected."""
        user = config["configurable"]["user_id"]
        return f"{len(state['messages'])} {type(store).__name__} {call_id == runtime.tool_call_id} {user}"

    agent = create_agent(ScriptedModel(script=[call("everything")]), [everything], store=InMemoryStore())
    assert agent.invoke({"messages": ["Hi"]}, as_user("ana"))["messages"][2].content == "2 InMemoryStore True ana"


async def test_a_tool_whose_async_method_calls_its_sync_one_does_not_wait_for_itself(memory):
    class Both(Scale):
        async def _arun(self, number: int, run_manager=None) -> int:
            return self._run(number, run_manager)

    wrapped = with_memory(Both(), memory=memory, deterministic=True)
    assert [await wrapped.ainvoke({"number": 2}, as_user("ana")) for _ in range(2)] == [4, 4]
    assert (await memory.astats("scale")).cache_hits == 1


def test_a_copy_with_other_fields_has_its_own_entries(memory):
    wrapped = with_memory(Scale(), memory=memory, deterministic=True)
    tools = [
        wrapped,
        wrapped.model_copy(update={"factor": 3}),
        with_memory(Scale(factor=4), memory=memory, deterministic=True),
    ]
    assert [one.invoke({"number": 1}, as_user("ana")) for one in tools] == [2, 3, 4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"persist": True}, "deterministic=True"),
        ({"deterministic": True, "scope": "user"}, "scope must be"),
        ({"deterministic": True, "ttl": float("inf")}, "finite"),
        ({"deterministic": ["sqare"]}, "named sqare"),
        ({"deterministic": True, "key": lambda args: args}, "has no 'args'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        with_memory(square, **options)


def test_a_tool_whose_own_fields_change_is_another_tool(memory):
    class Client(BaseModel, arbitrary_types_allowed=True):
        session: object
        currency: str

    class Price(Scale):
        client: Client

        def _run(self, number: int) -> str:
            return f"{number * self.factor} {self.client.currency}"

    price, seen = (
        with_memory(Price(client=Client(session=object(), currency="EUR")), memory=memory, deterministic=True),
        [],
    )
    for owner, field, value in ((price, "factor", 2), (price, "factor", 3), (price.client, "currency", "USD")):
        setattr(owner, field, value)
        seen += [price.invoke({"number": 1}, as_user("ana")) for _ in range(2)]
    assert seen[::2] == seen[1::2] == ["2 EUR", "3 EUR", "3 USD"] and memory.stats("scale").cache_hits == 3
