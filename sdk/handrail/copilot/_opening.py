"""Creates or resumes one session, and joins the turn that it may be in. `_recovery` explains the traps."""

import uuid
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path
from typing import Any

import anyio

from handrail._core.rpc_backend import RpcDriver
from handrail._transport.codec import pick
from handrail.copilot import _mcp, _params, _recovery, _requests
from handrail.copilot._asking import Asker
from handrail.copilot._callbacks import AWAITED
from handrail.copilot._hook_calls import HookCalls
from handrail.copilot._options import SessionOptions
from handrail.copilot._turns import TurnTracker
from handrail.errors import RpcError, StateError, UnsupportedError
from handrail.events import PermissionRequest

_CREDENTIALS = {"provider", "providers", "gitHubToken", "gitHubTokenProviderRegistrationId"}


class Opening:
    """The driver takes the session's events all the while."""

    def __init__(
        self,
        driver: RpcDriver,
        turns: TurnTracker,
        asker: Asker,
        hooks: HookCalls,
        servers: _mcp.Servers,
        options: SessionOptions,
        params: dict[str, Any],
        served: Collection[str],
        check_login: Callable[[], Awaitable[None]],
    ) -> None:
        self._driver = driver
        self._turns = turns
        self._asker = asker
        self._hooks = hooks
        self._servers = servers
        self._options = options
        self._params = params
        self._served = served
        self._check_login = check_login
        self._live = False
        """Another client holds the session open."""

    async def run(self, hold: Callable[[str], Awaitable[None]]) -> str | None:
        """Returns the folder that the runtime keeps for the session."""
        driver, setup = self._driver, self._driver.setup
        # We choose the id, since events and even requests can come before the reply.
        session_id = setup.resume or self._params.get("sessionId") or str(uuid.uuid4())
        if setup.resume:
            self._asker.heard = set()
            await hold(session_id)
            self._live = await self._is_live(session_id)
            await self._check_runtime()
        else:
            await self._check_runtime()
            self._servers.ask_ahead(self._params)  # the runtime works on that while we claim the id
            await hold(session_id)
            if self._options.session_id:
                await self._check_unused(session_id)
        driver.host.bind(session_id)
        self._turns.reset()
        reply = await (
            self._resume() if setup.resume else driver.call("session.create", await self._settings())
        )
        await self._configure()
        if setup.resume:
            await self._pick_up()
            self._asker.heard = None
        workspace: str | None = pick(reply, str, "workspacePath")
        return workspace

    async def _is_live(self, session_id: str) -> bool:
        try:
            await self._driver.rpc.call("session.metadata.activity", {"sessionId": session_id})
        except RpcError:
            return False
        return True

    async def _check_unused(self, session_id: str) -> None:
        """The runtime would start that session afresh, in silence."""
        stored = await self._driver.rpc.call("session.getMetadata", {"sessionId": session_id})
        if pick(stored, dict, "session") or await self._is_live(session_id):
            raise StateError(
                f"There is a session {session_id} already: pass its id as resume=, or delete it."
            )

    async def _check_runtime(self) -> None:
        if not (self._live or self._driver.setup.guest or _CREDENTIALS & self._params.keys()):
            await self._check_login()
        if self._options.sandbox:
            support = await self._driver.rpc.call("sandbox.getHostSupport", {})
            if not pick(support, bool, "supported"):
                raise UnsupportedError(f"Copilot has no sandbox here. {pick(support, str, 'reason')}")

    async def _settings(self) -> dict[str, Any]:
        if self._driver.setup.guest and self._live:
            return _params.of_guest(self._params)
        _params.add_directories(self._params, self._driver.cwd, self._options)
        self._params |= await self._servers.settings(self._params)
        return self._params

    async def _resume(self) -> Any:
        driver = self._driver
        if not driver.setup.cwd:
            stored = pick(await driver.call("session.getMetadata"), str, "session", "context", "cwd")
            if stored is None and self._live:  # it has not been stored yet
                stored = pick(await driver.call("session.metadata.snapshot"), str, "workingDirectory")
            driver.cwd = Path(stored or driver.cwd)
        params = await self._settings()
        spent = [] if self._live else await _recovery.spent_calls(driver)
        if spent:
            self._hooks.spent, params["hooks"] = spent, True
        return await driver.call("session.resume", {"continuePendingWork": spent is not None, **params})

    async def _configure(self) -> None:
        driver, setup = self._driver, self._driver.setup
        if self._options.isolated:
            await driver.call("session.options.update", _params.ISOLATED_UPDATE)
        if not setup.guest:  # an interest changes what the model is offered
            interests = [name for kind, name in _requests.INTERESTS.items() if kind in setup.kinds]
            for name in (*interests, *filter(self._served.__contains__, AWAITED)):
                await driver.call("session.eventLog.registerInterest", {"eventType": name})

    async def _pick_up(self) -> None:
        """Join the turn that the session is in, if any, and put its open requests to the handlers."""
        driver, timeline = self._driver, self._turns.timeline
        if not pick(await driver.call("session.metadata.activity"), bool, "hasActiveWork"):
            return
        waiting = await _recovery.waiting(driver)
        processing = pick(await driver.call("session.metadata.isProcessing"), bool, "processing")
        if self._turns.timeline is not timeline or not (processing or waiting):
            return  # that turn is over, and a later one announces itself
        driver.host.began()
        for wire_id, it in waiting.items():
            if wire_id not in (self._asker.heard or ()):
                await self._ask_again(wire_id, it)
        if not (self._live or driver.setup.guest):
            driver.host.spawn(self._watch_for_stall)

    async def _ask_again(self, wire_id: str, it: _recovery.Waiting) -> None:
        driver, kind = self._driver, _requests.KINDS[it.type]
        calls = {it.call_id: it.start}
        request = kind.read(
            it.data, calls, session_id=driver.host.id, request_id=wire_id, agent_id=it.agent_id
        )
        if it.call and it.call_id:
            self._turns.timeline.earlier_tools[it.call_id] = it.call[0]
        if isinstance(request, PermissionRequest) and not self._live:
            if it.changed:
                refusal = {"kind": "reject", "feedback": _recovery.CALL_AGAIN}
                await driver.call(kind.method, {"requestId": wire_id, "result": refusal})
                return
            if it.call:
                self._hooks.replayed.append(it.call)
        self._asker.ask(kind, request, wire_id)

    async def _watch_for_stall(self) -> None:
        turns, timeline = self._turns, self._turns.timeline
        while True:
            latest = turns.latest
            await anyio.sleep(_recovery.STALL_SECONDS)
            if timeline is not turns.timeline or timeline.called_model:
                return
            if latest is turns.latest and not (
                self._asker.open or self._hooks.open or timeline.running_calls
            ):
                timeline.stalled = True
                turns.abort()
                return
