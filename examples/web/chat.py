"""One session as the page sees it. All state is here, so a reload or a second tab loses nothing."""

from collections import deque
from collections.abc import AsyncIterator
from itertools import islice
from typing import Any

import anyio
import msgspec

from handrail import (
    AutoModeSwitch,
    ElicitationRequest,
    ExitPlanMode,
    ExternalTool,
    Handler,
    HandrailError,
    Inbox,
    PermissionRequest,
    Session,
    SessionEvent,
    Settlement,
    UserInput,
)
from handrail.inbox import to_json

KEPT = 20_000
"""How many entries of the transcript are kept. The page says so when older ones are gone."""


class Chat(Handler):
    """Records the timeline and runs the prompts. Open the session with it and its `inbox`."""

    def __init__(self) -> None:
        self.inbox = Inbox(
            kinds=[PermissionRequest, UserInput, ElicitationRequest, ExitPlanMode, AutoModeSwitch]
        )
        self.running = False
        self._entries: deque[Any] = deque(maxlen=KEPT)
        self._count = 0
        self._prompt: tuple[str, bool] | None = None
        self._turn = anyio.CancelScope()
        self._closed = False
        self._changed = anyio.Event()

    async def on_session_event(self, event: SessionEvent) -> None:
        if event.update is not None:
            self._add(event.update)

    async def on_settled(self, settlement: Settlement) -> None:
        if not isinstance(settlement.request, ExternalTool):
            response = None if settlement.response is None else to_json(settlement.response)
            self._add({"type": "settled", "request": to_json(settlement.request), "response": response})

    def send(self, text: str, plan: bool) -> None:
        self.running, self._prompt, self._turn = True, (text, plan), anyio.CancelScope()
        self._add({"type": "prompt", "text": text})

    def cancel(self) -> None:
        self._turn.cancel()  # cancelling the caller of `run` cancels the agent's turn

    def close(self) -> None:
        self._closed = True
        self._notify()

    async def serve(self, session: Session) -> None:
        """Run the turns here rather than in an HTTP request, which a reload would cancel."""
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._follow_inbox)
            while not self._closed:
                if self._prompt is None:
                    await self._changed.wait()
                else:
                    prompt, self._prompt = self._prompt, None
                    tasks.start_soon(self._run, session, *prompt)
            tasks.cancel_scope.cancel()

    async def stream(self) -> AsyncIterator[bytes]:
        """Lines of JSON, each with the entries since the last and all that is pending."""
        sent = 0
        while not self._closed:
            changed, new = self._changed, self._count - sent
            sent = self._count
            state = {
                "entries": list(islice(reversed(self._entries), new))[::-1],
                "skipped": new > KEPT,
                "pending": [{"id": i.id, "request": to_json(i.request)} for i in self.inbox.pending()],
                "running": self.running,
            }
            yield msgspec.json.encode(state) + b"\n"
            await changed.wait()

    async def _run(self, session: Session, text: str, plan: bool) -> None:
        try:
            with self._turn:
                await session.set_mode("plan" if plan else "interactive")
                await session.run(text)
        except HandrailError as error:
            self._add({"type": "error", "text": str(error)})
        self.running = False
        self._notify()

    async def _follow_inbox(self) -> None:
        async for _ in self.inbox.watch():
            self._notify()

    def _add(self, entry: object) -> None:
        self._entries.append(entry)
        self._count += 1
        self._notify()

    def _notify(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()
