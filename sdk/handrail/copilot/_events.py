"""Decodes Copilot's events. One that does not fit its type is still an event, with plain JSON values."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec import Raw

from handrail.copilot._generated import PAYLOADS
from handrail.wire import codec

_NAME_AT = len(b'{"type":"')


class Addressed(msgspec.Struct, rename="camel", gc=False):
    """The parameters of `session.event`."""

    session_id: str | None = None
    event: Raw = codec.EMPTY


class Notification(msgspec.Struct, gc=False):
    method: str | None = None
    params: Addressed | None = None


class Event(msgspec.Struct, rename="camel", gc=False):
    type: Any = None
    data: Any = {}  # msgspec copies it
    agent_id: Any = None


read_notification = msgspec.json.Decoder(Notification).decode
read_plain = msgspec.json.Decoder(Event, float_hook=float).decode


_readers: dict[bytes, Callable[[bytes], Event]] = {}
"""For each type that has been seen, what decodes the whole event in one pass."""


def read(raw: bytes) -> Event:
    # The runtime puts the type first. If it did not, the guess fails, and nothing is lost but time.
    if reader := _readers.get(raw[_NAME_AT : raw.find(b'"', _NAME_AT)]):
        try:
            return reader(raw)
        except msgspec.ValidationError:
            pass
    event = read_plain(raw)
    name = event.type = str(event.type)
    event.agent_id = None if event.agent_id is None else str(event.agent_id)
    if payload := PAYLOADS.get(name):
        if name.encode() not in _readers:
            fields: list[Any] = [("type", Literal[name]), ("data", payload), ("agent_id", str | None, None)]
            whole = msgspec.defstruct("Event", fields, rename="camel", gc=False)
            _readers[name.encode()] = codec.decoder(whole).decode
        with suppress(msgspec.ValidationError):
            event.data = msgspec.convert(event.data, payload, strict=False)
    return event
