"""The forms that give a secret away in a text: vendors' prefixes, and the notations that credentials travel in.

The vendors are those that gitleaks lists, and some providers of models. Expressions are RE2.
"""

import re
from collections.abc import Callable, Iterable

from stdnum import luhn

from langchain_toolmemory.errors import InputError
from langchain_toolmemory.redaction.scanner import MASK, Pattern
from langchain_toolmemory.redaction.secret_names import HEADER, NAME_IN_TEXT, looks_random

# By the least length of what follows the prefix. That must also look generated; see `_generated`.
_PREFIXES = {
    10: r"[srp]k_(?:live|test|prod)_|xox[a-z](?:\.xox[a-z])?-|xapp-",
    16: r"sk-|whsec_|gl(?:pat|rt|dt|ft|ffct|imt|agent|oas|ptt|soat|cbt)-|GR1348941|sm_[aps]at_|NR(?:AK|II|JS)-",
    20: r"gh[pousr]_|github_pat_|ya29\.|lsv2_|sq0(?:atp|csp)-|LTAI|GOCSPX-|sb_secret_|hv[sbr]\.|[ps]at\.",
    28: r"(?:pypi|tvly|xai|pplx|nvapi|pul|ico|p8e|PMAK|HRKU|xkeysib|tk-us|s-s4t2(?:ud|af)|pubkey)-|AIza|AQVN"
    r"|dp\.\w{2,5}\."
    r"|(?:hf|npm|gsk|r8|ntn|pnu|rdme|rubygems|tfp|sgp|sq[upa]|glc|glsa|fo1|fm[12][ar]?|ops|sbp|pcsk|CLOJARS|api_org)_"
    r"|(?:do[opr]_v1|shp(?:at|ca|pa|ss)|lin_api|sntry[su]|pscale_(?:pw|tkn|oauth)|shippo_(?:live|test))_"
    r"|duffel_(?:live|test)_|FLW(?:SEC|PUB)K(?:_TEST)?-|fio-u-|dnkey-|dt0[cs]\d\d\.|sha256~|AGE-SECRET-KEY-1"
    r"|bedrock-api-key-",
    50: r"EZ[AT]K|AKCp|cmVmd|ATATT3|ABSK|EAA[ACM]|eyJrIjoi|ZXlK|sl\.|[ps]k\.|t1\.|v1\.0-|secret_",
}
_EXACT = (
    r"(?:AKIA|ASIA|ABIA|ACCA|A3T[A-Z0-9])[A-Z0-9]{16}\b|SK[0-9a-fA-F]{32}\b|dapi[0-9a-f]{32}(?:-\d)?\b"
    r"|API-[A-Z0-9]{26}\b"
    r"|A3-[A-Z0-9]{6}(?:-[A-Z0-9]{5,11}){4,5}|pat[A-Za-z0-9]{14}\.[0-9a-f]{64}|\w{14}\.atlasv1\.[\w=-]{50,}"
    r"|SG\.[\w.=-]{33,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*|[0-9a-f]{32}-us\d\d?\b|key-[0-9a-f]{32}\b|\w{6}_\w{29}_mmk"
    r"|(?:live|test)_(?:pub_)?[0-9a-f]{31,35}\b|access-(?:sandbox|development|production)-[0-9a-f-]{36}|A{22}[\w%]{80,}"
    r"|(?:sc|ext|scauth|authress)_\w{5,30}\.\w{4,6}\.acc[_-][\w-]{10,}\.[\w+/=-]{30,}|FLWSECK_TEST-\w{12,}"
)
_NOT_VALUES = {MASK, "null", "none", "true", "false", "field", "str", "string", "int", "bytes", "secretstr"}


def _generated(text: str) -> bool:
    """`sk-learn-contrib` and `npm_package_version` start like keys, but go on in words."""
    tail = text[4:]
    return not re.fullmatch(r"[a-z_./-]*\d{0,4}|[A-Z_./-]*", tail) or not re.search(r"[_./-]", tail[4:])


def _is_card(text: str) -> bool:
    # One number in ten passes Luhn by chance, so the issuer's prefix and length must fit too.
    digits = re.sub(r"\D", "", text)
    issued = r"4\d{15}|(5[1-5]|2[2-7]|35)\d{14}|3[47]\d{13}|3[068]\d{12}|6(011|[245]\d\d)\d{12}"
    return bool(re.fullmatch(issued, digits)) and luhn.is_valid(digits)


def _secret(expression: str, confirms: Callable[[str], bool] | None = None) -> Pattern:
    return Pattern("secret", expression, confirms)


