"""One Copilot session: its calls, and what each of its events means to the core."""

import logging
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from typing import Any

from handrail._core.rpc_backend import RpcDriver
from handrail._core.seam import Prompt, SessionHost, Setup, event_for
from handrail._transport import codec
from handrail._transport.calls import OnReply
from handrail._transport.codec import pick
from handrail._transport.rpc import JsonRpc
from handrail._util._options import given
from handrail.copilot import _attachments, _events, _mcp, _params, _requests
from handrail.copilot._asking import Asker
from handrail.copilot._callbacks import AWAITED, GET_TOKEN, SessionCallbacks
from handrail.copilot._holding import Claim, Holder
from handrail.copilot._hook_calls import HookCalls
from handrail.copilot._opening import Opening
from handrail.copilot._options import SessionOptions
from handrail.copilot._services import Function
from handrail.copilot._turns import TurnTracker
from handrail.copilot._updates import TRANSLATIONS
from handrail.errors import (
    AuthenticationError,
    HandrailError,
    RpcError,
    SessionNotFoundError,
    StateError,
    UnsupportedError,
)
from handrail.events import AgentEvent, PermissionRequest, SessionEvent
from handrail.results import Message, ModelInfo
from handrail.updates import SessionUpdateEvent

log = logging.getLogger("handrail")

NO_MODEL_LIST = "Copilot does not list the models of a provider of your own."
NO_VISION = (
    "A tool returned an image, which Copilot keeps from a provider's model. If the model has vision, pass "
    "SessionOptions(extra={'modelCapabilities': {'supports': {'vision': True}}})."
)


def models_in(listed: list[Any] | None) -> list[ModelInfo]:
    named = [model for model in listed or () if pick(model, str, "id")]
    return [ModelInfo(id=model["id"], name=pick(model, str, "name")) for model in named]


_VISION = "modelCapabilities", "supports", "vision"


