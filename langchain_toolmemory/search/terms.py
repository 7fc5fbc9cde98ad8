"""Splits text in any script into search terms, ignoring case and accents."""

import unicodedata
from functools import lru_cache

import regex
import Stemmer

MAX_TEXT = 20_000

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_WORDS = regex.compile(rf"[{_UNSPACED}]+|[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]+", regex.V1)
_CAMEL_CASE = regex.compile(r"(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll})")
_IS_UNSPACED = regex.compile(rf"[{_UNSPACED}]").match
_IS_WORD_ALONE = regex.compile(r"\p{Han}").match
_IS_ALPHABETIC = regex.compile(r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]").match
_IS_GRAMMAR = regex.compile(r"\p{Hiragana}{1,2}").fullmatch
# In other scripts a mark is a vowel or changes the letter, so it stays.
_ACCENTS = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Cyrillic}\p{Arabic}\p{Hebrew}])\p{Mn}+")
_UNDECOMPOSED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
_STEMMERS = {"CYRILLIC": "russian", "GREEK": "greek", "ARABIC": "arabic", "DEVANAGARI": "hindi"}

_FUNCTION_WORDS = (
    "a about after all also am an and any are as at be been but by can could did do does for from had has "
    "have he her him his how i if in into is it its me my of on or our please s she should so some t than "
    "that the their them then there these they this those to us user was we were what when where which who "
    "whom why will with would you your "
    "das dem den der des die ein eine er es hat ich im ist mein meine mit sie und von wer wie wo zu "
    "al como con cual de del donde el en la las lo los mi para por que se su un una y "
    "au ce d dans du est et il je l le les ma mon ou pour qu quel quelle qui sur une "
    "che da di e em na o os qual um uma het een van "
    "в где и из как какой кто мой моя на о он она по с у что это я في من على ما هو هي "
    "का की के को में है हैं क्या 的 了 是 在 我 你 他 她 们 有 和 吗 呢 什 么 什么 这 那 个 一 用 户 用户 我的 私 何"
)


def fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold()))
    return unicodedata.normalize("NFC", bare).lower().translate(_UNDECOMPOSED)


def words(text: str) -> list[str]:
    return _WORDS.findall(fold(text[:MAX_TEXT]))


def terms(text: str) -> list[str]:
    return [term for word in words(text) for term in _terms_of(word)]


def keywords(text: str) -> list[str]:
    """The terms that say what a text is about; all of them, if it has nothing but function words."""
    every = terms(text)
    return [term for term in every if term not in _STOP and not _IS_GRAMMAR(term)] or every


def name_words(name: str) -> list[str]:
    return words(_CAMEL_CASE.sub(" ", name))


@lru_cache(maxsize=20_000)
def _terms_of(word: str) -> tuple[str, ...]:
    if not _IS_UNSPACED(word):
        language = _STEMMERS.get(unicodedata.name(word[0], "").partition(" ")[0], "english")
        return (Stemmer.Stemmer(language, 0).stemWord(word),)  # a stemmer cannot be shared between threads
    # With no dictionary to find the words, overlapping pieces stand in for them.
    size = 3 if _IS_ALPHABETIC(word) else 2
    pieces = [word[start : start + size] for start in range(max(1, len(word) - size + 1))]
    return (*pieces, *(filter(_IS_WORD_ALONE, word) if len(word) > 1 else ()))


_STOP = frozenset(term for word in words(_FUNCTION_WORDS) for term in _terms_of(word))
