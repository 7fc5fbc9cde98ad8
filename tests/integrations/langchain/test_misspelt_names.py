"""No option accepts a misspelt tool name in silence."""

import pytest
from langchain_core.tools import tool

from langchain_toolmemory.integrations.langchain.with_memory import with_memory
from langchain_toolmemory.memory import ToolMemory
from langchain_toolmemory.testing import call
from tests.support import Agent

BALANCE = [100]


@tool
def get_balance() -> int:
    """Read."""
    return BALANCE[0]


@tool
def withdraw_cash() -> str:
    """Write."""
    BALANCE[0] -= 1
    return "ok"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"deterministic": ["get_balance"], "invalidated_by": ["withdrw_cash"]}, "Did you mean 'withdraw_cash'"),
        ({"ttl": 60}, "deterministic=True"),
        ({"deterministic": ["get_balance"], "ttl": {"withdraw_cash": 60}}, "ttl names withdraw_cash"),
    ],
)
def test_a_mistake_that_shows_at_once_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        with_memory([get_balance, withdraw_cash], **options)


def test_a_misspelt_writer_elsewhere_is_named_and_still_invalidates(caplog):
    memory = ToolMemory()
    reader = with_memory(get_balance, memory=memory, deterministic=True, invalidated_by=["withdraw_csh"])
    before, _, after = Agent(memory, [reader, withdraw_cash]).turn(
        *map(call, ["get_balance", "withdraw_cash", "get_balance"])
    )
    assert int(after.content) == int(before.content) - 1 and "Did you mean 'withdraw_cash'" in caplog.text


@pytest.mark.parametrize("name", ["get_*", "get_balnce"])
def test_shape_only_takes_globs_and_errs_towards_hiding(open_memory, caplog, name):
    memory = open_memory(shape_only=[name])
    memory.record("get_balance", {}, output="90000")
    assert memory.calls()[0].output == "<string>" and ("shape_only names" in caplog.text) == ("*" not in name)


@pytest.mark.parametrize("options", [{"shape_only": ["hr_*"]}, {"quote_errors": ["hr_*"]}, {"failed": {"hr_*": bool}}])
def test_a_name_that_fits_nothing_is_reported(url, caplog, options):
    with ToolMemory(url, **options) as memory:
        memory.record("search", {})
    assert "names 'hr_*', which matches no tool" in caplog.text


def test_an_alternative_that_the_agent_lacks_is_reported(memory, caplog):
    Agent(memory, [get_balance], alternatives=[["get_balance", "fetch_balance"]]).turn()
    assert "alternatives names 'fetch_balance'" in caplog.text
