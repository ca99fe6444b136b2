"""When a Copilot turn begins and ends, and how it is stopped.

`session.idle` names no prompt. It may end earlier work, come late after an abort, or never come once a
background task was cancelled. So each message that we send is followed to the `user.message` with its id, and
an idle event ends the turn only when all of them have begun. Where none comes, we ask the runtime.

An abort stops sub-agents but not background shells. It may drop a queued message or let it run afterwards,
and the runtime serves it beside later calls, so it must be answered before the next prompt is sent. After an
abort the runtime can no longer stop a detached shell, so those go first, or else we kill them.
"""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

import anyio
from msgspec import Raw, Struct

from handrail._core.rpc_backend import RpcDriver
from handrail._transport import codec
from handrail._transport.codec import pick
from handrail._util import _json
from handrail._util.native import Flag
from handrail.copilot import _recovery
from handrail.copilot._updates import Timeline
from handrail.errors import HandrailError, RpcError
from handrail.events import AgentEvent, SessionEvent

log = logging.getLogger("handrail")

CONTINUE = "The model was switched after a rate limit. Continue with my last request."
UNFORMATTED = "Answer my last request."
IDLE_SECONDS = 1.0
"""How long an idle event that is due may take, before we ask whether the runtime is still at work."""
_LIVE_TASKS = ("running", "idle")


class _Message(Struct, eq=False):
    """A prompt or a steer that the runtime has not begun."""

    text: Any
    id: str | None = None


class _Turn(Struct, eq=False):
    start: AgentEvent | None = None
    """Its first `user.message`."""
    formatted: bool = False
    """Its prompt named a response format."""
    cancelled: bool = False
    aborted: bool = False
    cut_short: bool = False
    """The runtime took an abort, or we stopped a task. Its idle event may still look like a plain end."""
    idled_early: bool = False
    """An idle event came while a message had not begun, and none has begun since."""
    idled_aborted: bool = False


