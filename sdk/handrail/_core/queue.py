"""A session's one queue, and the task that takes it to the handlers, in order and one at a time.

Events, the starts of requests and the bounds of turns all pass through it, which is all that keeps them in
order. This is the path of every event, so nothing on it suspends or opens a scope of its own.
"""

import contextvars
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Protocol, TypeAlias

import anyio.lowlevel

from handrail._core import context
from handrail._core.chain import HandlerChain
from handrail._core.failures import HandlerFailures
from handrail._core.seam import EVENT_BYTES
from handrail._core.turn import TurnCore
from handrail._transport.link import Link, User
from handrail._util.native import BATCH, Flag, is_cancellation
from handrail.events import SessionEvent
from handrail.updates import ContextUsage, ToolResult, TurnComplete

log = logging.getLogger("handrail")

PAUSE_BYTES = 512 << 10
"""The backlog at which the reader would rather wait."""

Job: TypeAlias = Callable[[], Awaitable[None] | None]
"""Something to do at its place among the events: start a request, or begin or finish a turn."""


class Owner(User, Protocol):
    def spawn(self, function: Callable[[], Awaitable[None]]) -> None: ...

    def overflow(self, what: str, limit: str) -> None:
        """Fail the session, since there are too many of `what` for this field of `Limits`."""


class EventQueue:
    def __init__(
        self, owner: Owner, link: Link, chain: HandlerChain, failures: HandlerFailures, max_bytes: int
    ) -> None:
        self.backlog = 0
        """Roughly the bytes that wait."""
        self.behind = False
        """The backlog has passed `PAUSE_BYTES`, and has not been emptied since."""
        self.accepting = True
        self.latest: SessionEvent | None = None
        self.heard = link.now()
        """When the agent sent `latest`."""
        self.delivering: SessionEvent | None = None
        self.turn: TurnCore | None = None
        """The turn that the handlers have reached, which may be behind the agent's."""
        self._owner = owner
        self._link = link
        self._observers = chain.observers
        self._call_watchers = chain.call_watchers
        self._failures = failures
        self._max_bytes = max_bytes
        self._pause_bytes = min(PAUSE_BYTES, max_bytes // 4)
        self._items: deque[SessionEvent | Job] = deque()
        self._working = Flag()
        self._wake: Callable[[], None] = self._start
        """Starts the task the first time, since one that started earlier would only go to sleep."""
        self._openers_context = contextvars.copy_context()
        """The handlers run in this, and not in the reader's."""

    def _start(self) -> None:
        self._openers_context.run(self._owner.spawn, self._run)
        del self._openers_context
        self._wake = self._working.set
        self._wake()  # last, since an eager task has found the queue empty by now

    def put(self, event: SessionEvent) -> None:
        if self.backlog > self._pause_bytes:
            self.behind = True
            self._link.note_behind(self._owner)
            if self.backlog > self._max_bytes:
                self._owner.overflow("events wait for its handlers", "max_backlog_bytes")
        if self.accepting:
            self.backlog += len(event.event.raw) + EVENT_BYTES
            self.latest = event
            self.heard = self._link.heard
            if not self._items:
                self._wake()
            self._items.append(event)

    def put_job(self, job: Job) -> None:
        if not self._items:
            self._wake()
        self._items.append(job)

    def run_in_order(self, job: Callable[[], None]) -> None:
        """As `put_job`, but at once if the handlers have seen everything."""
        if self._items or self._working.is_set():
            self.put_job(job)
        else:
            job()

    def put_next(self, event: SessionEvent, then: Job | None = None) -> None:
        """Deliver `event`, and run `then`, ahead of all that waits."""
        self.backlog += len(event.event.raw) + EVENT_BYTES
        self._wake()
        self._items.extendleft([then, event] if then else [event])

    def discard(self, session_id: str) -> None:
        if unseen := sum(isinstance(item, SessionEvent) for item in self._items):
            log.warning("The session %s closed before its handlers had seen %d events", session_id, unseen)
        self._items.clear()
        self._link.note_caught_up(self._owner)

    async def _run(self) -> None:
        while True:
            await self._deliver_batch()
            if self._items:
                await anyio.lowlevel.checkpoint()
                continue
            context.handling.set(None)
            if self.behind:
                self.behind = False
                self._link.note_caught_up(self._owner)
            self._working.clear()
            await self._working.wait()

    async def _deliver_batch(self) -> None:
        items, observers, set_handling = self._items, self._observers, context.handling.set
        for _ in range(BATCH):
            if not items:
                return
            event = items.popleft()
            if not isinstance(event, SessionEvent):
                if waiting := event():
                    await waiting
                continue
            size = len(event.event.raw) + EVENT_BYTES
            self.backlog -= size
            update, turn = event.update, self.turn
            kind = type(update)
            if kind is ContextUsage and turn and turn.record.earlier_usage:
                event = turn.record.with_earlier_usage(event)
                update = event.update
            self.delivering = event
            set_handling(event)
            for handler, observe in observers:
                try:
                    await observe(event)
                except BaseException as fault:
                    if is_cancellation(fault):
                        raise
                    if (cause := self._failures.record(handler, fault, event, turn)) and turn:
                        turn.stop_if_ours(cause)
            self.delivering = None
            if update is None or turn is None or kind is TurnComplete:
                continue
            record = turn.record
            if record.size > self._max_bytes:
                self._owner.overflow("text and unread updates are held for its turn", "max_backlog_bytes")
                continue
            record.add(event, size)
            if turn.stream is not None and turn.result is None:
                turn.stream.append((update, size))
                record.size += size
                turn.readable.set()
            if self._call_watchers and type(update) is ToolResult:
                await self._report_call(turn, event, update)

    async def _report_call(self, turn: TurnCore, event: SessionEvent, result: ToolResult) -> None:
        if (step := turn.record.calls.step(result.tool_call_id)) is None:
            return
        for handler in self._call_watchers:
            try:
                await handler._handrail_call_ended(step)
            except Exception as fault:
                if cause := self._failures.record(handler, fault, event, turn):
                    turn.stop_if_ours(cause)
