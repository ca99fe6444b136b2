"""Settles each request exactly once, in a task of its own.

A request is *open* until we start to send its answer or it is withdrawn; whichever comes first stands. It is
*settled* when its handlers have heard which.
"""

import logging
import math
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import anyio

from handrail._core import context
from handrail._core.decide import Decider
from handrail._core.machine import Cause, Input, Reason
from handrail._core.seam import Reply
from handrail._core.supervisor import SessionTasks
from handrail._core.turn import TurnCore
from handrail._util.native import Flag
from handrail.errors import ConnectionLostError, HandrailError, ProtocolError, StateError
from handrail.events import PermissionRequest, Request
from handrail.results import Settlement

log = logging.getLogger("handrail")


class Requests:
    """One session's requests that are not settled."""

    def __init__(self, decider: Decider, tasks: SessionTasks, on_settled: Callable[[], None]) -> None:
        self.by_id: dict[str, PendingRequest] = {}
        self.decider = decider
        self.tasks = tasks
        self._on_settled = on_settled

    def add(
        self, request: Request[Any], reply: Reply, dismiss: Callable[[], None] | None
    ) -> "PendingRequest":
        pending = self.by_id[request.request_id] = PendingRequest(self, request, reply, dismiss)
        return pending

    def remove(self, pending: "PendingRequest") -> None:
        del self.by_id[pending.request.request_id]
        self._on_settled()

    def all(self) -> "list[PendingRequest]":
        return list(self.by_id.values())

    def of(self, turn: TurnCore) -> "list[PendingRequest]":
        return [pending for pending in self.by_id.values() if pending.turn is turn]


class PendingRequest:
    def __init__(
        self,
        requests: Requests,
        request: Request[Any],
        reply: Reply,
        dismiss: Callable[[], None] | None,
    ) -> None:
        self.request = self.waiting_for = request
        self.turn: TurnCore | None = None
        self.came_after: TurnCore | None = None
        """A turn that the agent had just ended. It takes the request over if it goes on or is stopped."""
        self.open = True
        self.answered = False
        """We have begun to send its answer."""
        self.stops_turn = False
        """Its refusal is to go out ahead of the cancel."""
        self.settled = Flag()
        self._requests = requests
        self._reply = reply
        self._dismiss = dismiss
        self._scope = requests.tasks.new_scope()
        self._expires_at = request.expires_at if isinstance(request, PermissionRequest) else None
        self._started = False

    def start(self) -> None:
        if not self._started:
            self._started = True
            self._requests.tasks.spawn_scoped(self._run)

    def withdraw(self, *, tell_agent: bool) -> None:
        if self.open:
            self.open = False
            self._scope.cancel()
            if tell_agent and self._dismiss:
                try:
                    self._dismiss()
                except Exception:  # the others must be withdrawn all the same
                    log.exception("Could not tell the agent that a request gets no answer")
            self.start()  # so that the handlers hear how it ended

    def too_late(self) -> bool:
        # trio's scope is dear to ask, so that is done only if it has a deadline.
        return not self.open or (self._expires_at is not None and self._scope.cancel_called)

    def stop_turn(self, cause: Cause) -> None:
        if self.turn:
            self.stops_turn = True
            stop = self.turn.stop if cause.reason is Reason.DENIED else self.turn.stop_if_ours
            stop(cause, after_refusal=True)

    async def _run(self) -> None:
        context.handling.set(self)
        settlement = None
        try:
            with self._scope:
                settlement = await self._answer()
            self.withdraw(tell_agent=True)
            if self.stops_turn and self.turn:
                self.turn.feed(Input.REFUSAL_SENT)
        finally:
            try:
                settlement = settlement or Settlement(request=self.request, response=None)
                await self._requests.decider.announce(settlement, self.turn)
            finally:
                self._requests.remove(self)
                self.settled.set()

    async def _answer(self) -> Settlement | None:
        """Decide in time, and send that. Returns the decision if the agent took it."""
        if self._expires_at:
            left = (self._expires_at - datetime.now(UTC)).total_seconds()
            self._scope.deadline = anyio.current_time() + left
        if self.too_late():
            return None
        decision = await self._requests.decider.decide(self.request, self)
        if decision.response is None:
            return None
        self.open, self.answered = False, True
        if self._expires_at:  # nothing cancels an answer that is on its way
            self._scope.deadline = math.inf
        if self.turn:
            self.turn.record.calls.note_answer(decision)
        return decision if await self._send(decision.response) else None

    async def _send(self, response: Any) -> bool:
        try:
            return await self._reply(response)
        except (ConnectionLostError, StateError):  # the whole session has failed, or is closed
            return False
        except Exception as fault:
            log.warning("The agent did not take the answer to a request: %s", fault)
            # It may still be waiting for this answer, so the turn cannot go on.
            if self.turn and self.turn.machine.with_agent and not self.turn.machine.stopping:
                known = isinstance(fault, HandrailError)
                error = fault if known else ProtocolError(f"Cannot send an answer: {fault!r}")
                self.turn.stop(Cause(Reason.AGENT_FAILED, error))
            return False


async def wait_settled(requests: list[PendingRequest], seconds: float) -> None:
    if requests:
        with anyio.move_on_after(seconds):
            for pending in requests:
                await pending.settled.wait()
