"""A text that lacks the form which the working ones share, such as Name/Name. No sample is shown: models copy it."""

import re
from collections.abc import Iterable, Iterator

from langchain_toolmemory.core.tool_spec import leaf_name
from langchain_toolmemory.rules.base import Claim, Fix, RuleKind, ToolFacts
from langchain_toolmemory.rules.kinds.choices import VALUE
from langchain_toolmemory.rules.kinds.date_layout import DATE
from langchain_toolmemory.rules.traits import MANY, Traits
from langchain_toolmemory.search.terms import name_words

FORM = "form:"

_LONGEST = 200
_PROSE = re.compile(r"[^\W\d]+ +[^\W\d]")
_CODE = re.compile(r"[A-Z0-9#+_./:-]{1,24}")
_DIGITS = str.maketrans("0123456789", "9" * 10)
_CAPITALS = str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "A" * 26)
_PREFIXED = re.compile(r"[#+]?[A-Z]{1,3}[_.:-]?9{3,}")
_CLASSES = {
    "a URL with its scheme": r"[a-z][a-z0-9+]*://\S+",
    "an email address": r"[^\s@,]+@[^\s@,]+\.\w+",
    "a UUID": r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    "an absolute path": r"/.*",
    "text that starts with #": r"#\S+",
    "text that starts with @": r"@\S+",
    "Name/Name": r"[A-Z][A-Za-z_-]+(?:/[A-Z][A-Za-z_-]+)+",
    "name/name": r"[\w.-]+/[\w.-]+",
    "lower case without spaces": r"[a-z0-9_.-]*[a-z][a-z0-9_.-]*",
    "upper case without spaces": r"[A-Z0-9_.-]*[A-Z][A-Z0-9_.-]*",
}
_NAMES = list(_CLASSES)
_classify = re.compile("|".join(f"({pattern})" for pattern in _CLASSES.values()), re.DOTALL).fullmatch
_VAGUE = _NAMES[-2:]
_OTHER = "other"
_FREE_TEXT = frozenset(
    {"query", "q", "search", "text", "keyword", "keywords", "term", "title", "body", "content", "message", "command"}
)
_TO_TRUST_PREFIX = 10


def is_free_text(path: str) -> bool:
    return not _FREE_TEXT.isdisjoint(name_words(leaf_name(path))[-1:])


def _forms(text: str) -> list[str]:
    """From the most exact to the least. `=` starts a mask, and `~` one that keeps its first letters."""
    if len(text) > _LONGEST or _PROSE.match(text):
        return [_OTHER]
    found = _classify(text)
    forms = [_NAMES[found.lastindex - 1] if found and found.lastindex else _OTHER]
    if _CODE.fullmatch(text):
        masked = text.translate(_DIGITS)
        return [*[f"~{masked}"] * bool(_PREFIXED.fullmatch(masked)), f"={masked.translate(_CAPITALS)}", *forms]
    return forms


def _in_words(form: str) -> str:
    mask = form[1:]
    if form[0] not in "=~":
        return form
    if form[0] == "=" and len(set(mask)) == 1 and mask[0] in "A9":
        return f"{len(mask)} {'digits' if '9' in mask else 'capital letters'}"
    return f"{mask} (A is a capital letter, 9 a digit)" if form[0] == "=" and "A" in mask else f"{mask} (9 is a digit)"


class TextForm(RuleKind):
    """With `rejects`, a few other forms have worked too, and only the listed ones are known to fail."""

    name = "text_form"
    prefixes = (FORM,)
    personal = several_at_once = True
    explains = ("arguments", "other", "empty")
    supersedes = ("failing_word",)

    def of_text(self, text: str) -> Iterable[str]:
        return [FORM + form for form in _forms(text)]

    def retried(self, fix: Fix, path: str) -> Iterator[Claim]:
        before, after = fix.before.named(path, FORM), fix.after.traits.named(path, FORM)
        if before and set(after) - set(before) - {_OTHER}:
            yield Claim(self.name, path, rejects=(*before, *["not found"] * (fix.failure == "empty")))

    def settle(self, claim: Claim, tool: ToolFacts) -> Claim | None:
        path, forms = claim.parameter, tool.worked.named(claim.parameter, FORM)
        texts = tool.worked.times(path, "type:string")
        if set(tool.worked.named(path, DATE)) - {"-"} or is_free_text(path):
            return None
        # That nothing was found says little of a value's form, unless many different values agree on one.
        if "not found" in claim.rejects and (texts < 8 or len(tool.worked.named(path, VALUE)) < 3):
            return None
        usable = [
            form
            for form in sorted(forms, key=lambda form: (-forms[form], form[0] != "~", form[0] != "="))
            if form not in (_OTHER, MANY) and (form[0] != "~" or texts >= _TO_TRUST_PREFIX)
        ]
        if usable and (forms[usable[0]] == texts or (claim.accepts and not claim.rejects)):
            return (
                Claim(self.name, path, claim.accepts or (usable[0],))
                if forms.get((*claim.accepts, usable[0])[0]) == texts
                else None
            )
        rejects = tuple(
            form
            for form in claim.rejects
            if form != "not found" and form[0] not in "=~" and tool.worked.never(path, FORM + form)
        )
        if usable and rejects and usable[0] not in _VAGUE and forms[usable[0]] >= 0.7 * texts:
            return Claim(self.name, path, (usable[0],), rejects)
        return None

    def broken_by(self, claim: Claim, traits: Traits) -> bool:
        if claim.rejects:
            return not set(traits.named(claim.parameter, FORM)).isdisjoint(claim.rejects)
        own = traits.of.get(claim.parameter, [])
        return own.count(FORM + claim.accepts[0]) < sum(trait.startswith(DATE) for trait in own)

    def sentence(self, claim: Claim) -> str:
        form = _in_words(claim.accepts[0])
        return (
            f"`{claim.parameter}` has mostly worked as {form}."
            if claim.rejects
            else f"Write `{claim.parameter}` as {form}."
        )

    def suspicion(self, path: str, trait: str, failures: int, tool: ToolFacts) -> str | None:
        texts, form = tool.worked.times(path, "type:string"), trait.removeprefix(FORM)
        uniform = texts >= 20 and any(
            count == texts for one, count in tool.worked.named(path, FORM).items() if one[0] == "="
        )
        if (uniform and form[0] != "~") or (failures >= (1 if texts >= 20 else 2) and texts >= 3 and form[0] != "~"):
            return f"`{path}` has never worked in this form."
        return None


KIND = TextForm()
