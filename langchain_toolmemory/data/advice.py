"""One pass over the recent log, for everything that could be set up better."""

from msgspec import Struct

from langchain_toolmemory.cache.adviser import Adviser, CacheAdvice
from langchain_toolmemory.cache.effects import effect_of
from langchain_toolmemory.learning.tuning import Orders, likely_groups, suggestions_for
from langchain_toolmemory.parts import Parts

CALLS_READ = 200_000


class Advice(Struct, frozen=True):
    tool: str
    origin: str
    cache: CacheAdvice
    suggestions: list[str]
    alternatives: list[str]
    """A likely group for the middleware's `alternatives=`, this tool included."""


def advise(parts: Parts) -> list[Advice]:
    with parts.db.read() as connection:
        dossiers = parts.learner.dossiers.every(connection)
    effects = {
        dossier.key: effect_of(dossier.key.name, dossier.evidence.definition, frozenset(dossier.evidence.worked))
        for dossier in dossiers
    }
    adviser, orders = Adviser(effects), Orders()
    for call in parts.log.latest(CALLS_READ):
        adviser.note(call)
        orders.note(call)
    groups = likely_groups([dossier for dossier in dossiers if effects[dossier.key] != "writes"], orders.fallbacks)
    ordering = list(orders.suggestions())
    found = [
        Advice(
            *dossier.key,
            adviser.advice(dossier.key),
            [*suggestions_for(dossier), *(text for tool, text in ordering if tool == dossier.key.name)],
            groups.get(dossier.key.name, []),
        )
        for dossier in dossiers
    ]
    return sorted(
        found,
        key=lambda advice: (advice.cache.verdict != "cache", -advice.cache.seconds_saved, -advice.cache.calls_saved),
    )