# A key may follow an escaped line break, as it does inside JSON text.
_START = r"(?:\b|\\[nrt])"
_VENDORS = "|".join(rf"(?:{prefixes})[\w+/=.~-]{{{length - 1},}}[\w+/=-]" for length, prefixes in _PREFIXES.items())
SECRETS = (
    _secret(rf"{_START}({_VENDORS})", _generated),
    _secret(rf"{_START}({_EXACT})"),
    _secret(rf"{_START}(4b1d[A-Za-z0-9]{{38}}|s\.[A-Za-z0-9]{{24}}|YC[\w-]{{38}}|EAAA[\w-]{{22,}})\b", looks_random),
    _secret(r"[\w~.]{3}\dQ~[\w~.-]{31,34}"),  # Microsoft Entra
    _secret(r"\d{6,16}:A[\w-]{30,}"),  # Telegram
    _secret(r"(?s)-----BEGIN [A-Z0-9 ]*PRIVATE KEY.*?(?:-----END [A-Z0-9 ]*-----|$)"),
    _secret(r"(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks)/([\w+/-]+)"),
    _secret(r"webhook\.office\.com/webhookb2/([\w@/-]+)"),
    _secret(r"://[^\s/:@\"']*:([^\s/\"']+)@"),
    _secret(r"://[\w.-]*:(\d*[^\d\s/\"'][^\s\"'@]*[^\s\"'@/])@"),  # with a slash, but not a port and a path
    _secret(r"https?://([\w-]{20,})@", looks_random),
    _secret(
        r"(?i)[?&](?:key|sig|(?:x-amz-|x-goog-)?signature|auth|jwt)=([^\s&\"'\\]{12,})",
        lambda text: not re.fullmatch(r"[A-Z][A-Z0-9]+-\d+", text),
    ),
    _secret(
        r"(?i)\bbearer +([\w.~+/=-]{8,})",
        lambda text: len(text) > 19 or not re.fullmatch(r"(\d+-)?[A-Za-z]+\.?", text),
    ),
    _secret(r"(?i)\b(?:set-)?cookie: *([\w-]+=[^\r\n\"']+)"),
    _secret(r"\b_\w+_session=(\w{20,})"),
    _secret(
        rf"(?i){NAME_IN_TEXT}(?:\\?[\"']|\*\*)?[ \t]*(?::=|=>|[:=])(?:\*\* )?[ \t]*"
        r"(?:\"((?:[^\"\\]|\\.)+)|\\\"([^\"\\]+)|'([^']+)|(\{(?:[^{}]|\{[^{}]*\})+\}?|\[[^\]]+\]?)"
        r"|((?:(?:basic|bearer|token) +)?[^\s\"'\\,;&{\[(<][^\s\"'\\,;&})]{2,}))",
        lambda text: text.lower().rstrip(".") not in _NOT_VALUES,
    ),
    _secret(
        r"(?i)\b(?:pass(?:word|phrase|code)|api key|token|pin)(?: (?:for|to|of) [\w .@-]{1,30}?)? is:? +(\S{4,})",
        lambda text: not text.rstrip(".,").isalpha(),
    ),
    _secret(rf"(?i)[\"']{NAME_IN_TEXT}[\"'](?:, ?[\"']value[\"']: ?| value=)[\"']([^\"']+)"),
    _secret(rf"(?i)[\[(][\"']{HEADER}[\"'], ?[\"']([^\"']+)"),
    _secret(rf"(?i)[\"']--{NAME_IN_TEXT}[\"'], ?[\"']([^\"']+)"),
    _secret(rf"(?i)<{NAME_IN_TEXT}>([^<]+)</"),
    _secret(r"(?i)\b(?:create|alter|grant)\b.*?\b(?:password|identified by) '([^']+)"),
    # A password runs on past a separator, unless another name follows.
    _secret(r"(?i)(?:password|passwd|pwd|secret)=([^\s\"'\\,;&]*(?:[,;&][^\s\"'\\,;&=:]+)+)(?:[\s\"'\\,;&]|$)"),
    _secret(r"(?i)\b(?:api|access|secret) key\**:\** *([\w.+/=-]{8,})", lambda text: not text.isalpha()),
    _secret(rf"(?i)(?:^|\s)--{NAME_IN_TEXT} +[\"']?([^\s\"'-][^\s\"']{{2,}})"),
    _secret(r"\bcurl\b.*?\s(?:-u|--user) +[\"']?[^\s:]+:([^\s\"']+)"),
    _secret(r"\b(?:mysql|mariadb)\w*\b.*?\s-p[\"']?([^\s\"']{3,})"),
    _secret(r"(?m)^data:[ \t]*\n((?:[ \t]+[\w.-]+: +[A-Za-z0-9+/]{8,}={0,2}\n)+)(?:.*\n)*?kind: Secret\b"),
    _secret(r"(?m)^kind: Secret\n(?:[^-\n].*\n)*?data:[ \t]*\n((?:[ \t]+[\w.-]+: +\S+\n?)+)"),
    # Pydantic shortens the input that it echoes, leaving pieces of secrets that no pattern knows.
    _secret(r"input_value=(.{0,40}\.\.\..{0,40}), input_type"),
    Pattern(
        "card", r"(?:^|[^\w.-]|\D[.-])([2-6]\d{3}(?:[ -]?\d{4}[ -]?\d{4}[ -]?\d{4}|[ -]?\d{6}[ -]?\d{4,5}))\b", _is_card
    ),
)


def secret_patterns(extra: Iterable[str | re.Pattern[str]] = ()) -> tuple[Pattern, ...]:
    """Ours, and then the user's."""

    def expression(pattern: str | re.Pattern[str]) -> str:
        if isinstance(pattern, str):
            return pattern
        if pattern.flags & re.VERBOSE:
            raise InputError(f"The pattern {pattern.pattern!r} is verbose, which RE2 cannot read. Leave out the flag.")
        flags = {re.IGNORECASE: "(?i)", re.DOTALL: "(?s)", re.MULTILINE: "(?m)"}
        return "".join(inline for flag, inline in flags.items() if pattern.flags & flag) + pattern.pattern

    # The outer group makes the whole match the secret, whatever groups the user wrote.
    return (*SECRETS, *(_secret(f"({expression(pattern)})") for pattern in extra))