class CopilotDriver(RpcDriver):
    reports_tokens = True
    reports_cost = False

    def __init__(
        self,
        host: SessionHost,
        setup: Setup,
        rpc: JsonRpc,
        options: SessionOptions,
        params: dict[str, Any],
        served: Mapping[str, Function],
        check_login: Callable[[], Awaitable[None]],
        holder: Holder,
        configured: _mcp.Configured,
    ) -> None:
        super().__init__(host, setup, rpc)
        self.token_registration = (
            options.github_token_provider and params["gitHubTokenProviderRegistrationId"]
        )
        self._asker = Asker(self)
        self._hooks = HookCalls(self)
        self._callbacks = SessionCallbacks(self, options, served)
        self.turns = TurnTracker(self, self._on_turn_end)
        self._servers = _mcp.Servers(self, options, configured)
        self._attached = _attachments.Unanswered(self)
        parts = self.turns, self._asker, self._hooks, self._servers
        self._opening = Opening(self, *parts, options, params, served, check_login)
        self._holder = holder
        self._claim: Claim | None = None
        self._opened = False
        self._workspace: str | None = None
        self._own_tools = tuple(pick(tool, str, "name") for tool in params.get("tools") or ())
        self._formatted = False
        """Our latest prompt named a response format."""
        self._has_provider = "provider" in params
        self._drops_images = self._has_provider and not pick(params, bool, *_VISION)

    async def open(self) -> None:
        try:
            self._workspace = await self._opening.run(self._hold)
        except RpcError as error:
            if self._callbacks.token_failure:
                raise AuthenticationError(self._callbacks.token_failure) from error
            raise
        self._opened = True
        del self._opening  # with its parameters, which are large

    def prompt(self, prompt: Prompt) -> None:
        params = given(
            prompt=prompt.text,
            attachments=[_attachments.attachment(it, self._workspace) for it in prompt.attachments] or None,
            responseFormat=_params.response_format(prompt.schema) if self.turns.takes_formats else None,
            **prompt.trace,
        )
        self.turns.prompt(params)
        self._formatted = "responseFormat" in params

    def cancel(self) -> None:
        self.turns.cancel()
        self._callbacks.abort()

    async def stop_work(self) -> None:
        await self.turns.stop_work()

    async def close(self) -> None:
        if self._opened:
            await self._hooks.end()
            if not self.setup.guest:
                with suppress(RpcError):
                    await self.turns.stop_tasks()
        await self.detach()

    async def _hold(self, session_id: str) -> None:
        if not self.setup.guest:
            self._claim = await self._holder.claim(session_id)
            if self._claim:
                self._holder.checks.add(self.check_held)
            if self.host.closing:
                self.drop_claim()

    def check_held(self) -> None:
        if self._claim and not self._claim.stands():
            why = f"Another process took over the session {self.host.id} while this one was frozen."
            log.warning("%s", why)
            self._claim = None
            self.host.let_go(why)

    def drop_claim(self) -> None:
        self._holder.checks.discard(self.check_held)
        if claim := self._claim:
            self._claim = None
            claim.release()

    async def has_background_work(self) -> bool:
        if not self.turns.task_changes:
            return False
        tasks = pick(await self.call("session.tasks.list"), list, "tasks") or ()
        running = (task for task in tasks if pick(task, str, "status") == "running")
        return any(pick(task, str, "attachmentMode") != "detached" for task in running)

    def check_detach(self, waiting: Sequence[PermissionRequest]) -> None:
        asked = {request.data.tool_call_id for request in waiting}
        if not self.turns.timeline.running_calls <= asked:
            raise StateError("A turn cannot be detached while a tool is running.")

    async def detach(self) -> None:
        await self.call("session.detach")

    def explain(self, error: HandrailError) -> HandrailError:
        """The runtime gives nearly every error the same code, so only the text tells them apart."""
        if isinstance(error, RpcError) and "session not found" in str(error).lower():
            return SessionNotFoundError(str(error))
        return error

    def call(
        self, method: str, params: Mapping[str, Any] | None = None, *, on_reply: OnReply | None = None
    ) -> Coroutine[Any, Any, Any]:
        if method == "session.send" and on_reply is None:
            return self.turns.send(params or {})
        return super().call(method, params, on_reply=on_reply)

    async def set_mode(self, mode: str) -> None:
        await self.call("session.mode.set", {"mode": mode})

    async def set_model(self, model: str) -> None:
        await self.call("session.model.list")  # until its first turn, a session knows of no model
        reply = await self.call("session.model.switchTo", {"modelId": model, "requireAvailable": True})
        if pick(reply, str, "status") == "cancelled":
            raise UnsupportedError(f"Copilot does not offer the model {model!r}; see list_models().")

    async def list_models(self) -> list[ModelInfo]:
        models = models_in(pick(await self.call("session.model.list"), list, "list"))
        if not models and self._has_provider:
            raise UnsupportedError(NO_MODEL_LIST)
        return models

    async def steer(self, text: str) -> None:
        await self.call("session.send", {"prompt": text, "mode": "immediate"})

    async def history(self) -> list[Message]:
        roles = {"user.message": "user", "assistant.message": "assistant"}
        return [
            Message(role=role, text=text)
            for event in pick(await self.call("session.getMessages"), list, "events") or ()
            if (role := roles.get(pick(event, str, "type")))
            and (text := pick(event, str, "data", "content"))
            and not pick(event, Any, "agentId")
        ]

    # What the runtime says.

    def serve(self, message: codec.Message, params: Any) -> None:
        """Handle a `hooks.invoke`, `gitHubToken.getToken` or `systemMessage.transform` request."""
        if message.method == "hooks.invoke":
            self._hooks.invoke(message, params)
        elif message.method == GET_TOKEN:
            self._callbacks.give_token(message, params)
        else:
            self._callbacks.transform(message, params)

    def receive(self, event: AgentEvent, agent_id: str | None, payload: Any) -> None:
        """Handle one `session.event`. `payload` is typed even where `event.data` could not be."""
        name, update = event.type, None
        self.turns.latest = event
        if name in _CONTROLS:
            _CONTROLS[name](self, event, _events.read_plain(event.raw).data, agent_id)
            return
        if name in _TOOL_EVENTS:
            update = _TOOL_EVENTS[name](self, payload)
        elif name in TRANSLATIONS:
            update = TRANSLATIONS[name](self.turns.timeline, payload, agent_id is None)
        self._deliver(event, agent_id, update)

    def _deliver(
        self, event: AgentEvent, agent_id: str | None, update: SessionUpdateEvent | None = None
    ) -> None:
        self.host.event(SessionEvent(session_id=self.host.id, agent_id=agent_id, event=event, update=update))

    def _on_tool_start(self, payload: Any) -> SessionUpdateEvent:
        return self.turns.timeline.tool_call(payload, str(self.cwd), self._own_tools)

    def _on_tool_end(self, payload: Any) -> SessionUpdateEvent:
        if self._drops_images and payload.result and payload.result.binary_results_for_llm:
            self._drops_images = False  # once is enough
            log.warning(NO_VISION)
        return self.turns.timeline.tool_result(payload)

    def _on_turn_end(self) -> None:
        self._hooks.forget_calls()
        self._asker.open.clear()

    def _on_user_message(self, event: AgentEvent, data: Any, agent_id: str | None) -> None:
        if agent_id is None:
            self._attached.on_user_message(self.turns.timeline, event, data)
            self.turns.on_user_message(event, data)
        self._deliver(event, agent_id)

    def _on_idle(self, event: AgentEvent, data: Any, agent_id: str | None) -> None:
        timeline = self.turns.timeline

        def end() -> None:
            if agent_id is None and timeline is self.turns.timeline:
                self.turns.on_idle(event, data)
            else:
                self._deliver(event, agent_id)

        if agent_id or (self._formatted and timeline.format_refused):  # which is tried again without
            end()
        else:
            self._attached.take_back_if_refused(timeline, end)

    def _on_warning(self, event: AgentEvent, data: Any, agent_id: str | None) -> None:
        if agent_id is None and pick(data, str, "warningType") == "policy_blocked":
            self.turns.on_prompt_denied()
        self._deliver(event, agent_id)

    def _on_compaction(self, event: AgentEvent, _data: Any, agent_id: str | None) -> None:
        timeline, payload = self.turns.timeline, _events.read(event.raw)[2]
        self._deliver(event, agent_id, timeline.compacted(payload, agent_id is None))
        if (usage := timeline.count_compaction(payload)) and self.host.in_turn:
            self._deliver(event_for(usage), agent_id, usage)

    def _on_tasks(self, event: AgentEvent, _data: Any, agent_id: str | None) -> None:
        self._deliver(event, agent_id)
        self.turns.on_tasks_changed()

    def _on_abort(self, event: AgentEvent, _data: Any, agent_id: str | None) -> None:
        if agent_id is None:
            self.turns.on_abort()
            self._hooks.abort()
            self._callbacks.abort()
        self._deliver(event, agent_id)

    def _on_awaited(self, event: AgentEvent, data: Any, agent_id: str | None) -> None:
        self._deliver(event, agent_id)
        self._callbacks.serve_event(event.type, data)

    def _on_answered(self, event: AgentEvent, data: Any, agent_id: str | None) -> None:
        self._callbacks.on_completed(data)
        self._deliver(event, agent_id)

    def _on_command(self, event: AgentEvent, data: Any, agent_id: str | None) -> None:
        self._deliver(event, agent_id)
        self._callbacks.run_command(data)

    def _on_mcp(self, event: AgentEvent, data: Any, agent_id: str | None) -> None:
        self._servers.on_status(data)
        self._deliver(event, agent_id)

    def _on_shutdown(self, event: AgentEvent, _data: Any, agent_id: str | None) -> None:
        self._deliver(event, agent_id)
        if agent_id is None and not self.host.closing:  # no idle event will follow
            self.host.fail(SessionNotFoundError(f"Copilot shut the session {self.host.id} down."))

    def _on_todos(self, event: AgentEvent, _data: Any, agent_id: str | None) -> None:
        async def fetch() -> SessionUpdateEvent:  # the event says only that they changed
            return self.turns.timeline.plan(await self.call("session.plan.readSqlTodos"))

        self._deliver(event, agent_id)
        self.host.event_later(fetch)

    def _on_completed(self, event: AgentEvent, data: Any, agent_id: str | None) -> None:
        self._asker.on_completed(str(pick(data, Any, "requestId")))
        self._deliver(event, agent_id)

    def _on_request(self, event: AgentEvent, data: Any, agent_id: str | None) -> None:
        self.turns.on_request()
        wire_id = pick(data, Any, "requestId")
        if wire_id is None or data.get("resolvedByHook") is True:
            self._deliver(event, agent_id)
            if wire_id is None and self.host.in_turn and not self.setup.guest:
                self.turns.abort()  # it cannot be answered, and the turn would wait for ever
            return
        kind, calls = _requests.KINDS[event.type], self.turns.timeline.calls
        request = kind.read(data, calls, session_id=self.host.id, request_id=str(wire_id), agent_id=agent_id)
        update = self.turns.timeline.approval(request) if isinstance(request, PermissionRequest) else None
        self._deliver(event, agent_id, update)
        self._asker.ask(kind, request, wire_id)


