import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from langchain_toolmemory.errors import ToolMemoryError
from tests.support import TOKEN, WordEmbeddings, answering, everything_stored


def recalled(memory, query, caller="ana", **filters):
    return [fact.content for fact in memory.facts.recall(query, caller=caller, **filters)]


@pytest.fixture(params=["lexical", "hybrid"])
def either(request, open_memory):
    return open_memory(embeddings=WordEmbeddings() if request.param == "hybrid" else None)


def test_a_fact_is_durable_whole_and_its_callers_alone(open_memory):
    reader = open_memory()
    assert recalled(reader, "tea") == []
    result = open_memory().facts.remember(
        "Likes tea.", caller="ana", category="food", tags=["drink"], importance=0.8, ttl_days=2, source="chat"
    )
    assert result.action == "created" and re.fullmatch(r"\d{8}_[0-9a-f]+", result.fact.id)
    assert reader.facts.recall("tea", caller="ana") == [result.fact]
    assert recalled(reader, "tea", "ben") == recalled(open_memory(workspace="other"), "tea") == []


def test_only_the_same_statement_merges(either):
    first = either.facts.remember("Renewal is 3 May.", caller="ana", tags=["a"], importance=0.9).fact
    merged = either.facts.remember("  renewal  IS 3 may", caller="ana", tags=["b"], importance=0.2)
    assert (merged.action, merged.fact.id, merged.fact.tags, merged.fact.importance) == (
        "merged",
        first.id,
        ["a", "b"],
        0.9,
    )
    other = either.facts.remember("Renewal is 4 May.", caller="ana")
    assert other.action == "created" and [fact.id for fact in other.neighbours] == [first.id]
    texts = ["Renewal is not 3 May", "Ana owes Ben", "Ben owes Ana", "Balance is 5", "Balance is -5", "Balance is 5?"]
    assert {either.facts.remember(text, caller="ana").action for text in texts} == {"created"}


def test_a_taken_key_supersedes_before_anything_merges_and_keeps_the_history(memory):
    remember = memory.facts.remember
    old = remember("Renewal is 3 May", caller="ana", key="renewal").fact
    remember("Renewal is 4 May", caller="ana")
    result = remember("Renewal is 4 May", caller="ana", key="renewal")
    assert (result.action, result.replaced) == ("superseded", old)
    assert "Renewal is 3 May" not in recalled(memory, "renewal")
    assert memory.facts.history(result.fact.id, caller="ana") == [old, result.fact]
    assert remember("Renewal is 5 May", caller="ana", key="renewal", project="p").action == "created"


def test_superseding_is_atomic_across_workers(open_memory):
    workers = [open_memory() for _ in range(4)]
    with ThreadPoolExecutor(8) as pool:
        results = list(
            pool.map(
                lambda n: workers[n % 4].facts.remember(f"City is number {n}", caller="ana", key="city"), range(24)
            )
        )
    assert sorted(result.action for result in results) == ["created"] + ["superseded"] * 23
    assert len({result.replaced.id for result in results if result.replaced}) == 23
    assert {len(recalled(worker, "city")) for worker in workers} == {1}


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (f"The key is {TOKEN}", "secret"),
        ("My password is hunter22", "secret"),
        ("Card 4111 1111 1111 1111", "card"),
        ("SSN 123-45-6789", "government_id"),
        ("Passport number is X1234567", "government_id"),
    ],
)
def test_sensitive_text_is_blocked_redacted_or_allowed_by_kind(open_memory, url, text, kind):
    blocked = open_memory().facts.remember(text, caller="ana")
    assert (blocked.action, blocked.fact) == ("blocked", None) and kind.split("_")[0] in blocked.reason
    assert open_memory().facts.remember("Fine", caller="ana", tags=[text]).action == "blocked"
    assert (
        open_memory(fact_policy={kind: "redact"}).facts.remember(text, caller="ana").fact.content.endswith("[masked]")
    )
    assert text not in everything_stored(url)
    assert open_memory(fact_policy={kind: "allow"}).facts.remember(text, caller="ana").fact.content == text


def test_ordinary_numbers_are_not_blocked(memory):
    texts = [
        "Phone is 555-123-4567",
        "Passport expires 2031-04-05",
        "Order 12345678 shipped",
        "The password is stored in Vault",
    ]
    assert {memory.facts.remember(text, caller="ana").action for text in texts} == {"created"}