class TurnTracker:
    """
    Args:
        on_end: Runs when the runtime's work for a turn has ended.
    """

    def __init__(self, driver: RpcDriver, on_end: Callable[[], None]) -> None:
        self.timeline = Timeline("")
        self.latest: AgentEvent | None = None
        self.takes_formats = True
        """The provider has not refused a response format."""
        self.task_changes = 0
        self._driver = driver
        self._host = driver.host
        self._on_end = on_end
        self._turn = self._last = _Turn()
        self._unbegun: list[_Message] = []
        self._unanswered = 0
        """Our sends and aborts that have no reply yet."""
        self._answered = Flag()
        self._continued = False

    def reset(self) -> None:
        self.timeline = Timeline(self._host.id)
        self._last, self._turn = self._turn, _Turn()
        self._unbegun.clear()

    # Sending.

    def prompt(self, params: Mapping[str, Any]) -> None:
        message = _Message(params["prompt"])
        self._driver.request("session.send", params, partial(self._on_prompted, message))
        self._expect(message)
        self._turn.formatted = "responseFormat" in params

    async def send(self, params: Mapping[str, Any]) -> Any:
        """A message for the running turn. With none running, it starts one for `Session.wait`."""
        message = _Message(params.get("prompt"))

        def on_reply(reply: Raw | HandrailError) -> None:
            self._on_sent(message, reply)
            if message in self._unbegun and not self._host.in_turn:
                self._host.began()
            elif not self._unbegun and self._turn.idled_early:  # the runtime refused what we were waiting for
                self._end(self._turn.idled_aborted)

        # Whatever keeps it from being sent must be raised before it is counted.
        self._driver.link.check()
        _json.encode(params)
        self._expect(message)
        return await self._driver.call("session.send", params, on_reply=on_reply)

    def _expect(self, message: _Message) -> None:
        self._unbegun.append(message)
        self._unanswered += 1

    def _on_prompted(self, message: _Message, reply: Raw | HandrailError) -> None:
        self._on_sent(message, reply)
        if isinstance(reply, HandrailError):
            self.reset()
            self._driver.reject_prompt(self._driver.explain(reply))

    def _on_sent(self, message: _Message, reply: Raw | HandrailError) -> None:
        self._on_answer(reply)
        if isinstance(reply, Raw):
            message.id = pick(codec.plain(reply), str, "messageId")
        elif message in self._unbegun:
            self._unbegun.remove(message)

    def _on_answer(self, _reply: object) -> None:
        self._unanswered -= 1
        self._answered.pulse()

    # What the runtime says.

    def on_user_message(self, event: AgentEvent, data: Any) -> None:
        said = pick(data, str, "messageId")
        ours = [message for message in self._unbegun if message.id == said]
        ours += [message for message in self._unbegun if None in (message.id, said)]
        if ours:
            self._unbegun.remove(ours[0])
        elif self._unbegun and self._turn.start is None:
            return  # another client's, ahead of our prompt
        self._begin(event)

    def on_prompt_denied(self) -> None:
        """A hook has dropped a message, which will never begin."""
        del self._unbegun[:1]
        self.timeline.denied()

    def on_abort(self) -> None:
        self._turn.cut_short = True
        self.timeline.denied()

    def on_request(self) -> None:
        if self._turn.start is None and self._host.in_turn:
            self._host.began()

    def _begin(self, event: AgentEvent) -> None:
        turn = self._turn
        turn.start = turn.start or event
        turn.idled_early = turn.idled_aborted = self.timeline.resting = False
        if turn.cancelled:
            self.abort()
        self._host.began()

    def on_idle(self, event: AgentEvent, data: Any) -> None:
        aborted, turn = pick(data, bool, "aborted") is True, self._turn
        if self._unbegun:
            turn.idled_early, turn.idled_aborted, self.timeline.resting = True, aborted, True
            self._deliver(event)
            self._host.spawn(self._end_if_inactive, turn, self.task_changes)
        elif self.timeline.stalled and aborted and self._host.in_turn and not self._host.stopping:
            self._deliver(event)
            self._on_end()
            self.reset()
            self.prompt({"prompt": _recovery.GO_ON})
        else:
            # A prompt that is cancelled while a hook holds it ends as if the hook had denied it.
            self._end(aborted or (self._host.stopping and (turn.cut_short or turn.start is None)), event)

    def on_tasks_changed(self) -> None:
        self.task_changes += 1
        if self.timeline.resting and self._host.in_turn:
            self._host.spawn(self._end_if_inactive, self._turn, self.task_changes)

    def _deliver(self, event: AgentEvent) -> None:
        self._host.event(SessionEvent(session_id=self._host.id, event=event))

    def _end(self, aborted: bool, event: AgentEvent | None = None) -> None:
        timeline, formatted = self.timeline, self._turn.formatted
        self._on_end()
        if self._host.in_turn:
            self.reset()
        else:  # a late idle event, which must not hide the turn that `stop_work` is still stopping
            self.timeline = Timeline(self._host.id)
        self._continued = timeline.switched and not aborted and not self._continued
        follow_up = CONTINUE if self._continued else None
        if formatted and timeline.format_refused and not aborted:
            self.takes_formats, follow_up = False, UNFORMATTED  # the prompt holds the schema too
        self._host.ended(timeline.complete(aborted), event, error=timeline.failure(), follow_up=follow_up)

    async def _end_if_inactive(self, turn: _Turn, task_changes: int) -> None:
        def unchanged() -> bool:
            return turn is self._turn and self.timeline.resting and task_changes == self.task_changes

        await anyio.sleep(IDLE_SECONDS)
        await self._wait_answered()
        with suppress(HandrailError):
            if unchanged() and await self._is_inactive() and unchanged():
                await (
                    self._withdraw_unbegun()
                )  # which the runtime has dropped, as another client's abort does
                if unchanged():
                    self._end(turn.idled_aborted or self._host.stopping)

    # Stopping.

    def cancel(self) -> None:
        """Where something must come before the abort, that is left to `stop_work`."""
        self._turn.cancelled = True
        if (self._turn.start or not self._unbegun) and not self.timeline.detached_a_shell:
            self.abort()

    def abort(self) -> None:
        self._driver.request("session.abort", None, self._on_answer)
        self._unanswered += 1
        self._turn.aborted = True

    async def stop_work(self) -> None:
        host, pause = self._host, 0.05
        turn = self._turn if host.in_turn else self._last
        while host.in_turn:
            await self._wait_answered()
            await self._withdraw_unbegun()
            await self.stop_tasks(turn)
            if turn.start and not turn.aborted and host.in_turn:
                self.abort()
            if await host.wait_for_end(pause):
                break
            # Until the main agent has come to rest, its idle event is likely to come.
            if (self.timeline.resting or pause > IDLE_SECONDS) and await self._is_inactive():
                if host.in_turn and not self._unanswered:
                    self._end(aborted=True)
            elif pause > IDLE_SECONDS / 2 and host.in_turn:
                self.abort()
            pause = min(2 * pause, 2 * IDLE_SECONDS)
        await self._wait_answered()
        await self.stop_tasks(turn)

    async def stop_tasks(self, turn: _Turn | None = None) -> None:
        """Stop the background work that began during `turn`, or with `None` all of it."""
        if not self.task_changes:
            return
        since = pick(codec.plain(turn.start.raw), datetime, "timestamp") if turn and turn.start else None
        for task in pick(await self._driver.call("session.tasks.list"), list, "tasks") or ():
            started = pick(task, datetime, "startedAt")
            # No turn ends while an attached task runs, so one that is there can only be this turn's.
            is_ours = (
                started >= since if since and started else pick(task, str, "attachmentMode") != "detached"
            )
            if pick(task, str, "status") in _LIVE_TASKS and (is_ours or turn is None):
                if turn:
                    turn.cut_short = True
                await self._stop_task(task)

    async def _stop_task(self, task: Any) -> None:
        with suppress(RpcError):  # it has just ended
            reply = await self._driver.call("session.tasks.cancel", {"id": pick(task, str, "id")})
            if not pick(reply, bool, "cancelled") and pick(task, str, "attachmentMode") == "detached":
                child, pid = self._driver.link.child, pick(task, int, "pid")
                if not (child and pid and child.kill_command(pid)):
                    log.info("Copilot did not stop the detached command with the process id %s", pid)

    async def _withdraw_unbegun(self) -> None:
        for message in list(self._unbegun):
            with suppress(RpcError):  # an older runtime
                params = {"messageId": message.id, "expectedPrompt": message.text}
                reply = await self._driver.call("session.queue.withdrawMessage", params)
                if pick(reply, bool, "removed") and message in self._unbegun:
                    self._unbegun.remove(message)
                    self.timeline.resting |= self._turn.start is None

    async def _is_inactive(self) -> bool:
        return pick(await self._driver.call("session.metadata.activity"), bool, "hasActiveWork") is False

    async def _wait_answered(self) -> None:
        while self._unanswered:
            await self._answered.wait()
