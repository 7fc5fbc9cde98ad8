"""What a fact may hold, and how two are compared."""

import re
import secrets
import unicodedata
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

from langchain_toolmemory.errors import InputError
from langchain_toolmemory.redaction.scanner import storable
from langchain_toolmemory.types import Fact

USER = "user"
UNNAMED_AGENT = "agent"
GENERAL = "general"
MAX_CONTENT = 4000
MAX_LABEL = 100
MAX_TAGS = 20
MAX_TTL_DAYS = 36_500


def revised(fact: Fact, **changes: Any) -> Fact:
    return fact.model_copy(update=changes)


def newest_first(facts: Iterable[Fact]) -> list[Fact]:
    return sorted(facts, key=lambda fact: fact.updated_at, reverse=True)


def new_fact_id(now: datetime) -> str:
    return f"{now:%Y%m%d}_{secrets.token_hex(5)}"


def statement(content: str) -> str:
    """Equal for texts that differ only in case, spacing or a final stop."""
    return re.sub(r"(?<![.。])[.。।]$", "", " ".join(unicodedata.normalize("NFC", content).lower().split())).rstrip()


def checked_text(text: object, name: str, limit: int = MAX_LABEL) -> str:
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"A fact's {name} must be text that is not empty, not {text!r}.")
    if len(text) > limit:
        raise InputError(f"A fact's {name} has at most {limit:,} characters; this one has {len(text):,}.")
    return storable(text.strip())


def checked_tags(tags: Iterable[str] | str) -> list[str]:
    checked = sorted({checked_text(tag, "tag") for tag in ([tags] if isinstance(tags, str) else tags)})
    if len(checked) > MAX_TAGS:
        raise InputError(f"A fact has at most {MAX_TAGS} tags; this one has {len(checked)}.")
    return checked


def expiry(ttl_days: float | None) -> datetime | None:
    if ttl_days is not None and not (isinstance(ttl_days, int | float) and 0 < ttl_days <= MAX_TTL_DAYS):
        raise InputError(f"ttl_days must be above 0 and at most {MAX_TTL_DAYS:,}, not {ttl_days!r}.")
    return None if ttl_days is None else datetime.now(UTC) + timedelta(days=ttl_days)
