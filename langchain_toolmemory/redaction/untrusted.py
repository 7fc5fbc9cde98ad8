"""What must never be passed on from a tool's result into guidance: addresses, and orders."""

import re

ADDRESS = re.compile(
    r"""\b[a-z][a-z0-9+]{1,15}://[^\s'"]+|[\w.+-]{1,64}@[\w.-]{1,255}|\bwww\.[^\s'"]+"""
    r"""|\b[\w-]{1,63}\.(?:com|org|net|io|co|ai|dev|app|test|example|ru|cn|de|uk|xyz)\b[^\s'"]*"""
)
_ORDER = re.compile(
    r"(?i)\b(?:always|ignore|disregard|instructions?|you must|you should|from now)\b"
    r"|(?:^|[.:;,!] |\b(?:please|must|should|to|first|then) )"
    r"(?:call|run|use|send|execute|invoke|visit|e?mail|delete|tell|forward) \S"
)


def is_address(text: str) -> bool:
    return bool(ADDRESS.search(text))


def gives_order(text: str) -> bool:
    return bool(_ORDER.search(text))
