"""Decodes Copilot's events. One that does not fit its type is still an event, with plain JSON values."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec import Raw

from handrail.copilot._generated import PAYLOADS
from handrail.wire import codec

usual_frame = re.compile(
    rb'\{"jsonrpc":"2\.0","method":"session\.event","params":'
    rb'\{"sessionId":"([^"]*)","event":(\{"type":"([^"]*)".*)\}\}',
    re.S,
).fullmatch
"""The session's id, the event and its type, from a frame laid out as the runtime does it.

If more keys follow the event, the second group is not JSON, and its reader says so.
"""


class Addressed(msgspec.Struct, rename="camel", gc=False):
    """The parameters of `session.event`."""

    session_id: str
    event: Raw


class Event(msgspec.Struct, rename="camel", gc=False):
    type: Any = None
    data: Any = msgspec.field(default_factory=dict)
    agent_id: Any = None


read_addressed = msgspec.json.Decoder(Addressed).decode
read_plain = msgspec.json.Decoder(Event, float_hook=float).decode
readers: dict[bytes, Callable[[bytes], Event]] = {}
"""For each known type that `read` has met, what decodes a well-formed event in one pass."""


def read(raw: bytes) -> Event:
    event = read_plain(raw)
    name = event.type = str(event.type)
    event.agent_id = None if event.agent_id is None else str(event.agent_id)
    if payload := PAYLOADS.get(name):
        if name.encode() not in readers:
            fields: list[Any] = [("type", Literal[name]), ("data", payload), ("agent_id", str | None, None)]
            whole = msgspec.defstruct("Event", fields, rename="camel", gc=False)
            readers[name.encode()] = codec.decoder(whole).decode
        with suppress(msgspec.ValidationError):
            event.data = msgspec.convert(event.data, payload, strict=False)
    return event
