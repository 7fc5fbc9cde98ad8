import re
import shlex
import subprocess
import sys

import pytest
from langchain.agents import create_agent
from langchain_core.tools import StructuredTool

import langchain_toolmemory
from langchain_toolmemory.cli import main
from langchain_toolmemory.testing import ScriptedModel, call
from tests.support import ROOT, WordEmbeddings, answering

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("quickstart", ["scripted", "error    SELECT", "FROM Client WHERE HomeCountry = '…'"]),
        ("handoff", [': Wants code reviews kept short."]', "reviewer: A review"]),
    ],
)
def test_the_examples_run(name, expected):
    printed = subprocess.check_output([sys.executable, ROOT / "examples" / f"{name}.py"], text=True)
    assert [text for text in expected if text not in printed] == []


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_the_python_in_the_docs_runs(page):
    """A page's blocks share one namespace, which starts with the tools and models that a reader would bring."""
    names = ["get_company_profile", "search", "get_contact", "update_contact", "search_a", "search_b", "search_c"]
    tools = {
        name: StructuredTool.from_function(lambda query="": "ok", name=name, description="A tool.") for name in names
    }
    namespace = {
        **tools,
        "tools": list(tools.values()),
        "model": ScriptedModel(script=[call("search")]),
        "small_model": answering(lambda *_: {"facts": []}),
        "embeddings": WordEmbeddings(),
        "create_agent": create_agent,
        "__name__": page.stem,
    }
    for block in blocks(page, "python"):
        exec(block, namespace)
    memory = namespace["memory"]
    assert memory.flush() and memory.health().dropped == 0
    memory.close()


def test_the_tutorial_runs_by_itself_and_prints_what_it_says():
    page = ROOT / "docs" / "tutorial.md"
    printed = subprocess.check_output([sys.executable, "-c", "".join(blocks(page, "python"))], text=True)
    assert printed == "".join(blocks(page, "text"))


def test_the_commands_in_the_docs_run(tmp_path):
    (tmp_path / "traces.jsonl").write_bytes((ROOT / "tests" / "format_1" / "dump.jsonl").read_bytes())
    lines = [
        line
        for page in PAGES
        for block in blocks(page, "sh")
        for line in block.splitlines()
        if line.startswith("toolmemory ")
    ]
    assert len(lines) > 10
    for line in lines:
        with pytest.raises(SystemExit) as exit_:
            main(shlex.split(line, comments=True)[1:])
        assert exit_.value.code == 0, line


def test_links_resolve_and_the_api_page_names_everything_public():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page.name, target)
    memory, api = langchain_toolmemory.ToolMemory(), (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    names = {name for owner in (memory, memory.facts, memory.guidelines) for name in dir(type(owner)) if name[0] != "_"}
    names |= set(langchain_toolmemory.__all__)
    assert [name for name in names if name not in api and name[1:] not in names] == []
