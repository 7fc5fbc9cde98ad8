"""Durations are seconds or a `timedelta`; times are UTC."""

import math
import re
import time
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any, Literal

from dateutil import parser as dates

from langchain_toolmemory.errors import InputError

Duration = float | timedelta
Moment = datetime | date | timedelta | str | float

MINUTE = 60.0
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_LATEST = 7_258_118_400  # the year 2200
_UNITS = {"s": 1.0, "m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}


def seconds(duration: Duration, name: str) -> float:
    if type(duration) is float and 0 <= duration < math.inf:
        return duration
    value = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise InputError(f"{name} must be a finite number of seconds, or a timedelta, not {duration!r}.")
    return float(value)


def to_timestamp(moment: datetime | float) -> float:
    """A time with no zone is taken as UTC, never as the machine's local time."""
    if not isinstance(moment, datetime):
        return moment
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def to_datetime(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)


def time_bound(moment: Moment, name: Literal["since", "until"]) -> float:
    """A duration means that long ago. `until` a day with no time includes the whole day."""
    if isinstance(moment, timedelta):
        return time.time() - abs(moment.total_seconds())
    if isinstance(moment, datetime) or (type(moment) in (int, float) and math.isfinite(moment)):  # type: ignore[arg-type]
        return to_timestamp(moment)  # type: ignore[arg-type]
    if not isinstance(moment, date | str):
        raise InputError(f"{name} must be a date, a datetime, a timedelta, ISO text or Unix seconds, not {moment!r}.")
    text = str(moment).strip()
    if ago := re.fullmatch(r"(\d{1,9})([smhdw])", text):
        return time.time() - int(ago[1]) * _UNITS[ago[2]]
    try:
        start = read_time(text)
    except InputError as error:
        raise InputError(f"{name}: {error}.") from None
    whole_day = start % DAY == 0 and not re.search(r"(?i):|\dT\d|[ap]m\b|\d{9}", text)
    return start + DAY - 1e-6 if whole_day and name == "until" else start


def read_time(value: Any) -> float:
    try:
        readings = {_timestamp(value, day_first) for day_first in (False, True)}
    except (ValueError, TypeError, OverflowError):
        raise InputError(f"{value!r} is not a date") from None
    if len(readings) > 1:
        raise InputError(f"in {value!r} the day and month could be either way round; write it as YYYY-MM-DD")
    if not DAY <= (moment := readings.pop()) < _LATEST:
        raise InputError(f"{value!r} is not a date between 1970 and 2200")
    return moment


def _timestamp(value: Any, day_first: bool) -> float:
    if isinstance(value, datetime):
        return to_timestamp(value)
    with suppress(TypeError, ValueError):
        return to_timestamp(datetime.fromisoformat(value))
    if not isinstance(value, str) or (value.replace(".", "", 1).isdigit() and len(value) != 14):
        return float(value) / 1000 if float(value) > _LATEST else float(value)
    year_first = value.strip()[:4].isdigit()
    return to_timestamp(dates.parse(value, dayfirst=day_first and not year_first, default=datetime.min))  # noqa: DTZ901
