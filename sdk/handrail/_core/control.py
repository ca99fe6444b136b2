"""What handrail's own handlers may know and do in a session. `SessionControl` explains the members."""

import contextvars
from collections.abc import Awaitable, Callable
from typing import Any

from handrail._core import context
from handrail._core.machine import Cause
from handrail._core.parts import SessionParts
from handrail._core.requests import PendingRequest
from handrail._core.seam import event_for
from handrail._core.turn import TurnCore
from handrail.events import SessionEvent
from handrail.handler import Handler
from handrail.results import Settlement
from handrail.updates import SessionUpdateEvent


class Control:
    session: Any

    def __init__(self, parts: SessionParts, model: str | None) -> None:
        self.agent = parts.registry.agent
        self.guest = parts.guest
        self.model = model
        self._parts = parts

    def run(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call their hooks from a task that is not the session's. If there are none, this gives `None`."""
        if not self._parts.chain.hooked:
            return None
        inside = contextvars.copy_context()
        inside.run(context.control.set, self)
        return inside.run(function, *args)

    async def tell_each(self, hook: Callable[[Handler], Awaitable[None]]) -> None:
        token = context.control.set(self)
        try:
            for handler in self._parts.chain.hooked:
                await hook(handler)
        finally:
            context.control.reset(token)

    def spawn(self, function: Callable[..., Awaitable[None]], *args: Any) -> None:
        self._parts.tasks.spawn(function, *args)

    @property
    def left_open(self) -> bool:
        return self._parts.left_open

    @property
    def reports_tokens(self) -> bool | None:
        return self._parts.driver.reports_tokens

    @property
    def reports_cost(self) -> bool | None:
        return self._parts.driver.reports_cost

    @property
    def left_unanswered(self) -> bool:
        handling = context.handling.get()
        return self.left_open and isinstance(handling, PendingRequest) and not handling.answered

    @property
    def handlers_in_turn(self) -> bool:
        return self._handled_turn() is not None

    def denials(self) -> list[Settlement]:
        turn = self._handled_turn()
        return turn.record.calls.denials if turn else []

    def stop_turn(self, cause: Cause) -> None:
        handling = context.handling.get()
        if isinstance(handling, PendingRequest) and handling.open:
            handling.stop_turn(cause)
        elif turn := self._handled_turn():
            turn.stop_if_ours(cause)

    def announce(self, update: SessionUpdateEvent) -> None:
        self._parts.queue.put_next(
            SessionEvent(session_id=self._parts.id, event=event_for(update), update=update)
        )

    def _handled_turn(self) -> TurnCore | None:
        handling = context.handling.get()
        return handling.turn if isinstance(handling, PendingRequest) else self._parts.queue.turn
