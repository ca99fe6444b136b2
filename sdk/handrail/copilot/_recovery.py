"""Finds the requests that were waiting before we joined a session. The runtime does not announce them again.

They are read from its event log, which every version has and which keeps each request in its full shape.

One trap: after a crash the runtime runs an approved call from the model's *original* arguments, through the
hooks again, and does not ask a second time. If a hook changed the arguments then, or does so now, the
handlers would approve one thing and another would run. Such a call is refused, and the model told to repeat
it. The log does not show what a hook answered, so we write `CHANGED` into it.
"""

from typing import Any

import attrs

from handrail.copilot import _requests
from handrail.core.backend import Driver
from handrail.wire.codec import pick

CHANGED = "handrail: a hook changed the arguments of a tool call."
CALL_AGAIN = "This call was interrupted by a restart and did not run. Make it again."

_TYPES = [
    *_requests.KINDS,
    *sorted(_requests.COMPLETIONS),
    *("tool.execution_start", "tool.execution_complete", "assistant.turn_start", "abort", "session.info"),
]


@attrs.frozen
class Waiting:
    type: str
    data: Any
    agent_id: str | None
    call_id: str | None
    call: tuple[str, Any] | None
    """The tool's name and the model's arguments."""
    changed: bool
    """A hook may have changed them."""


class Backlog:
    """Folds the log into the requests that are still open."""

    def __init__(self) -> None:
        self.open: dict[str, Waiting] = {}
        self._calls: dict[str | None, tuple[str, Any]] = {}
        self._changed = False

    def add(self, event: Any) -> None:
        name, data, agent_id = pick(event, str, "type"), pick(event, Any, "data"), pick(event, str, "agentId")
        request_id = pick(data, str, "requestId")
        call_id = pick(data, str, "toolCallId") or pick(data, str, "permissionRequest", "toolCallId")
        if name in _requests.KINDS and request_id and not pick(data, bool, "resolvedByHook"):
            call = self._calls.get(call_id)
            self.open[request_id] = Waiting(name, data, agent_id, call_id, call, self._changed)
        elif name in _requests.COMPLETIONS:
            self.open.pop(request_id, None)
        elif name == "tool.execution_start":
            self._calls[call_id] = pick(data, str, "toolName"), pick(data, Any, "arguments")
        elif name == "tool.execution_complete":  # some completions of requests are not stored
            self._calls.pop(call_id, None)
            self.open = {key: it for key, it in self.open.items() if it.call_id != call_id}
        elif name == "session.info":
            self._changed |= pick(data, str, "message") == CHANGED
        elif name == "abort" and agent_id is None:
            self.open.clear()
        elif name in ("abort", "assistant.turn_start"):
            self.open = {key: it for key, it in self.open.items() if it.agent_id != agent_id}
            self._changed &= agent_id is not None


async def waiting(driver: Driver) -> dict[str, Waiting]:
    """The session's open requests, by id, oldest first."""
    backlog = Backlog()
    query = {"types": _TYPES, "includeEphemeral": True, "max": 1000}
    while True:
        page = await driver.call("session.eventLog.read", query)
        for event in pick(page, list, "events") or ():
            backlog.add(event)
        cursor = pick(page, str, "cursor")
        if not pick(page, bool, "hasMore") or cursor == query.get("cursor"):
            break
        query["cursor"] = cursor
    listed = pick(await driver.call("session.permissions.pendingRequests"), list, "items") or ()
    permissions = {pick(item, str, "requestId") for item in listed}
    return {
        key: it for key, it in backlog.open.items() if it.type != "permission.requested" or key in permissions
    }
