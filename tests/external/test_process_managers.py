"""Real gunicorn, Celery and PgBouncer."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx

from langchain_toolmemory import ToolMemory
from tests import postgres
from tests.support import connected, eventually, teach


@contextmanager
def running(url, *arguments):
    environment = os.environ | {
        "PYTHONPATH": str(Path(__file__).parent),
        "TOOLMEMORY_URL": url,
        "HOME": str(Path.cwd()),
    }
    with subprocess.Popen([sys.executable, "-m", *arguments], env=environment) as process:
        try:
            yield environment
        finally:
            process.terminate()


def test_gunicorn_with_gevent_and_preload(url):
    with running(url, "gunicorn", "deployed:wsgi", "--bind", "unix:socket", "-k", "gevent", "--preload", "-w", "2"):
        eventually(Path("socket").exists, 120)
        with httpx.Client(transport=httpx.HTTPTransport(uds="socket"), timeout=120) as client:
            assert [client.get("http://app/", headers={"connection": "close"}).text for _ in range(6)] == ["ok"] * 6
    with ToolMemory(url) as memory:
        assert memory.stats("get").calls == 6


def test_celerys_recycled_children_lose_nothing():
    Path("queue").mkdir()
    with running(
        "memory.db", "celery", "-A", "deployed.queue", "worker", "-c", "2", "--max-tasks-per-child", "2"
    ) as environment:
        subprocess.run(
            [sys.executable, "-c", "from deployed import turn; [turn.delay() for _ in range(5)]"],
            env=environment,
            check=True,
        )
        eventually(lambda: len(list(Path().glob("*.done"))) == 5, 180)
    with ToolMemory("memory.db") as memory:
        assert memory.stats("get").calls == 5


def test_pgbouncer_with_one_connection_serves_everything_and_is_left_clean(server):
    with postgres.pgbouncer(server, pool_size=1) as port:
        url = server.new_database() + port
        with ToolMemory(url) as one, ToolMemory(url) as other:
            for number, memory in enumerate([one, other] * 6):
                teach(memory, "book", {"day": "2027-05-23"}, {"day": "23.05.2027"}, tenant=f"tenant {number}")
                memory.facts.remember(f"Fact {number}.", caller="ana")
            assert one.check("book", {"day": "2027-05-23"}) and len(other.facts.recall("fact", caller="ana")) == 5
            assert len(one.calls(caller="ben", limit=50)) == 24 and one.advise() and one.export("dump.jsonl") == 84
            assert (other.erase(tenant="tenant 1").calls, one.prune(keep=1)) == (6, 65)
            assert one.import_from("dump.jsonl").calls == 71
        with connected(url) as connection:
            for left in ("pg_prepared_statements", "pg_settings WHERE source = 'session' AND name ~ 'timeout'"):
                assert connection.exec_driver_sql(f"SELECT name FROM {left}").all() == []
