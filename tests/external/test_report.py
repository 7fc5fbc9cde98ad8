import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from langchain_toolmemory.cli import main
from langchain_toolmemory.memory import ToolMemory
from tests.support import record_many, teach

HOSTILE = '"><img src=x onerror=alert(1)><script>document.title="owned"</script>'


@pytest.mark.parametrize("width", [1280, 360])
def test_the_report_works_offline_at_any_width_and_shows_the_log_as_text(width):
    with ToolMemory(holdout=0.5) as memory:
        teach(memory, "book", {"day": "2027-05-23"}, {"day": "23.05.2027"})
        record_many(memory, "get_" + "long" * 30, 40, {"id": 1}, output="x", duration=0.2, caller="ana")
        record_many(memory, HOSTILE, 12, {"q": HOSTILE}, error=HOSTILE, thread_id=HOSTILE, duration=1)
    with pytest.raises(SystemExit, match="0"):
        main(["report", "report.html", "--thread", HOSTILE])

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), chromium_sandbox=os.geteuid() != 0
        )
        page, events = browser.new_page(viewport={"width": width, "height": 900}, offline=True), []
        for event in ("request", "dialog", "pageerror", "console"):
            page.on(event, lambda _, event=event: events.append(event))
        page.goto(Path("report.html").resolve().as_uri())
        assert events == ["request"] and page.title() == "Tool report: default"
        assert page.locator("img, script").count() == 0 and page.locator("h3").first.inner_text() == HOSTILE
        assert page.get_by_text("Write `day` as DD.MM.YYYY.").first.is_visible()
        assert page.get_by_role("img", name="Latency over time").first.is_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= width
