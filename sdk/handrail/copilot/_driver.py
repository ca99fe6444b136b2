"""One Copilot session: its calls, and what each of its events means to the loop."""

import base64
import uuid
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw

from handrail.copilot import _requests
from handrail.copilot._generated import PAYLOADS, AssistantMessageDeltaData
from handrail.copilot._provider import given
from handrail.copilot._timeline import TRANSLATIONS, Timeline
from handrail.core.backend import Driver, Prompt, Setup
from handrail.core.loop import Loop
from handrail.errors import HandrailError, RpcError, SessionNotFoundError
from handrail.events import AgentEvent, ElicitationRequest, PermissionRequest, Request, SessionEvent
from handrail.responses import Blob, ElicitationResponse
from handrail.updates import SessionUpdateEvent, TurnComplete
from handrail.wire import codec
from handrail.wire.codec import pick

CONTINUE = "The model was switched after a rate limit. Continue with my last request."


class _Envelope(msgspec.Struct, rename="camel", gc=False):
    type: Any = None
    data: Raw = codec.EMPTY
    agent_id: Any = None


_envelope = msgspec.json.Decoder(_Envelope).decode


def explain(error: HandrailError) -> HandrailError:
    """The runtime gives nearly every error the same code, so only the text tells them apart."""
    if isinstance(error, RpcError) and "session not found" in str(error).lower():
        return SessionNotFoundError(str(error))
    return error


