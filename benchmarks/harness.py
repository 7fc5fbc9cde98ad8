"""What the benchmarks share: data, throwaway stores, interleaved timing and result rows."""

import gc
import gzip
import hashlib
import json
import math
import re
import shutil
import statistics
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import httpx
from langchain_core.caches import BaseCache
from langchain_core.embeddings import Embeddings
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration

from langchain_toolmemory.memory import ToolMemory
from tests.postgres import Server

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
ENGINES = ("SQLite", "PostgreSQL")


class Row(NamedTuple):
    measure: str
    result: str
    target: str = ""
    met: bool | None = None


def at_most(measure: str, value: float, limit: float, unit: str = "x", note: str = "") -> Row:
    return Row(measure, f"{value:,.3g}{unit}{note and f' ({note})'}", f"≤ {limit:,g}{unit}", value <= limit)


def at_least(measure: str, value: float, limit: float, unit: str = "", note: str = "") -> Row:
    shown = f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"
    return Row(measure, f"{shown}{unit}{note and f' ({note})'}", f"≥ {limit:,g}{unit}", value >= limit)


class Bench(ExitStack):
    def __init__(self, data: Path | None, model_url: str | None) -> None:
        super().__init__()
        self.data, self.model_url = data, model_url
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))

    @cached_property
    def server(self) -> Server:
        return self.enter_context(Server())

    def url(self, engine: str = "SQLite") -> str:
        return self.server.new_database() if engine == "PostgreSQL" else str(self.folder / f"{uuid.uuid4().hex}.db")

    def memory(self, engine: str = "SQLite", **options: Any) -> ToolMemory:
        return ToolMemory(self.url(engine), **options)

    def path(self, name: str) -> Path:
        if self.data is None:
            raise SystemExit("This benchmark needs --data; see docs/benchmarks.md.")
        return next(self.data.glob(f"{name}.jsonl*"))

    def rows(self, name: str) -> list[Any]:
        opener: Any = gzip.open if self.path(name).suffix == ".gz" else open
        with opener(self.path(name), "rt", encoding="utf-8") as lines:
            return [json.loads(line) for line in lines]

    def real_model(self) -> Any:
        from langchain_openai import ChatOpenAI

        if self.model_url is None:
            raise SystemExit("This benchmark needs --model-url; see docs/benchmarks.md.")
        name = httpx.get(f"{self.model_url}/models").json()["data"][0]["id"]
        cache = Replies(Path(tempfile.gettempdir()) / "toolmemory-replies")
        return ChatOpenAI(
            base_url=self.model_url, api_key="unused", model=name, temperature=0, max_tokens=150, cache=cache
        )


class Replies(BaseCache):
    """A model's replies by prompt, one to a file, so that a rerun is quick and survives a restart."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(exist_ok=True)

    def _file(self, prompt: str, model: str) -> Path:
        said = [
            [one["kwargs"].get(name) for name in ("type", "content")]
            + [(c["name"], c["args"]) for c in one["kwargs"].get("tool_calls", ())]
            for one in json.loads(prompt)
        ]
        return (
            self._folder
            / hashlib.sha256(re.sub(r"lc_[\w-]{36}|127\.0\.0\.1:\d+", "", repr((said, model))).encode()).hexdigest()
        )

    def lookup(self, prompt: str, llm_string: str) -> Any:
        file = self._file(prompt, llm_string)
        return [ChatGeneration(message=AIMessage(**json.loads(file.read_text())))] if file.exists() else None

    def update(self, prompt: str, llm_string: str, return_val: Any) -> None:
        self._file(prompt, llm_string).write_text(return_val[0].message.model_dump_json(exclude={"id"}))

    def clear(self, **_: Any) -> None:
        shutil.rmtree(self._folder)


def interleaved(
    contenders: Mapping[str, Callable[[], object]], rounds: int = 7, clock: Callable[[], float] = time.process_time
) -> dict[str, float]:
    """Median seconds of each. The default clock is the process's CPU, so background threads count."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    gc.collect()
    gc.freeze()
    for _ in range(rounds + 1):
        for name, contender in contenders.items():
            gc.collect()
            started = clock()
            contender()
            times[name].append(clock() - started)
    gc.unfreeze()
    return {name: statistics.median(taken[1:]) for name, taken in times.items()}


def repeat(times: int, step: Callable[[int], object], then: Callable[[], object] = lambda: None) -> Callable[[], None]:
    def run() -> None:
        for number in range(times):
            step(number)
        then()

    return run


def with_interval(values: Sequence[float]) -> str:
    return f"{statistics.fmean(values):.3f} ± {1.96 * statistics.stdev(values) / math.sqrt(len(values)):.3f}"


class Remembered(Embeddings):
    """MiniLM behind a table, so that contenders share its work and timings leave it out."""

    def __init__(self) -> None:
        from sentence_transformers import SentenceTransformer

        self._model = SentenceTransformer(MINILM)
        self.known: dict[str, list[float]] = {}

    def embed_documents(self, texts: Iterable[str]) -> list[list[float]]:
        texts = list(texts)
        if new := list(set(texts).difference(self.known)):
            self.known.update(zip(new, self._model.encode(new, show_progress_bar=False).tolist(), strict=True))
        return [self.known[text] for text in texts]

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]


minilm = cache(Remembered)