def test_filters_projects_and_expiry(either):
    for text, fields in {
        "Deploys on Friday": {},
        "Deploys with Docker": {"project": "shop", "category": "stack", "tags": ["ops", "ci"]},
        "Deploys by hand": {"project": "blog"},
        "Deploys fail without a lock": {"owner": "reviewer"},
        "Deploys are frozen": {"ttl_days": 1e-7},
    }.items():
        either.facts.remember(text, caller="ana", **fields)
    time.sleep(0.01)
    assert recalled(either, "deploys") == ["Deploys on Friday"]
    assert sorted(recalled(either, "deploys", project="shop")) == ["Deploys on Friday", "Deploys with Docker"]
    assert (
        recalled(either, "deploys", project="shop", category="stack")
        == recalled(either, "deploys", project="shop", tags=["ops", "ci"])
        == ["Deploys with Docker"]
    )
    assert recalled(either, "deploys", owner="reviewer") == ["Deploys fail without a lock"]
    assert recalled(either, "what is the capital of Peru?") == recalled(either, "deploys", max_tokens=2) == []
    assert either.facts.projects(caller="ana") == {"blog": 1, "shop": 1}
    assert either.facts.categories(caller="ana", project="shop") == {"general": 2, "stack": 1}
    assert [fact.owner for fact in either.facts.browse(caller="ana", category=["general", "stack"])] == [
        "reviewer",
        "user",
    ]


def test_importance_then_recency_break_ties_but_never_outweigh_relevance(memory):
    for text, importance in (("Tea red", 0.5), ("Tea green", 0.9), ("Tea black", 0.5), ("Tea white", 0)):
        memory.facts.remember(text, caller="ana", importance=importance)
    assert recalled(memory, "tea", k=3) == ["Tea green", "Tea black", "Tea red"]
    assert recalled(memory, "white tea")[0] == "Tea white"


def test_recall_works_in_any_script(memory):
    pairs = {
        "Wohnt in Zürich": "ZURICH",
        "Prefers running shoes": "run",
        "Живёт в Москве": "москва",
        "用户养了一只猫": "我的猫叫什么",
        "コーヒーが好きです": "コーヒー",
        "ชอบกินข้าวผัด": "ข้าวผัด",
        "서울에 살고 있다": "서울",
        "يسكن في القاهرة": "قاهرة",
        "दिल्ली में रहती है": "दिल्ली",
    }
    for text in pairs:
        memory.facts.remember(text, caller="ana")
    assert [recalled(memory, query) for query in pairs.values()] == [[text] for text in pairs]


def test_an_agents_notes_are_shared_only_when_everything_is(open_memory):
    for sharing, expected in (("patterns", []), ("everything", ["Lint before review"])):
        memory = open_memory(workspace=sharing, sharing=sharing)
        memory.facts.remember("Lint before review", caller="ana", owner="reviewer")
        memory.facts.remember("Hates lint", caller="ana")
        assert recalled(memory, "lint", "ben", owner=["user", "reviewer"]) == expected


def test_a_user_with_five_of_ten_thousand_facts_gets_all_five(memory, tmp_path):
    for number in range(5):
        memory.facts.remember(f"Likes tea number {number}", caller="ana")
    memory.export(dump := tmp_path / "dump.jsonl")
    line = dump.read_text().splitlines()[1]
    dump.write_text(
        "\n".join(re.sub(r'"id":"\w+"', f'"id":"f{n}"', line).replace('"ana"', f'"user {n % 9}"') for n in range(9995))
    )
    assert memory.import_from(dump).facts == 9995
    assert sorted(recalled(memory, "tea")) == [f"Likes tea number {number}" for number in range(5)]


def test_a_text_is_embedded_once_and_another_model_is_noticed(open_memory):
    first, same, other = (WordEmbeddings(seed, {"automobile": "car"}) for seed in (0, 0, 1))
    open_memory(embeddings=first).facts.remember("Red car", caller="ana")
    for embeddings in (first, same, other):
        assert recalled(open_memory(embeddings=embeddings), "automobile") == ["Red car"]
    assert [embeddings.embedded.count("Red car") for embeddings in (first, same, other)] == [1, 0, 1]


