"""The way of nearly every Copilot event. It is odd for the sake of speed: it saves 40% of an event's CPU.

The runtime lays out all events of one session and type alike, up to their data. So that *head* is parsed once
and then looked up, and the rest is decoded in one pass. Any frame that does not fit takes the plain way.
"""

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from handrail._core.rpc_backend import RpcAgent
from handrail._transport import codec
from handrail._util._faults import internal_error
from handrail.copilot._driver import HANDLED, CopilotDriver
from handrail.copilot._generated import PAYLOADS
from handrail.copilot._payload_parts import MissingPayloads
from handrail.copilot._updates import TRANSLATIONS, Translation
from handrail.events import AgentEvent, SessionEvent

# A head is these three, with the session's id and the type between them.
_HEAD_START = b'{"jsonrpc":"2.0","method":"session.event","params":{"sessionId":"'
_HEAD_MIDDLE = b'","event":{"type":"'
_HEAD_END = b'","data":'
_MAX_HEAD_BYTES = 400
_HEADS_PER_SESSION = 64
_PLAIN_NAME = re.compile(rb"[\w.]+").fullmatch


class _Head(msgspec.Struct, gc=False):
    session_id: str
    start: int
    """Where the event starts in its frame."""
    name: str
    decode: Callable[[bytes], Any]
    translate: Translation | None


class FastPath(RpcAgent):
    _drivers: Mapping[str, CopilotDriver]
    _heads: dict[bytes, _Head]

    def _shortcut(self, frame: bytes) -> bool:
        end = frame.find(_HEAD_END)
        if not 0 < end < _MAX_HEAD_BYTES:
            return False
        if not (head := self._heads.get(frame[:end]) or self._learn(frame[:end])):
            return False
        session_id, name, translate = head.session_id, head.name, head.translate
        raw = frame[head.start : -2]  # if more keys follow the event, this is not JSON, and `decode` says so
        try:
            driver, decoded = self._drivers[session_id], head.decode(raw)
        except (KeyError, msgspec.DecodeError):
            return False
        data, agent_id, turns, update = decoded.data, decoded.agent_id, driver.turns, None
        event = turns.latest = AgentEvent(type=name, data=data, raw=raw)
        try:  # `Driver.guard` and the usual ways of `CopilotDriver.receive`, without their calls
            if translate:
                update = translate(turns.timeline, data, agent_id is None)
            elif name in HANDLED:
                driver.receive(event, agent_id, data)
                return True
            driver.host.event(
                SessionEvent(session_id=session_id, agent_id=agent_id, event=event, update=update)
            )
        except RecursionError:
            raise
        except Exception as fault:
            driver.host.fail(internal_error(fault))
        return True

    def _learn(self, head: bytes) -> _Head | None:
        before, _, after = head.partition(_HEAD_MIDDLE)
        driver = self._drivers.get(before.removeprefix(_HEAD_START).decode())
        try:
            if not (driver and before.startswith(_HEAD_START) and (of_type := _of_type(after))):
                return None
        except MissingPayloads:  # for the plain way to report
            return None
        if len(self._heads) > _HEADS_PER_SESSION * (len(self._drivers) + 1):  # most are of closed sessions
            self._heads.clear()
        known = self._heads[head] = _Head(driver.host.id, head.rindex(b"{"), *of_type)
        return known


@functools.lru_cache(512)
def _of_type(written: bytes) -> tuple[str, Callable[[bytes], Any], Translation | None] | None:
    """A `_Head`'s `name`, `decode` and `translate`. A fifth of the runtime's events are not in its schema."""
    if not _PLAIN_NAME(written):
        return None
    name = written.decode()
    return name, _decoder(PAYLOADS.get(name, Any)), TRANSLATIONS.get(name)


@functools.cache
def _decoder(payload: Any) -> Callable[[bytes], Any]:
    fields: list[Any] = [("data", payload), ("agent_id", str | None, None)]
    return codec.decoder(msgspec.defstruct("Event", fields, rename="camel", gc=False)).decode