class CopilotDriver(Driver):
    def __init__(
        self, loop: Loop, setup: Setup, params: dict[str, Any], check_login: Callable[[], Awaitable[None]]
    ) -> None:
        super().__init__(loop, setup)
        self._params = params
        self._check_login = check_login
        self._timeline = Timeline("")
        self._continued = False
        self._queued = False
        """The runtime has not yet started on our prompt."""
        self._cancels = 0

    async def open(self) -> None:
        setup, loop = self.setup, self.loop
        if not (setup.guest or {"provider", "providers", "gitHubToken"} & self._params.keys()):
            await self._check_login()
        # We choose the id, since events and even requests can come before the reply.
        loop.bind(setup.resume or self._params.get("sessionId") or str(uuid.uuid4()))
        self._timeline = Timeline(loop.id)
        if setup.resume and not setup.cwd:
            stored = pick(await self.call("session.getMetadata"), str, "session", "context", "cwd")
            loop.cwd = Path(stored or loop.cwd)
        params = {"workingDirectory": str(loop.cwd), **self._params}
        await self.call("session.resume" if setup.resume else "session.create", params)
        for kind, event_type in _requests.INTERESTS.items():
            if kind in setup.kinds:
                await self.call("session.eventLog.registerInterest", {"eventType": event_type})

    def prompt(self, prompt: Prompt) -> None:
        params = given(
            sessionId=self.loop.id,
            prompt=prompt.text,
            attachments=[_attachment(item) for item in prompt.attachments] or None,
            **prompt.trace,
        )
        self.rpc.request("session.send", params, self._on_sent)
        self._queued, self._cancels = True, 0

    def cancel(self) -> None:
        # Aborting a prompt that is still queued may drop it with no idle event, or with a late one that would
        # end the next turn. So first let it start; then abort it anyway; and only then ask if it is gone.
        self._cancels += 1
        session = {"sessionId": self.loop.id}
        if self._queued and self._cancels > 2:
            self.rpc.request(
                "session.metadata.isProcessing", session, partial(self._on_status, self.loop.turn)
            )
        elif not self._queued or self._cancels > 1:
            self.rpc.request("session.abort", session)

    async def close(self) -> None:
        await self.call("session.detach")

    async def call(self, method: str, params: Mapping[str, Any] | None = None, kind: Any = Any) -> Any:
        try:
            return await super().call(method, params, kind)
        except RpcError as error:
            raise explain(error) from None

    async def set_mode(self, mode: str) -> None:
        await self.call("session.mode.set", {"mode": mode})

    def receive(self, raw: Raw) -> None:
        """Handle one `session.event`."""
        envelope = _envelope(raw)
        name, agent_id = str(envelope.type), envelope.agent_id
        payload = PAYLOADS.get(name)
        data = codec.typed(envelope.data, payload) if payload else codec.plain(envelope.data)
        event = AgentEvent(type=name, data=data, raw=bytes(raw))
        update = None
        if agent_id is not None:
            agent_id = str(agent_id)
        if type(data) is AssistantMessageDeltaData:  # most of all events, so it has a path of its own
            if agent_id is None:
                update = self._timeline.text(data.message_id, data.delta_content)
        elif name in _CONTROLS:
            _CONTROLS[name](self, event, codec.plain(envelope.data), agent_id)
            return
        elif translate := TRANSLATIONS.get(name):
            update = translate(self._timeline, codec.plain(envelope.data), agent_id is None)
        self.loop.event(SessionEvent(session_id=self.loop.id, agent_id=agent_id, event=event, update=update))

    def _deliver(
        self, event: AgentEvent, agent_id: str | None, update: SessionUpdateEvent | None = None
    ) -> None:
        self.loop.event(SessionEvent(session_id=self.loop.id, agent_id=agent_id, event=event, update=update))

    def _on_sent(self, reply: Raw | HandrailError) -> None:
        if isinstance(reply, HandrailError):
            error = explain(reply)
            failed = TurnComplete(session_id=self.loop.id, outcome="failed", content=str(error))
            self.loop.end(failed, error=None if isinstance(error, RpcError) else error)

    def _on_status(self, turn: object, reply: Raw | HandrailError) -> None:
        gone = isinstance(reply, Raw) and pick(codec.plain(reply), bool, "processing") is False
        if gone and self._queued and self.loop.turn is turn:
            self.loop.end(TurnComplete(session_id=self.loop.id, outcome="cancelled"))

    def _dequeue(self) -> None:
        queued, self._queued = self._queued, False
        if queued and self.loop.turn and self.loop.turn.interrupted:
            self.cancel()

    def _on_user_message(self, event: AgentEvent, _data: Any, agent_id: str | None) -> None:
        if agent_id is None:
            self._dequeue()
            self.loop.begin()
        self._deliver(event, agent_id)

    def _on_idle(self, event: AgentEvent, data: Any, agent_id: str | None) -> None:
        if agent_id is not None:
            self._deliver(event, agent_id)
            return
        timeline, self._timeline = self._timeline, Timeline(self.loop.id)
        aborted = bool(pick(data, bool, "aborted"))
        self._continued = timeline.switched and not aborted and not self._continued
        self.loop.end(timeline.complete(aborted), event, follow_up=CONTINUE if self._continued else None)

    def _on_shutdown(self, event: AgentEvent, _data: Any, agent_id: str | None) -> None:
        self._deliver(event, agent_id)
        if agent_id is None and not self.loop.closing:  # no idle event will follow
            self.loop.fail(SessionNotFoundError(f"Copilot shut the session {self.loop.id} down."))

    def _on_todos(self, event: AgentEvent, _data: Any, agent_id: str | None) -> None:
        async def fetch() -> SessionUpdateEvent:  # the event says only that they changed
            return self._timeline.plan(await self.call("session.plan.readSqlTodos"))

        self._deliver(event, agent_id)
        self.loop.event_later(fetch)

    def _on_completed(self, event: AgentEvent, data: Any, agent_id: str | None) -> None:
        self.loop.withdraw(str(pick(data, Any, "requestId")))
        if event.type == "auto_mode_switch.completed" and agent_id is None:
            self._timeline.switched = pick(data, str, "response") in ("yes", "yes_always")
        self._deliver(event, agent_id)

    def _on_request(self, event: AgentEvent, data: Any, agent_id: str | None) -> None:
        self._dequeue()
        wire_id = pick(data, Any, "requestId")
        if wire_id is None or pick(data, Any, "resolvedByHook") is True:
            self._deliver(event, agent_id)
            if wire_id is None and self.loop.turn:  # it cannot be answered, and the turn would wait for ever
                self.loop.abandon(self.loop.turn)
            return
        kind = _requests.KINDS[event.type]
        request = kind.read(data, session_id=self.loop.id, request_id=str(wire_id), agent_id=agent_id)
        update = self._timeline.approval(request) if isinstance(request, PermissionRequest) else None
        self._deliver(event, agent_id, update)
        self._ask(kind, request, wire_id)

    def _ask(self, kind: _requests.Kind, request: Request[Any], wire_id: Any) -> None:
        def params(response: Any) -> dict[str, Any]:
            return {"sessionId": self.loop.id, "requestId": wire_id, **kind.answer(request, response)}

        async def reply(response: Any) -> bool:
            return pick(await self.call(kind.method, params(response)), bool, "success") is not False

        dismiss = None
        if isinstance(request, ElicitationRequest) and not self.setup.guest:
            # An abort does not end a form, and whoever raised it would go on waiting.
            dismiss = partial(self.rpc.request, kind.method, params(ElicitationResponse.cancel()))
        self.loop.ask(request, reply, dismiss)


_CONTROLS: dict[str, Callable[[CopilotDriver, AgentEvent, Any, str | None], None]] = {
    "user.message": CopilotDriver._on_user_message,
    "session.idle": CopilotDriver._on_idle,
    "session.shutdown": CopilotDriver._on_shutdown,
    "session.todos_changed": CopilotDriver._on_todos,
    **dict.fromkeys(_requests.KINDS, CopilotDriver._on_request),
    **dict.fromkeys(_requests.COMPLETIONS, CopilotDriver._on_completed),
}


def _attachment(item: Path | Blob) -> dict[str, Any]:
    if isinstance(item, Path):
        return {"type": "directory" if item.is_dir() else "file", "path": str(item), "displayName": item.name}
    data = base64.b64encode(item.data).decode()
    return given(type="blob", mimeType=item.mime_type, data=data, displayName=item.name)
