"""Small pieces of English."""


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def word_set(listed: str) -> frozenset[str]:
    return frozenset(listed.split())
