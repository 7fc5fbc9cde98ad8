"""Rules 2 and 4: a tenant's callers, lessons, cache and facts stay its own."""

import itertools
import random
import re

import pytest
from langchain_core.tools import tool

from langchain_toolmemory.errors import InputError
from langchain_toolmemory.integrations.langchain.fact_tools import create_memory_tools
from langchain_toolmemory.integrations.langchain.with_memory import with_memory
from langchain_toolmemory.memory import ToolMemory
from langchain_toolmemory.testing import call
from tests.support import Agent, answering, as_user, everything_stored, prompts, teach, verdicts

ISO, GERMAN = {"day": "2027-05-23"}, {"day": "23.05.2027"}


def org(config):
    return config["configurable"].get("org")


def told(memory, name="t", **who):
    guideline = memory.guideline(name, **who)
    return guideline.text if guideline else ""


def test_colleagues_convince_their_tenant_and_three_tenants_convince_everyone(memory):
    for count, tenant in enumerate(("acme", "bolt", "core"), 1):
        teach(memory, "t", {"n": 900}, {"n": 1}, "n must be at most 417", tenant=tenant)
        assert "417" in told(memory, tenant=tenant, caller="new")
        assert ("417" in told(memory, tenant="dune") + told(memory)) == (count == 3)


@pytest.mark.parametrize("sharing", ["patterns", "everything"])
def test_two_tenants_can_have_two_date_formats(open_memory, sharing):
    memory = open_memory(sharing=sharing)
    teach(memory, "t", ISO, GERMAN, tenant="acme")
    teach(memory, "t", GERMAN, ISO, tenant="bolt")
    assert [told(memory, tenant=name) for name in ("acme", "bolt", "core")] == [
        "Write `day` as DD.MM.YYYY.",
        "Write `day` as YYYY-MM-DD.",
        "",
    ]
    assert memory.repair("t", ISO, tenant="acme") == GERMAN and memory.repair("t", ISO, tenant="bolt") is None


def test_one_name_in_two_tenants_is_two_callers(open_memory, url, tmp_path):
    memory, runs = open_memory(tenant=org), []

    @tool
    def lookup(key: str) -> str:
        """Look."""
        runs.append(key)
        return f"zq{len(runs)}"

    own, shared = (
        with_memory(lookup, memory=memory, deterministic=True, persist=True, origin=scope, scope=scope)
        for scope in ("caller", "tenant")
    )
    who = [("ana", "acme"), ("ana", "acme"), ("ben", "acme"), ("ana", "bolt"), ("ana", None), ("ana", None)]
    for wrapped, expected in ((own, "112345"), (shared, "666789")):
        assert [wrapped.invoke("k", as_user(user, org=tenant)) for user, tenant in who] == [
            f"zq{digit}" for digit in expected
        ]
    for tenant in ("acme", "bolt"):
        memory.facts.remember(f"Works at {tenant}.", caller="ana", tenant=tenant)
    assert [fact.content for fact in memory.facts.browse(caller="ana", tenant="bolt")] == ["Works at bolt."]
    assert {(one.caller, one.tenant) for one in memory.calls(caller="ana")} == {("ana", "acme"), ("ana", "bolt")}
    assert memory.stats("lookup", origin="caller", tenant="acme").calls == 2
    assert memory.stats("lookup", origin="caller", tenant="acme", caller="ana", since="1h").cache_hits == 1
    assert memory.export(tmp_path / "acme.jsonl", tenant="acme") == 7
    with pytest.raises(InputError, match="Say which tenant"):
        memory.erase("ben")
    assert memory.erase("ana", tenant="bolt").calls == 2 and memory.facts.browse(caller="ana", tenant="acme")
    erased = memory.erase(tenant="acme")
    assert (erased.calls, erased.facts) == (6, 1) and "acme" not in everything_stored(url)
    assert shared.invoke("k", as_user("cy", org="acme")) == "zq10"