_TOOL_EVENTS = {
    "tool.execution_start": CopilotDriver._on_tool_start,
    "tool.execution_complete": CopilotDriver._on_tool_end,
}
_CONTROLS: dict[str, Callable[[CopilotDriver, AgentEvent, Any, str | None], None]] = {
    "user.message": CopilotDriver._on_user_message,
    "session.idle": CopilotDriver._on_idle,
    "session.background_tasks_changed": CopilotDriver._on_tasks,
    "session.compaction_complete": CopilotDriver._on_compaction,
    "session.warning": CopilotDriver._on_warning,
    "abort": CopilotDriver._on_abort,
    "command.execute": CopilotDriver._on_command,
    **dict.fromkeys(AWAITED, CopilotDriver._on_awaited),
    **dict.fromkeys((awaited.completion for awaited in AWAITED.values()), CopilotDriver._on_answered),
    "session.mcp_servers_loaded": CopilotDriver._on_mcp,
    "session.mcp_server_status_changed": CopilotDriver._on_mcp,
    "session.shutdown": CopilotDriver._on_shutdown,
    "session.todos_changed": CopilotDriver._on_todos,
    **dict.fromkeys(_requests.KINDS, CopilotDriver._on_request),
    **dict.fromkeys(_requests.COMPLETIONS, CopilotDriver._on_completed),
}
HANDLED = {*_TOOL_EVENTS, *_CONTROLS}
"""The events with which `CopilotDriver.receive` does more than translate them and pass them on."""
