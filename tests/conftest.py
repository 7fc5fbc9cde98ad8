import logging
import os
from contextlib import ExitStack

import pytest
from hypothesis import settings

from langchain_toolmemory import errors
from langchain_toolmemory.integrations.langchain import memory_lookup
from langchain_toolmemory.memory import ToolMemory
from tests import postgres

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=150)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--forbid-skips", action="store_true", help="Fail a test that would be skipped.")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--forbid-skips"):
        report.outcome, report.longrepr = "failed", f"Skipped: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def isolated(request, tmp_path, monkeypatch, caplog):
    """No test sees a real default memory. And LangChain swallows a handler's exceptions, so look for them."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith(("TOOLMEMORY_", "LANGSMITH_", "LANGCHAIN_"))]:
        monkeypatch.delenv(name)
    errors._warned.clear()
    yield
    while memory_lookup._default:
        memory_lookup._default.pop().close()
    swallowed = [r.getMessage() for r in caplog.get_records("call") if r.levelno >= logging.WARNING]
    hidden = ("Error in ToolMemory", "Error in _Watcher", "Background", "Skipped")
    assert "survives" in request.node.name or not [
        text for text in swallowed if (text.startswith(hidden) and "It raised" in text) or text.startswith(hidden[:3])
    ]


@pytest.fixture(scope="session")
def server():
    if postgres.binaries() is None:
        pytest.skip("PostgreSQL is not installed")
    with postgres.Server(durable=False) as running:
        yield running


@pytest.fixture(params=["sqlite", "postgres"])
def new_url(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("server").new_database
    return lambda: str(tmp_path / f"{os.urandom(4).hex()}.db")


@pytest.fixture
def url(new_url):
    return new_url()


@pytest.fixture
def open_memory(url):
    """Each call is another worker on the same database."""
    with ExitStack() as stack:
        yield lambda at=url, **options: stack.enter_context(ToolMemory(at, **options))


@pytest.fixture
def memory(open_memory):
    return open_memory()
