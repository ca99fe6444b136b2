"""The handler that holds each request in its own task until an answer arrives by id."""

import threading
import uuid
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterable
from datetime import UTC, datetime
from typing import Any, TypeVar, cast

import anyio
import anyio.lowlevel
import attrs

from handrail.events import (
    AutoModeSwitch,
    ElicitationRequest,
    ExitPlanMode,
    ExternalTool,
    PermissionRequest,
    Request,
    UserInput,
)
from handrail.handler import Handler
from handrail.inbox._convert import KINDS, check
from handrail.inbox._errors import NotPendingError
from handrail.inbox._signal import Signal
from handrail.responses import (
    AutoModeSwitchResponse,
    ElicitationResponse,
    ExitPlanModeResponse,
    HandlerResponse,
    PermissionResponse,
    ToolResponse,
    UserInputResponse,
)

R = TypeVar("R")

REMEMBERED = 1024
"""For how many past requests a late answer is told what became of them."""

_REASONS = {
    "answered": "was answered already",
    "passed_on": "was passed on to the next handler",
    "timed_out": "timed out, and was passed on to the next handler",
    "withdrawn": "was withdrawn: its turn or session ended, it expired, or another client answered it",
    "unknown": "is not in this inbox, or left it long ago",
}


@attrs.frozen(kw_only=True)
class InboxItem:
    """A request that waits in an `Inbox`."""

    id: str
    """Unique across sessions, agents and restarts, which the request's own `request_id` is not."""
    request: Request[Any]
    received_at: datetime


@attrs.define
class _Slot:
    item: InboxItem
    response: Any = None
    reason: str = "withdrawn"
    decided: Signal = attrs.Factory(Signal)
    collected: Signal = attrs.Factory(Signal)


class Inbox(Handler):
    """Parks requests, so that other tasks can list them and answer by id.

    One inbox can serve any number of sessions and agents, and its methods work from any thread or
    event loop.

    Args:
        kinds: The request classes to take; by default all six. Calls of `@tool` functions never wait here.
        timeout: Seconds after which an unanswered request is passed on to the next handler.
    """

    def __init__(
        self, *, kinds: Iterable[type[Request[Any]]] | None = None, timeout: float | None = None
    ) -> None:
        if isinstance(kinds, type | str):
            raise TypeError("kinds is a list, such as [PermissionRequest, UserInput]")
        self.handles: frozenset[type] = frozenset(KINDS.values() if kinds is None else kinds)
        for kind in self.handles.difference(KINDS.values()):
            raise TypeError(f"kinds lists request classes, such as PermissionRequest, not {kind!r}")
        if timeout is not None and not timeout > 0:
            raise ValueError(f"timeout is a positive number of seconds, or None, not {timeout!r}")
        self._timeout = timeout
        self._slots: dict[str, _Slot] = {}
        self._past: OrderedDict[str, str] = OrderedDict()
        self._changed = Signal()
        """Set, and replaced, at each change. Take it before looking, or a change could slip between."""
        self._lock = threading.RLock()

    def pending(self, session_id: str | None = None) -> list[InboxItem]:
        """What is waiting now, oldest first: everything, or one session's."""
        with self._lock:
            items = [slot.item for slot in self._slots.values()]
        return [item for item in items if session_id in (None, item.request.session_id)]

    async def watch(self, session_id: str | None = None) -> AsyncIterator[list[InboxItem]]:
        """Give `pending(session_id)` at once, and again when it differs. A slow reader gets the latest."""
        seen = None
        while True:
            changed, items = self._changed, self.pending(session_id)
            if (ids := [item.id for item in items]) != seen:
                seen = ids
                yield items
            else:
                await changed.wait()

    async def wait(self, session_id: str | None = None) -> InboxItem:
        """The oldest waiting request, as soon as there is one. It stays until it is answered."""
        await anyio.lowlevel.checkpoint()
        while True:
            changed = self._changed
            if items := self.pending(session_id):
                return items[0]
            await changed.wait()

    async def answer(self, id: str, response: HandlerResponse) -> None:
        """Give the session the answer to the item `id`. Vetoes still apply to an approval.

        Raises:
            NotPendingError: The answer is late or repeated, or the id is unknown.
            InvalidAnswerError: The answer does not fit. The request goes on waiting.
        """
        check(self._find(id).item.request, response)
        await self._decide(id, response, "answered")

    async def pass_on(self, id: str) -> None:
        """Leave the item `id` to the next handler. Raises `NotPendingError` as `answer` does."""
        await self._decide(id, None, "passed_on")

    # Overriding `on_event` instead would also park the calls of `@tool` functions.

    async def on_permission_request(self, event: PermissionRequest) -> PermissionResponse | None:
        return await self._park(event)

    async def on_user_input(self, event: UserInput) -> UserInputResponse | None:
        return await self._park(event)

    async def on_external_tool(self, event: ExternalTool) -> ToolResponse | None:
        return await self._park(event)

    async def on_elicitation(self, event: ElicitationRequest) -> ElicitationResponse | None:
        return await self._park(event)

    async def on_exit_plan_mode(self, event: ExitPlanMode) -> ExitPlanModeResponse | None:
        return await self._park(event)

    async def on_auto_mode_switch(self, event: AutoModeSwitch) -> AutoModeSwitchResponse | None:
        return await self._park(event)

    async def _park(self, request: Request[R]) -> R | None:
        if type(request) not in self.handles:
            return None
        slot = _Slot(InboxItem(id=uuid.uuid4().hex, request=request, received_at=datetime.now(UTC)))
        with self._lock:
            self._slots[slot.item.id] = slot
            self._notify()
        try:
            with anyio.move_on_after(self._timeout):
                await slot.decided.wait()
            # A withdrawal beats an answer given in the same moment, and an answer beats the timeout.
            await anyio.lowlevel.checkpoint_if_cancelled()
            with self._lock:
                if slot.item.id in self._slots:
                    self._remove(slot, "timed_out")
            return cast("R | None", slot.response)
        except BaseException:
            self._remove(slot, "withdrawn")
            raise
        finally:
            slot.collected.set()

    def _find(self, id: str) -> _Slot:
        with self._lock:
            if id not in self._slots:
                raise _not_pending(id, self._past.get(id, "unknown"))
            return self._slots[id]

    async def _decide(self, id: str, response: Any, reason: str) -> None:
        with self._lock:
            slot = self._find(id)
            slot.response = response
            self._remove(slot, reason)
        slot.decided.set()
        await slot.collected.wait()
        if slot.reason != reason:
            raise _not_pending(id, slot.reason)

    def _remove(self, slot: _Slot, reason: str) -> None:
        with self._lock:
            self._slots.pop(slot.item.id, None)
            slot.reason = self._past[slot.item.id] = reason
            if len(self._past) > REMEMBERED:
                self._past.popitem(last=False)
            self._notify()

    def _notify(self) -> None:
        changed, self._changed = self._changed, Signal()
        changed.set()


def _not_pending(id: str, reason: str) -> NotPendingError:
    return NotPendingError(f"The request {id!r} {_REASONS[reason]}.", reason=reason)