def test_facts_work_by_words_while_the_embedder_is_down(open_memory):
    embeddings = WordEmbeddings()
    embeddings.broken = True
    memory = open_memory(embeddings=embeddings)
    memory.facts.remember("Red car", caller="ana")
    assert recalled(memory, "car") == ["Red car"]


def test_a_reranker_outweighs_the_index(open_memory):
    memory = open_memory(reranker=lambda query, texts: [len(text) for text in texts])
    for text in ("Tea", "Tea with milk and sugar"):
        memory.facts.remember(text, caller="ana")
    assert recalled(memory, "tea", k=1) == ["Tea with milk and sugar"]


def test_an_update_and_a_deletion_reach_another_worker_at_once(open_memory, url):
    one, other = (open_memory(embeddings=WordEmbeddings()) for _ in range(2))
    one.facts.remember("Lives in Lisbon", caller="ana", key="city")
    fact = one.facts.remember("Lives in Porto", caller="ana", key="city").fact
    assert recalled(other, "lives") == ["Lives in Porto"]
    assert one.facts.update(fact.id, caller="ana", content="Lives in Braga").fact.updated_at > fact.updated_at
    assert (recalled(other, "lives"), recalled(other, "Porto")) == (["Lives in Braga"], [])
    assert not one.facts.forget(fact.id, caller="ben") and one.facts.forget(fact.id, caller="ana")
    assert recalled(other, "lives") == [] and not re.search("Lisbon|Porto|Braga", everything_stored(url))
    assert one.erase("ana").vectors == 0


def test_a_model_may_confirm_a_duplicate_but_not_across_a_number_or_a_negation(open_memory):
    memory = open_memory(model=answering(lambda *_: {"same": True}))
    texts = ["Likes green tea", "Likes tea that is green", "Does not like green tea", "Likes 2 green teas"]
    assert [memory.facts.remember(text, caller="ana").action for text in texts] == [
        "created",
        "merged",
        "created",
        "created",
    ]


@pytest.mark.parametrize(
    "fields", [{"content": " "}, {"content": "x" * 5000}, {"caller": ""}, {"importance": 2}, {"ttl_days": 0}]
)
def test_bad_input_is_named(memory, fields):
    with pytest.raises(ToolMemoryError, match=next(iter(fields))):
        memory.facts.remember(**{"content": "Fine", "caller": "ana"} | fields)


def test_a_key_that_names_a_secret_blocks_the_fact(memory):
    assert memory.facts.remember("Zq1x9Lm2", caller="ana", key="user:password").action == "blocked"


def test_a_merge_takes_the_newer_category(memory):
    memory.facts.remember("Is vegan.", caller="ana", category="food")
    assert memory.facts.remember("Is vegan.", caller="ana").fact.category == "food"
    assert memory.facts.remember("Is vegan.", caller="ana", category="health").fact.category == "health"


async def test_each_method_can_be_awaited(memory):
    facts = memory.facts
    fact = (await facts.aremember("Likes tea.", caller="ana")).fact
    assert await facts.arecall("tea", caller="ana") == await facts.abrowse(caller="ana") == [fact]
    assert (await facts.aupdate(fact.id, caller="ana", category="food")).action == "updated"
    assert await facts.acategories(caller="ana") == {"food": 1}
    assert [result.action for result in await facts.aforget_many(fact.id, caller="ana")] == ["deleted"]


def test_an_update_keeps_the_old_wording_in_the_history(memory):
    fact = memory.facts.remember("Lives in Osaka.", caller="ana").fact
    memory.facts.update(fact.id, content="Lives in Kyoto.", caller="ana")
    old, new = memory.facts.history(fact.id, caller="ana")
    assert (old.content, old.updated_at, new.content) == ("Lives in Osaka.", fact.updated_at, "Lives in Kyoto.")


def test_a_fact_that_is_too_long_for_the_embedding_model_turns_nothing_off(open_memory):
    class Limited(WordEmbeddings):
        def embed_query(self, text):
            if len(text) > 500:
                raise ValueError("too long")
            return super().embed_query(text)

    memory = open_memory(embeddings=Limited(synonyms={"hometown": "lisbon"}))
    memory.facts.remember("The plan: " + "step after step, " * 150, caller="ana")
    for caller in ("ana", "ben"):
        memory.facts.remember("Loves Lisbon.", caller=caller)
        assert [fact.content for fact in memory.facts.recall("hometown", caller=caller)] == ["Loves Lisbon."]
