import sys
from collections import Counter

import numpy as np
import pytest

from langchain_toolmemory.errors import ToolMemoryError
from langchain_toolmemory.memory import ToolMemory
from langchain_toolmemory.search.index import SENTENCES, Index, Query
from tests.support import python


@pytest.mark.parametrize("share", [1, 0.8, 0.01])
def test_a_large_index_finds_the_exact_nearest_among_those_allowed(share):
    rng, index = np.random.default_rng(0), Index(SENTENCES)
    vectors = rng.normal(size=(9000, 64)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    for part in np.split(vectors, [5000, 7000]):
        index.dense.add(part)
    for _ in vectors:
        index.lexical.add(Counter(["word"]))
    allowed = rng.random(len(vectors)) < share
    for query in vectors[:20]:
        exact = np.argsort(-np.where(allowed, vectors @ query, -1))[:5]
        assert list(index.search(Query([], query), allowed, 5).positions) == list(exact)


def test_a_missing_extra_is_named_with_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(ToolMemoryError, match=r'pip install "\.\[semantic\]"'):
        ToolMemory(embeddings="all-MiniLM-L6-v2")


def test_nothing_heavy_is_imported_until_it_is_needed():
    code = """
    import langchain_toolmemory.cli
    assert "langchain_core" not in sys.modules
    from langchain_toolmemory import *
    ToolMemory().facts.remember("Likes tea.", caller="ana")
    assert not {"faiss", "torch"} & set(sys.modules)
    """
    assert python(code).wait() == 0
