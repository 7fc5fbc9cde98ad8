"""The layouts of dates, as `strptime` formats. An ambiguous date has both readings, joined by `|`."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

_LONGEST_FORMATTED = 48
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)([a-zA-Z]{0,6})"
_TIME = r"(?P<time>\d\d?:\d\d)(?P<seconds>:\d\d)?(?P<fraction>\.\d+)?(?P<zone>Z|[+-]\d\d:?\d\d)?(?P<half> [APap][Mm])?"
_DATE_AND_TIME = re.compile(rf"(?P<date>.*?)(?:(?P<joint>^|[T ]){_TIME})?", re.DOTALL)
_YEAR_FIRST = re.compile(r"\d{4}([-/.])(\d\d?)\1(\d\d?)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2\d{4}")
_COMPACT = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d")
_ORDINAL = re.compile(r"(?<=\d)(st|nd|rd|th)\b")
_DAY_THEN_NAME = re.compile(rf"\d\d?([ -]){_MONTH}(,? |-)\d{{4}}")
_NAME_THEN_DAY = re.compile(rf"{_MONTH} \d\d?(,? )\d{{4}}")


_NOTATION = {
    "%Y": "YYYY", "%m": "MM", "%d": "DD", "%H": "HH", "%I": "hh", "%M": "MM", "%S": "SS", "%f": "ffffff",
    "%z": "+HH:MM", "%p": "AM/PM", "%B": "Month", "%b": "Mon", "%-d": "D", "%-m": "M",
}  # fmt: skip
_DIRECTIVE = re.compile(r"%-?[a-zA-Z]")
_STATED_DIRECTIVES = re.compile(r"%[YmdHBb](?:[-/.:, T]{0,2}%[YmdHMSfzBb])+Z?")
_STATED_NOTATION = re.compile(
    r"(?i)\b(YYYY([-/.]?)MM\2DD|DD([-/.])MM\3YYYY|MM([-/.])DD\4YYYY)(?:([T ])HH:MM(:SS)?(Z)?)?\b"
)


@lru_cache(maxsize=4096)
def layout_of(text: str) -> str:
    """Empty if it is not a date or a time."""
    return "|".join(_date_layouts(text)) if len(text) <= _LONGEST_FORMATTED and text[-1:].isalnum() else ""


def fits(form: str, accepted: Iterable[str]) -> bool:
    """An ambiguous date fits if either reading does."""
    readings = form.split("|")
    return any(reading in known.split("|") for known in accepted for reading in readings)


def notation(layout: str) -> str:
    return _DIRECTIVE.sub(lambda found: _NOTATION[found[0]], layout).replace("|", " or ")


def stated_layout(message: str) -> str | None:
    """The date layout that an error asks for. It comes from a closed vocabulary, so it can carry no message."""
    if found := _STATED_DIRECTIVES.search(message):
        return found[0] if len(found[0]) <= 30 else None
    if found := _STATED_NOTATION.search(message):
        date = found[1].upper().replace("YYYY", "%Y").replace("MM", "%m").replace("DD", "%d")
        time = f"{found[5].upper()}%H:%M{':%S' if found[6] else ''}{'Z' if found[7] else ''}" if found[5] else ""
        return date + time
    return None


def rewritten_date(text: str, layout: str) -> str | None:
    """The same moment in another layout, unless that takes a guess, or adds or loses anything."""
    form = layout_of(text)
    if not form or "|" in layout or "%-" in layout or _precision(form) != _precision(layout):
        return None
    with suppress(ValueError):
        moments = {_parsed(_ORDINAL.sub("", text), reading) for reading in form.split("|")}
        moment = moments.pop()
        result = moment.strftime(layout.replace("%z", moment.isoformat()[-6:]))
        if not moments and _parsed(result, layout) == moment:
            return result
    return None


def reads_one_way(date: str, layout: str) -> bool:
    """Whether it is the same day in every locale. Dots mean that the day is first; slashes and dashes do not say."""
    readings = layout_of(date).split("|")
    return layout.startswith("%d.") or len({_parsed(date, reading) for reading in readings}) == 1


def _parsed(text: str, layout: str) -> datetime:
    return datetime.strptime(text, layout.replace("%-", "%").replace("Z", "%z"))  # noqa: DTZ007


def _precision(layout: str) -> tuple[bool, bool]:
    return "%Y" in layout, "%M" in layout


def _date_layouts(text: str) -> list[str]:
    parts = _DATE_AND_TIME.fullmatch(text)
    assert parts
    time = ""
    if parts["time"]:
        zone = parts["zone"] and ("Z" if parts["zone"] == "Z" else "%z")
        pieces = [parts["seconds"] and ":%S", parts["fraction"] and ".%f", zone, parts["half"] and " %p"]
        time = parts["joint"] + ("%I:%M" if parts["half"] else "%H:%M") + "".join(filter(None, pieces))
    if not parts["date"]:
        return [time.lstrip("T ")] if time else []
    return [layout + time for layout in _day_layouts(parts["date"])]


def _day_layouts(text: str) -> list[str]:
    if found := _YEAR_FIRST.fullmatch(text):
        mark, month, day = found.groups()
        pad = "" if len(month + day) == 4 else "-"
        return [f"%Y{mark}%{pad}m{mark}%{pad}d"] if 0 < int(month) <= 12 else []
    if found := _YEAR_LAST.fullmatch(text):
        first, mark, second = found.groups()
        pad = "" if len(first + second) == 4 else "-"
        readings = [("d", "m", second), ("m", "d", first)]
        return [f"%{pad}{a}{mark}%{pad}{b}{mark}%Y" for a, b, month in readings if 0 < int(month) <= 12]
    if _COMPACT.fullmatch(text):
        return ["%Y%m%d"]
    text = _ORDINAL.sub("", text)
    if found := _DAY_THEN_NAME.fullmatch(text):
        return [f"%d{found[1]}{name}{found[3]}%Y" for name in _month_directives(text, found[2])]
    if found := _NAME_THEN_DAY.fullmatch(text):
        return [f"{name} %d{found[2]}%Y" for name in _month_directives(text, found[1])]
    return []


def _month_directives(text: str, past_three_letters: str) -> list[str]:
    if past_three_letters:
        return ["%B"]
    return ["%B", "%b"] if "may" in text.lower() else ["%b"]
