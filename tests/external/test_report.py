import os
import shutil
from pathlib import Path

import pytest
from langchain_core.tools import tool
from playwright.sync_api import sync_playwright

from langchain_toolmemory import with_memory
from langchain_toolmemory.cli import main
from langchain_toolmemory.memory import ToolMemory
from langchain_toolmemory.testing import call
from tests.support import Agent, record_many, teach

HOSTILE = '"><img src=x onerror=alert(1)><script>document.title="owned"</script>'


CONTRAST = """() => {
  const light = color => color.match(/[\\d.]+/g).slice(0, 3).map(v => v / 255)
    .map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4)
    .reduce((sum, v, at) => sum + v * [0.2126, 0.7152, 0.0722][at], 0.05);
  const card = light(getComputedStyle(document.querySelector(".card")).backgroundColor);
  return Math.min(...[...document.querySelectorAll(".card *")].map(one => light(getComputedStyle(one).color))
    .map(text => Math.max(text / card, card / text)));
}"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), chromium_sandbox=os.geteuid() != 0)


def report(browser, *arguments, events=None, **options):
    with pytest.raises(SystemExit, match="0"):
        main(["report", "report.html", *arguments])
    page = browser.new_page(offline=True, **options)
    for event in ("request", "dialog", "pageerror", "console") if events is not None else ():
        page.on(event, lambda _, event=event: events.append(event))
    page.goto(Path("report.html").resolve().as_uri())
    return page


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_the_report_works_offline_at_any_width_and_shows_the_log_as_text(browser, width, scheme):
    with ToolMemory(holdout=0.5) as memory:
        teach(memory, "book", {"day": "2027-05-23"}, {"day": "23.05.2027"})
        record_many(memory, "get_" + "long" * 30, 40, {"id": 1}, output="x", duration=0.2, caller="ana")
        record_many(memory, HOSTILE, 12, {"q": HOSTILE}, error=HOSTILE, thread_id=HOSTILE, duration=1)
    events, viewport = [], {"width": width, "height": 900}
    page = report(browser, "--thread", HOSTILE, events=events, viewport=viewport, color_scheme=scheme)
    assert events == ["request"] and page.title() == "Tool report: default"
    assert page.locator("img, script").count() == 0 and page.locator("h3").first.inner_text() == HOSTILE
    assert page.get_by_text("Write `day` as DD.MM.YYYY.").first.is_visible()
    assert page.get_by_role("img", name="Latency over time").first.is_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= width and page.evaluate(CONTRAST) >= 4.5


def test_every_tool_has_a_section_and_a_named_thread_is_whole(browser):
    with ToolMemory() as memory:
        for number in range(300):
            memory.record(f"tool_{number:03}", {"text": "x" * 500 + "end"}, error="HTTP 404", thread_id="long")
        memory.record("tool_299", {}, error="HTTP 503")
        memory.record("once", {}, output="ok")
    page = report(browser, "--thread", "long")
    assert page.locator("section").count() == 301 and page.locator(".call", has_text='end"}').count() == 300
    assert page.locator("#tool-1 td code").all_inner_texts() == ["HTTP … (status 404)", "HTTP … (status 503)"]
    page.get_by_text("289 more tools").click()
    page.get_by_role("link", name="once").click()
    assert "1 call, 0 failed" in page.locator("section:target").inner_text()


def test_it_shows_exactly_what_each_audience_is_sent_and_a_cache_line_that_works(browser):
    runs = []

    @tool
    def get_rows(query: str) -> str:
        """Get rows."""
        runs.append(query)
        return "[(1,)]"

    with ToolMemory() as memory:
        agent = Agent(memory, [get_rows])
        for number in (1, 2, 3, 3):
            agent.turn(call("get_rows", query=f"SELECT Label FROM Article LIMIT {number}"))
        memory.flush()
        sent = agent.shown()["get_rows"]["description"]
        page = report(browser)
        assert sent == f"Get rows.\n\n{page.locator('.sent').inner_text()}"
        section = page.locator("section").inner_text()
        assert "1 recent caller" in section and "Everyone else: the model is told nothing" in section
        assert "with 1 example" in section and "1 proposal waiting" in section

        namespace = {"get_rows": get_rows, "with_memory": with_memory}
        exec(page.locator(".paste").inner_text(), namespace)
        Agent(memory, [namespace["get_rows"]]).turn(*[call("get_rows", query="new")] * 2)
        assert runs.count("new") == 1
