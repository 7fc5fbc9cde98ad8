import os
import random
import signal
import subprocess
import time

import pytest

from langchain_toolmemory.core.call import ToolKey
from langchain_toolmemory.core.caller import Identity
from langchain_toolmemory.core.context import CallContext
from langchain_toolmemory.core.tool_spec import ToolSpec
from langchain_toolmemory.memory import ToolMemory
from tests.support import connected, python, record_many


def test_eight_processes_open_a_new_database_at_once(url, open_memory):
    code = """
    print("ready", flush=True); sys.stdin.read()
    memory = ToolMemory(sys.argv[1])
    for number in range(500):
        memory.record(f"t{number % 5}", {"n": number}, error=None if number % 4 else "boom", duration=0.5, tokens=2)
        if number % 50 == 0:
            memory.flush()
    """
    workers = [
        python(code, url, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) for _ in range(8)
    ]
    assert [worker.stdout.readline() for worker in workers] == ["ready\n"] * 8
    for worker in workers:
        worker.stdin.close()
    assert [worker.wait() for worker in workers] == [0] * 8
    memory = open_memory()
    assert {(one.calls, one.failures, one.mean_duration, one.mean_tokens) for one in memory.tools()} == {
        (800, 200, 0.5, 2)
    }
    assert len(memory.calls(limit=5000)) == 4000
    with connected(url) as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM toolmemory_migrations").scalar() == 2


def test_fifty_kills_in_the_middle_of_a_batch(url, open_memory):
    code = """
    import os
    ToolMemory(sys.argv[1]).close()
    for life in range(50):
        if (child := os.fork()) == 0:
            memory = ToolMemory(sys.argv[1])
            for number in range(10**9):
                memory.record("t", {"life": life, "number": number})
                if number % 100 == 99 and memory.flush():
                    os.write(1, f"{os.getpid()} {life} {number}\\n".encode())
        os.waitpid(child, 0)
        os.write(1, b"dead\\n")
    """
    parent, flushed, rng = python(code, url, stdout=subprocess.PIPE), {}, random.Random(0)
    for _ in range(50):
        lines = [parent.stdout.readline()]
        time.sleep(rng.uniform(0.002, 0.02))
        os.kill(int(lines[0].split()[0]), signal.SIGKILL)
        lines += iter(parent.stdout.readline, "dead\n")
        _, life, number = map(int, lines[-1].split())
        flushed[life] = number
    assert parent.wait() == 0
    memory = open_memory()
    logged = [(record.args["life"], record.args["number"]) for record in memory.calls(limit=10**6)]
    assert len(logged) == len(set(logged)) == memory.stats("t").calls
    assert {(life, number) for life, last in flushed.items() for number in range(last + 1)} <= set(logged)
    if "://" not in url:
        with connected(url) as connection:
            assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"


@pytest.mark.parametrize(
    "children",
    [
        "[os.waitpid(os.fork() or sys.exit(work(n)), 0) for n in range(4)]",
        "[(child := multiprocessing.Process(target=work, args=[n]), child.start(), child.join()) for n in range(4)]",
        "with multiprocessing.Pool(2) as pool: pool.map(work, range(4))",
    ],
)
def test_exit_and_fork_lose_and_double_nothing(url, open_memory, children):
    code = f"""
    import multiprocessing, os
    multiprocessing.set_start_method("fork")
    memory = ToolMemory(sys.argv[1])
    def work(name):
        for _ in range(100):
            memory.record("child", {{}})
    for _ in range(5000):  # enough that the writer is busy, holding its locks, during the forks
        memory.record("parent", {{}})
    {children}
    """
    assert python(code, url).wait(60) == 0
    assert {one.tool: one.calls for one in open_memory().tools()} == {"parent": 5000, "child": 400}


def test_rows_that_commit_out_of_order_are_all_learned(server):
    url = server.new_database()
    with ToolMemory(url) as early, ToolMemory(url) as late:
        [entry] = early._recorder.entries(
            [
                early._recorder.finish(
                    early._recorder.start(ToolSpec(ToolKey("t")), {}, CallContext(Identity())), error="boom"
                )
            ]
        )
        with early._db.write() as connection:
            early._log.append(connection, [entry])  # takes the first row number, and commits last
            record_many(late, "t", 20)
            early._learner.learn(connection, [entry])
        assert (late.stats("t").calls, late.stats("t").failures) == (21, 1)


def test_bulk_recording_waits_for_room_instead_of_dropping(memory, monkeypatch):
    monkeypatch.setattr("langchain_toolmemory.recording.writer.CAPACITY", 100)
    monkeypatch.setattr("langchain_toolmemory.recording.writer._BULK_BACKLOG", 100)
    monkeypatch.setattr("langchain_toolmemory.recording.writer.LINGER", 0.01)
    record_many(memory, "t", 2000)
    assert (memory.health().written, memory.health().dropped) == (2000, 0)


def test_a_forked_child_can_mask_and_search_after_its_parent_has(tmp_path):
    code = """
    import os, signal
    from langchain_core.embeddings import DeterministicFakeEmbedding
    memory = ToolMemory(sys.argv[1], embeddings=DeterministicFakeEmbedding(size=32))
    memory.facts.remember("Likes tea.", caller="ana")
    for life in range(10):
        memory.facts.recall("tea", caller="ana")
        for number in range(40):
            memory.record("t", {"text": os.urandom(900).hex()})
        memory.flush(0)
        if (child := os.fork()) == 0:
            signal.alarm(20)
            memory.record("t", {"text": os.urandom(900).hex()})
            os._exit(not (memory.flush() and memory.facts.recall("tea", caller="ana")))
        assert os.waitpid(child, 0)[1] == 0
    """
    assert python(code, tmp_path / "memory.db", env={**os.environ, "OMP_NUM_THREADS": "2"}).wait(100) == 0


def test_a_restored_backup_lets_a_reader_and_the_writer_work_together(tmp_path):
    with ToolMemory(tmp_path / "live.db"), connected(str(tmp_path / "live.db")) as connection:
        connection.exec_driver_sql(f"VACUUM INTO '{tmp_path / 'restored.db'}'")
    with ToolMemory(tmp_path / "restored.db") as memory, connected(str(tmp_path / "restored.db")) as reader:
        reader.exec_driver_sql("BEGIN")
        reader.exec_driver_sql("SELECT * FROM toolmemory_calls").all()
        memory.record("t", {})
        assert memory.flush(5)
