"""Durations are seconds or a `timedelta`; times are UTC."""

import math
from datetime import UTC, datetime, timedelta

from langchain_toolmemory.core.errors import InputError

Duration = float | timedelta

MINUTE = 60.0
HOUR = 60 * MINUTE
DAY = 24 * HOUR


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
