from langchain_toolmemory.memory import ToolMemory

FACTS = ["Drives a red hatchback.", "Is allergic to peanuts.", "Works as a nurse."]


def test_real_models_recall_by_meaning_and_one_of_the_same_size_is_told_apart():
    with ToolMemory(embeddings="sentence-transformers/all-MiniLM-L6-v2") as memory:
        for fact in FACTS:
            memory.facts.remember(fact, caller="ana")
        assert memory.facts.recall("What car do they own?", caller="ana")[0].content == FACTS[0]
        assert memory.facts.recall("Explain quantum chromodynamics", caller="ana") == []
    with ToolMemory(
        embeddings="sentence-transformers/all-MiniLM-L12-v2", reranker="cross-encoder/ms-marco-MiniLM-L6-v2"
    ) as memory:
        assert memory.facts.recall("Which food allergies, and what job?", caller="ana")[0].content in FACTS[1:]
        assert memory.erase("ana").vectors == 2 * len(FACTS)
