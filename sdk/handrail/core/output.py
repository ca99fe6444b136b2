"""Typed results: asking for JSON that fits a type, and finding it in the answer."""

import re
from typing import Any

import msgspec

from handrail import _json, _schema

_FENCE = re.compile(r"^[ \t]*```[^\n`]*$", re.M)


def instruction(schema: dict[str, Any]) -> str:
    return f"End with an answer that is only JSON and fits this JSON schema:\n{_json.encode(schema).decode()}"


def correction(error: Exception, schema: dict[str, Any]) -> str:
    return f"That answer was not accepted: {error}\n\n{instruction(schema)}"


def parse(text: str, kind: Any) -> Any:
    """The whole answer as a `kind`, or else its last fenced block. Raises `msgspec.DecodeError`."""
    # JSON strings hold no raw newline, so a fence on a line of its own is never inside one.
    blocks = _FENCE.split(text)[1::2]
    try:
        return _schema.parse(blocks[-1] if blocks else text, kind)
    except RecursionError:
        raise msgspec.DecodeError("JSON is nested too deeply") from None
