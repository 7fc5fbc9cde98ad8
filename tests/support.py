"""Real agents with scripted models, and ways to look under the store."""

import json
import subprocess
import sys
import textwrap
import time
import zlib
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from langchain.agents import create_agent
from langchain_core.embeddings import Embeddings
from sqlalchemy import create_engine, select

from langchain_toolmemory.integrations.langchain.middleware import ToolMemoryMiddleware
from langchain_toolmemory.store import schema
from langchain_toolmemory.testing import ScriptedModel, call

ROOT = Path(__file__).parent.parent
TOKEN = "sk-" + "a1B2c3D4" * 4
CALLERS = ("ana", "ben", "cy")


def as_user(user=None, thread=None, **more):
    return {
        "configurable": {key: value for key, value in {"user_id": user, "thread_id": thread, **more}.items() if value}
    }


class Agent:
    def __init__(self, memory, tools, *, before=(), after=(), checkpointer=None, name=None, **options):
        self.model = ScriptedModel()
        middleware = [*before, ToolMemoryMiddleware(memory, **options), *after]
        self.graph = create_agent(self.model, tools, middleware=middleware, checkpointer=checkpointer, name=name)

    def turn(self, *script, text="Help me.", user="ana", thread=None, **config):
        """Returns the tool messages."""
        self.model.script = script
        state = self.graph.invoke({"messages": [text]}, as_user(user, thread, **config))
        return [message for message in state["messages"] if message.type == "tool"]

    async def aturn(self, *script, text="Help me.", user="ana", thread=None):
        self.model.script = script
        state = await self.graph.ainvoke({"messages": [text]}, as_user(user, thread))
        return [message for message in state["messages"] if message.type == "tool"]

    def shown(self, **turn):
        """The tool definitions that the model gets in one more turn, by name."""
        self.turn(**turn)
        return {tool["name"]: tool for tool in self.model.seen[-1].tools}

    def request_seen(self, **turn):
        self.turn(**turn)
        return self.model.seen[-1].messages[-1].content


def answering(answer):
    """A scripted model for structured output: `answer(schema name, prompt)` gives the fields."""

    def script(seen):
        name = seen.tools[0]["name"]
        fields = answer(name, seen.messages[-1].content)
        return fields if isinstance(fields, str) else call(name, **fields)

    return ScriptedModel(script=script)


def prompts(model, name=None):
    return [
        " ".join(str(m.content) for m in seen.messages) for seen in model.seen if name in (None, seen.tools[0]["name"])
    ]


def verdicts(prompt, score=lambda line: 1):
    lines = map(json.loads, prompt.splitlines())
    return {
        "verdicts": [
            {"number": line["number"], "summary": "Looked.", "evaluation": "Fine.", "score": score(line)}
            for line in lines
        ]
    }


class WordEmbeddings(Embeddings):
    """A sum of one random vector a word. Words in `synonyms` share theirs."""

    def __init__(self, seed=0, synonyms=None):
        self.seed, self.synonyms, self.embedded, self.broken = seed, synonyms or {}, [], False

    def embed_documents(self, texts):
        self.embedded += texts
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text):
        if self.broken:
            raise ConnectionError("no embeddings today")
        words = [self.synonyms.get(word, word) for word in text.lower().strip(".?").split()] or [""]
        return sum(
            np.random.default_rng([self.seed, zlib.crc32(word.encode())]).normal(size=256) for word in words
        ).tolist()


@contextmanager
def connected(url):
    address = url.replace("postgresql:", "postgresql+psycopg:") if "://" in url else f"sqlite:///{url}"
    engine = create_engine(address, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        yield connection
    engine.dispose()


def everything_stored(url):
    """Every row and, for SQLite, every byte of its files. Those are read in another process: closing a file
    here would drop this one's locks on it."""
    with connected(url) as connection:
        rows = repr([connection.execute(select(table)).all() for table in schema.metadata.sorted_tables])
    files = [] if "://" in url else list(Path(url).parent.glob(f"{Path(url).name}*"))
    raw = subprocess.run(["cat", *files], capture_output=True, check=False).stdout if files else b""
    return rows + raw.decode(errors="replace")


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def python(code, *arguments, **options):
    preamble = "import sys\nfrom langchain_toolmemory import ToolMemory\n"
    return subprocess.Popen(
        [sys.executable, "-c", preamble + textwrap.dedent(code), *map(str, arguments)], text=True, **options
    )


def teach(memory, tool, wrong, right, error="ValueError: invalid input", callers=CALLERS, tenant=None):
    """Each caller fails once, then retries with success."""
    for caller in callers:
        memory.record(tool, wrong, error=error, caller=caller, thread_id="lesson", tenant=tenant)
        memory.record(tool, right, output="ok", caller=caller, thread_id="lesson", tenant=tenant)
    memory.flush()


def record_many(memory, tool, count, args=None, **fields):
    for number in range(count):
        memory.record(tool, {"query": f"question {number}"} if args is None else args, **fields)
    memory.flush()
