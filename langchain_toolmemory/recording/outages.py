"""Sets outages aside, so that one which has ended leaves no mark on a tool."""

import re

from langchain_toolmemory.core.call import TRANSIENT, FailureKind
from langchain_toolmemory.core.clock import HOUR

SUCCESS = "."
CODES: dict[FailureKind, str] = {
    "arguments": "a", "empty": "e", "outage": "o", "timeout": "t", "rate_limit": "r", "auth": "u",
    "unknown_tool": "n", "other": "x",
}  # fmt: skip
FORGOTTEN_AFTER = HOUR
"""With no call since, an outage is taken to be over after this long."""

_SHORTEST = 6
_FAILING = re.compile(rf"[^.]{{{_SHORTEST},}}")
_TRANSIENT_CODES = {CODES[category] for category in TRANSIENT}
_BY_CHANCE = 1e-5


def outages(outcomes: str) -> list[range]:
    """Runs of failures that the service caused, or that are too long to be chance. One code a call."""
    found = []
    for run in _FAILING.finditer(outcomes):
        codes, others = run[0], len(outcomes) - len(run[0])
        usual = (others - outcomes.count(SUCCESS) + 1) / (others + 2)
        transient = sum(code in _TRANSIENT_CODES for code in codes) >= 0.8 * len(codes)
        unexplained = set(codes) <= {*_TRANSIENT_CODES, CODES["other"], CODES["auth"]}
        if (transient and usual ** len(codes) < 0.02) or (unexplained and usual ** len(codes) < _BY_CHANCE):
            found.append(range(*run.span()))
    return found
