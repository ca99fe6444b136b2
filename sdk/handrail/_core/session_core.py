"""A session's core: its queue, its open requests and its turns. It exists once, for every back end.

To the driver it is the `SessionHost`. The reader hands it what the agent said and never waits. So there are
two clocks: `turns.current` is the turn that the agent is in, and `queue.turn` is the turn that the handlers
have reached. Withdrawals and failures skip the queue.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import anyio

from handrail._core import context
from handrail._core.chain import HandlerChain
from handrail._core.closing import Closing
from handrail._core.control import Control
from handrail._core.decide import Decider
from handrail._core.failures import HandlerFailures
from handrail._core.parts import Phase, Registry, SessionParts
from handrail._core.queue import EventQueue
from handrail._core.requests import PendingRequest, Requests
from handrail._core.seam import Callback, Driver, Reply, SessionHost, Setup
from handrail._core.supervisor import SessionTasks
from handrail._core.turn import TurnCore
from handrail._core.turns import Turns
from handrail._transport.link import Connect, Link
from handrail._util._turn_failure import turn_failure
from handrail.actions import Action
from handrail.errors import BacklogError, HandrailError, RpcError
from handrail.events import AgentEvent, Request
from handrail.handler import METHODS
from handrail.updates import SessionUpdateEvent, TurnComplete


class SessionCore(SessionParts):
    def __init__(
        self,
        registry: Registry,
        chain: HandlerChain,
        setup: Setup,
        make_driver: Callable[[SessionHost, Setup], Driver],
        *,
        raise_errors: bool,
    ) -> None:
        super().__init__(registry, chain, guest=setup.guest)
        self.driver = make_driver(self, setup)
        self._link = self.driver.link
        self.control = Control(self, setup.model)
        self.failures = HandlerFailures(raise_errors=raise_errors)
        self.tasks = SessionTasks(registry.supervisor, self.control, self.fail)
        self.queue = EventQueue(self, self._link, chain, self.failures, self.limits.max_backlog_bytes)
        decider = Decider(chain, self.failures, self.driver, self.limits.settle_timeout)
        self.requests = Requests(decider, self.tasks, self.note_activity)
        self.turns = Turns(self)
        self.ending = Closing(self, self.turns)
        self.event = self.queue.put

    async def open(self) -> None:
        self._link.check()
        self._link.join(self)
        await self.driver.open()
        if self.chain.hooked:
            await self._tell_opened(resumed=self.driver.setup.resume is not None)

    async def _tell_opened(self, *, resumed: bool) -> None:
        await self.control.tell_each(lambda handler: handler._handrail_opened(resumed))

    # `SessionHost`, for the driver.

    @property
    def in_turn(self) -> bool:
        return self.turns.current is not None

    @property
    def stopping(self) -> bool:
        return self.turns.stopping_turn is not None

    @property
    def closing(self) -> bool:
        return self.phase is not Phase.OPEN or self.error is not None

    async def open_link(self, link: Link, connect: Connect, handshake: Callable[[], Awaitable[None]]) -> None:
        self.check()
        self.own_link = link
        await self.registry.open_link(link, connect, handshake)

    def bind(self, session_id: str) -> None:
        self.check()  # a session that is gone would never give the id up
        self.registry.bind(session_id, self)
        self.id = session_id

    def event_later(self, fetch: Callable[[], Awaitable[SessionUpdateEvent | None]]) -> None:
        async def deliver() -> None:
            with anyio.move_on_after(self.limits.probe_timeout), suppress(HandrailError):
                if update := await fetch():
                    self.control.announce(update)

        self.queue.put_job(deliver)

    def describe_call(self, tool_call_id: str, action: Action) -> None:
        if turn := self.turns.current:
            self.queue.put_job(lambda: turn.record.calls.describe_call(tool_call_id, action))

    def ask(self, request: Request[Any], reply: Reply, dismiss: Callable[[], None] | None = None) -> None:
        if self.is_pending(request.request_id):
            return
        if len(self.requests.by_id) >= self.limits.max_open_requests:
            self.overflow("requests are open", "max_open_requests")
        pending = self.requests.add(request, reply, dismiss)
        if not isinstance(request, Callback) or request.in_turn:
            self.turns.place(pending)
        if not (pending.turn and pending.turn.machine.with_agent):  # a running turn keeps the link busy
            self.note_activity()
        # While the session closes, a back end's own requests are still served: it may have a hook for that.
        too_late = self.error or (self.phase is Phase.CLOSING and type(request) in METHODS)
        if self.phase is Phase.DETACHING:
            pending.withdraw(tell_agent=False)
        elif too_late or (pending.turn and pending.turn.machine.stopping):
            pending.withdraw(tell_agent=True)
        elif isinstance(request, Callback):
            pending.start()
        else:
            self.queue.put_job(pending.start)

    def is_pending(self, request_id: str) -> bool:
        return request_id in self.requests.by_id

    def withdraw(self, request_id: str, *, tell_agent: bool = False) -> None:
        if pending := self.requests.by_id.get(request_id):
            pending.withdraw(tell_agent=tell_agent)

    def began(self) -> None:
        if not self.error:
            self.turns.began()
            self.changed.pulse()

    def ended(
        self,
        account: TurnComplete,
        event: AgentEvent | None = None,
        *,
        error: HandrailError | None = None,
        follow_up: str | None = None,
    ) -> None:
        if isinstance(error, RpcError):
            error = turn_failure(str(error), code=str(error.data or ""))
        self.turns.ended(account, event, error, follow_up)

    async def wait_for_end(self, seconds: float) -> bool:
        if turn := self.turns.current:
            with anyio.move_on_after(seconds):
                await turn.until(lambda machine: not machine.with_agent)
        return turn is None or not turn.machine.with_agent

    def fail(self, error: HandrailError) -> None:
        if self.error:
            return
        self.error = error
        self.left_open |= self.phase is Phase.OPEN and self._link.error is not None
        self.queue.accepting = False
        self.changed.pulse()
        if self.phase is Phase.OPEN:
            self.turns.fail(error, link_works=self._link.error is None)
        else:  # closing has ended the turn, and has a deadline of its own
            self.turns.leave()
        self.ending.withdraw_requests()
        self.driver.drop_claim()
        if self.own_link:
            self.own_link.close()

    def let_go(self, why: str) -> None:
        self.ending.let_go(why)

    def spawn(self, function: Callable[..., Awaitable[None]], *args: Any) -> None:
        self.tasks.spawn(function, *args)

    # For the link and the session's own pieces.

    @property
    def needs_reading(self) -> bool:
        return not self.queue.behind or (self.in_turn and self.stopping)

    def note_activity(self) -> None:
        self.last_activity = self._link.now()
        self._link.note_busy(self, bool(self.requests.by_id) or self.in_turn)

    def overflow(self, what: str, limit: str) -> None:
        value = getattr(self.limits, limit)
        self.fail(BacklogError(f"The session failed: too many {what} (Limits.{limit} is {value})."))

    def turn_over(self, turn: TurnCore) -> None:
        self.changed.pulse()
        self.control.run(self.chain.turn_over, self.id, turn.result, turn.error)

    async def tell_closed(self) -> None:
        await self.control.tell_each(lambda handler: handler._handrail_closed())

    # For `Session`.

    def in_request(self) -> bool:
        """Whether the calling task is a request's, or was started by one."""
        return isinstance(context.handling.get(), PendingRequest) and self.in_handler()

    def in_handler(self) -> bool:
        """Whether the running turn may be waiting for the calling task."""
        handling = context.handling.get()
        if isinstance(handling, PendingRequest):
            request = handling.request
            is_ours = self.requests.by_id.get(request.request_id) is handling
            return is_ours and (not isinstance(request, Callback) or request.in_turn)
        return handling is not None and handling is self.queue.delivering
