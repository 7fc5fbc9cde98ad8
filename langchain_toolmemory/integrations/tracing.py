"""Finds the OpenTelemetry trace that a call belongs to, without importing what the program does not use."""

import sys
from typing import Any


def otel_trace_id(span: Any = None) -> str | None:
    """Of this span, or else of the current one."""
    api = sys.modules.get("opentelemetry.trace")
    number = (span or api.get_current_span()).get_span_context().trace_id if api else 0
    return f"{number:032x}" if number else None
