"""Tells what kind of failure an error is: by its type, then by its status code, and only then by its wording."""

import re
from contextlib import suppress

from langchain_toolmemory.core.call import FailureKind

UNKNOWN_TOOL = "UnknownTool: no tool has this name."
UNPARSEABLE = "InvalidToolCall: the arguments are not valid JSON."

_READ = 600


def _table(*rows: tuple[FailureKind, str]) -> list[tuple[FailureKind, re.Pattern[str]]]:
    return [(kind, re.compile(pattern)) for kind, pattern in rows]


# Classes of exception, and the codes that services such as AWS use in their place.
_BY_NAME = _table(
    ("unknown_tool", r"UnknownTool|ToolNotFound"),
    ("arguments", r"Validation(Error|Exception)|InvalidToolCall|^Invalid(Param|Argument|Input|Timeout)"),
    (
        "rate_limit",
        r"RateLimit|Throttl|TooManyRequests|ResourceExhausted|SlowDown|(Request|Throughput|Quota)\w*Exceeded",
    ),
    ("timeout", r"Timed?[Oo]ut|DeadlineExceeded"),
    (
        "auth",
        r"Auth(entication|orization|Error|Failure)|Unauth|Forbidden|Permission|AccessDenied|Credential|ExpiredToken",
    ),
    (
        "outage",
        r"Connect(ion|or|Error)|Disconnected|Unavailable|Internal(Server|Error|Failure)|Server(Error|Exception)"
        r"|BadGateway"
        r"|Overloaded|^(Read|Write|Network|Proxy|SSL|Transport|URL)Error|ProtocolError|BrokenPipe|gaierror|MaxRetry"
        r"|(Closed|Broken)Resource|ChunkedEncoding|IncompleteRead|Deadlock",
    ),
    ("empty", r"^(?!Module|Command)\w*NotFound|NoSuch|DoesNotExist"),
    ("other", r"^(JSONDecode|Name|Import|ModuleNotFound|ZeroDivision|Memory|Recursion)Error"),
)
_BY_STATUS: dict[int, FailureKind] = {
    400: "arguments", 401: "auth", 402: "auth", 403: "auth", 404: "empty", 408: "timeout", 410: "empty",
    413: "arguments", 414: "arguments", 415: "arguments", 422: "arguments", 429: "rate_limit", 504: "timeout",
    -32602: "arguments", -32601: "unknown_tool", -32001: "timeout",
    **dict.fromkeys((500, 502, 503, 507, *range(520, 530)), "outage"),
}  # fmt: skip
_THROTTLED = (
    r"rate.?limit|rate exceeded|request (limit|rate)|too many (requests|connections|concurrent)|quota|throttl|slow down"
    r"|resource.exhausted|requests per (second|minute|hour|day)|provisioned throughput|(usage|daily|concurrency) limit"
)
_BY_WORDING = _table(
    ("unknown_tool", r"unknown ?tool|is not a valid tool"),
    ("arguments", r"validation (error|failed)|invalid (arguments|params)|(positional|keyword) argument|no such column"),
    ("rate_limit", _THROTTLED),
    ("timeout", r"\btime[d ]*out\b(?! (must|should|is|cannot|value|param))|deadline exceeded|etimedout"),
    (
        "auth",
        r"unauthori[sz]ed|unauthenticated|forbidden|(permission|access) denied|authenticat|not (logged|signed) in"
        r"|not auth(ed|ori[sz]ed)|(invalid|expired|missing|bad|incorrect) (api.key|auth|token|credentials|scope)"
        r"|(token|session) (has )?expired|insufficient (permission|privilege|scope)|refused access"
        r"|(your|current|free|paid|premium|enterprise) (plan|tier|subscription)|upgrade (to|your|required)",
    ),
    (
        "outage",
        r"(service|server|temporarily|currently|upstream|backend) (is )?(unavailable|down|busy)|outage|overloaded"
        r"|connection ?(error|refused|reset|issue|failed|closed|aborted|lost)|econn|enotfound|eai.again|unreachable"
        r"|bad gateway|(internal|server|backend|network|unknown|unexpected) error|internal server|fetch failed"
        r"|(failed to|unable to|cannot|could not) (connect|resolve host)|maintenance|(try|retry)( again)? (later|in \d)"
        r"|database is locked|deadlock|disconnected|socket hang|broken pipe|name resolution|no healthy upstream"
        r"|something went wrong|no space left",
    ),
    ("empty", r"not ?found|\bno [\w ]{0,40}(found|results?|matches)|no such|does ?n[o']t exist|empty result"),
    (
        "arguments",
        r"invalid|must|should be|required|missing|expected|format|malformed|unsupported|not (a )?valid|at most"
        r"|at least|out of range|too (large|long|many|big|small|high|low)|exceed|maximum|minimum|unknown|not provided"
        r"|unrecogni[sz]ed|not (allowed|supported|permitted)|pars(e|ing)|syntax|typeerror|valueerror|bad request"
        r"|together|mutually exclusive|(specify|provide|use) both",
    ),
)
_NAME = re.compile(
    r"""^(?:Error\b[^:\n]{0,60}: )?\(?(?:\w+\.)*([A-Z][a-z]*[A-Z]\w+)[:()]|occurred \((\w+)\)|"(?:errorType"""
    r"""|[Cc]ode)": ?"([\w.]+)\""""
)
_STATUS = re.compile(
    r"""(?i)(?:\b(?:http(?:error|/[\d.]+)?|status(?:.?code)?|code|error|returned|response)[\s:='"(]{1,4}|^\W*)"""
    r"(-32\d{3}|[45]\d\d)\b(?![.-]\d| (?:items|characters|rows|bytes))"
)
_ECHOES = re.compile(r"\w+://\S+|input_value=.*?, input_type|with kwargs \{.*?\} with")
_is_throttling = re.compile(_THROTTLED).search


def failure_kind_of(message: str, error: BaseException | None = None, args: object = None) -> FailureKind:
    """The call's own `args` are left out of the wording, since a search for "timeout" is not one."""
    head = _ECHOES.sub(" ", message if len(message) <= _READ else f"{message[:_READ]}\n{message[-200:]}")
    names = [kind.__name__ for kind in type(error).__mro__[:-3]] if error else []
    names += [name for groups in _NAME.findall(head) for name in groups if name]
    for name in names:
        if named := next((kind for kind, pattern in _BY_NAME if pattern.search(name)), None):
            return named
    for value in args.values() if isinstance(args, dict) else ():
        head = head.replace(value, " ") if isinstance(value, str) and len(value) > 3 else head
    words = re.sub(r"(?<=[a-z])_(?!ms\b|s\b|sec)", " ", head.lower())
    status = _status_code(error) or status_in(head) or 0
    if status in _BY_STATUS:
        return "rate_limit" if _is_throttling(words) else _BY_STATUS[status]  # some throttle with 400 or 403
    return next((kind for kind, pattern in _BY_WORDING if pattern.search(words)), "other")


def status_in(message: str) -> int | None:
    """The HTTP or JSON-RPC status that a message states."""
    found = _STATUS.search(message)
    return status if found and ((status := int(found[1])) in _BY_STATUS or status in (405, 409, 501)) else None


def _status_code(error: BaseException | None) -> int | None:
    with suppress(Exception):  # a property of somebody's exception may raise
        holders = [error, *(getattr(error, name, None) for name in ("response", "resp", "error"))] if error else []
        codes = (
            getattr(one, name, None) for one in holders for name in ("status_code", "http_status", "status", "code")
        )
        return next((int(code) for code in codes if isinstance(code, int) and code in _BY_STATUS), None)
    return None