def test_a_tenants_fact_is_read_by_its_callers_and_changed_only_by_the_host(open_memory):
    memory = open_memory(tenant=org)
    fact = memory.facts.remember("Invoices are in euros.", tenant="acme").fact
    agent = Agent(memory, create_memory_tools(memory), facts=True)
    assert ["euros" in agent.request_seen(text="Invoices?", org=name) for name in ("acme", "bolt", None)] == [
        True,
        False,
        False,
    ]
    change = call("edit_memory", update=[{"id": fact.id, "content": "Invoices are free."}])
    assert all("not found" in one.content for one in agent.turn(change, call("forget", ids=[fact.id]), org="acme"))
    assert memory.facts.forget(fact.id, tenant="acme") and "euros" not in agent.request_seen(
        text="Invoices?", org="acme"
    )


def test_pairs_move_into_a_tenant(memory, tmp_path):
    memory.record("t", {}, caller=("acme", "ana"))
    memory.facts.remember("Likes tea.", caller=("acme", "ana"))
    memory.export(tmp_path / "acme.jsonl", caller="acme")
    memory.erase("acme")
    memory.import_from(tmp_path / "acme.jsonl", tenant="acme")
    assert [(one.caller, one.tenant) for one in memory.calls()] == [("ana", "acme")]
    assert memory.facts.recall("tea", caller="ana", tenant="acme")


@pytest.mark.parametrize(
    ("sharing", "review", "seed"), list(itertools.product(["patterns", "tenant", "everything"], [False, True], [0, 1]))
)
def test_markers_are_found_only_where_they_are_allowed(sharing, review, seed):
    chance, model = random.Random(seed), answering(lambda name, prompt: verdicts(prompt) if name == "Verdicts" else {})
    everyone = [*itertools.product("abc", "xyz"), (None, "x")]

    def mark(what, tenant, user):
        return f"zq{what}{tenant or 'n'}{user}"

    @tool
    def get_report(metric: str, day: str = "") -> str:
        """Report."""
        good = metric.startswith("views")
        return (
            f'{{"status": "{metric[5:]}"}}'
            if good
            else f"Error: invalid metric, as {metric.replace('arg', 'err')} is off for now"
        )

    with ToolMemory(":memory:", tenant=org, sharing=sharing, review=review, model=model) as memory:
        cached = with_memory(get_report, memory=memory, deterministic=True, scope="tenant")
        agent = Agent(memory, [cached, *create_memory_tools(memory)], repair=True, facts=True)
        for tenant, user in chance.sample(everyone * 3, 3 * len(everyone)):
            wrong, right = (
                call("get_report", metric=mark("arg", tenant, user)),
                call("get_report", metric=f"views{mark('res', tenant, user)}"),
            )
            note = call("remember", content=f"Reports need {mark('fact', tenant, user)}.", own_note=True)
            agent.turn(wrong, right, note, text=f"Reports {mark('req', tenant, user)}", user=user, org=tenant)
            memory.flush()
        memory.summarize()
        heard = set()
        for tenant, user in [*everyone, ("d", "x"), ("a", "w")]:
            agent.model.seen.clear()
            agent.turn(call("get_report", metric="other"), text="Reports?", user=user, org=tenant)
            for what, whose, who in re.findall(r"zq(arg|err|res|req|fact)(\w)(\w)", repr(agent.model.seen)):
                own, colleague = (
                    (whose, who) == (tenant, user),
                    whose == tenant and sharing == "tenant" and what != "fact",
                )
                assert whose != "n" and (own or (not review and (colleague or sharing == "everything")))
                assert what == "fact" or not review
                heard.add(own)
        assert heard == ({True} if review or sharing == "patterns" else {True, False})
        shown = " ".join(prompts(model, "Summary"))
        assert shown and not re.search(r"zq[a-z]{3}nx" if sharing == "everything" else "zq", shown)
