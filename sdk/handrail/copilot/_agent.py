"""Starts the Copilot runtime, and routes its messages to their sessions."""

import os
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Raw

from handrail.config import Limits
from handrail.copilot._driver import CopilotDriver
from handrail.copilot._options import SessionOptions, create_params
from handrail.copilot._provider import Provider
from handrail.copilot._runtime import find_runtime
from handrail.core.agent import Agent
from handrail.core.backend import Driver, Setup
from handrail.core.loop import Loop
from handrail.errors import AuthenticationError, ProtocolError, RpcError, UnsupportedError
from handrail.wire.codec import Message, pick
from handrail.wire.framing import Framer, HeaderFramer
from handrail.wire.process import environment
from handrail.wire.rpc import METHOD_NOT_FOUND, Stream

PROTOCOL_VERSION = 3
_TOKEN_VARIABLE = "COPILOT_GITHUB_TOKEN"  # the runtime keeps this name, unlike others, from shell commands


class _Addressed(msgspec.Struct, rename="camel", gc=False):
    session_id: str
    event: Raw


_addressed = msgspec.json.Decoder(_Addressed).decode


class Copilot(Agent):
    """GitHub Copilot's runtime, as a child process.

    Credentials are the first of: `provider`, `github_token`, the `COPILOT_PROVIDER_*` variables, and what
    the CLI itself finds (`COPILOT_GITHUB_TOKEN`, `GH_TOKEN`, `GITHUB_TOKEN`, the stored login).

    Args:
        path: The program. By default `COPILOT_CLI_PATH`, else the copy that `handrail install copilot`
            made, else `copilot` on PATH.
        provider: A model endpoint of your own.
        model: The model for sessions that name none; by default `COPILOT_MODEL`.
        github_token: Used in place of the stored login.
        home: Where the runtime keeps its settings and sessions; by default `~/.copilot`.
        env: Laid over the inherited environment.
        inherit_env: Whether the runtime gets this process's environment.
        limits: Bounds on memory and waiting.
    """

    _probe_method = "ping"

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        provider: Provider | None = None,
        model: str | None = None,
        github_token: str | None = None,
        home: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        inherit_env: bool = True,
        limits: Limits | None = None,
    ) -> None:
        super().__init__(limits)
        self._path = path
        self._env = environment(env, inherit_env)
        if home is not None:
            self._env["COPILOT_HOME"] = os.path.abspath(os.path.expanduser(home))
        self._arguments = ["--headless", "--no-auto-update", "--log-level", "error", "--stdio"]
        if github_token:
            self._env[_TOKEN_VARIABLE] = github_token
            self._arguments += ["--auth-token-env", _TOKEN_VARIABLE, "--no-auto-login"]
        self._provider = provider or (None if github_token else Provider._from_environment(self._env))
        self._model = model or self._env.get("COPILOT_MODEL") or (self._provider and self._provider.model_id)
        self._logged_in = False

    async def _connect(self) -> tuple[Stream, Framer]:
        # The runtime's scratch home, if it is given one, says nothing of where it is installed.
        chosen = {
            k: v for k, v in self._env.items() if k in ("COPILOT_CLI_PATH", "HANDRAIL_CACHE_DIR", "PATH")
        }
        program = find_runtime(self._path, {**os.environ, **chosen})
        child = await self._supervisor.start_process([str(program), *self._arguments], self._env)
        return child, HeaderFramer(self._limits.max_frame_bytes)

    async def _handshake(self) -> None:
        try:
            version = pick(await self._rpc.call("connect", {}), Any, "protocolVersion")
        except RpcError as error:
            if error.code != METHOD_NOT_FOUND:
                raise
            version = "2 or older"
        if version != PROTOCOL_VERSION:
            raise ProtocolError(
                f"This Copilot runtime speaks protocol version {version}, and handrail speaks "
                f"{PROTOCOL_VERSION}. Run `handrail install copilot` for one that matches."
            )

    def _route(self, message: Message) -> None:
        if message.method == "session.event":
            addressed = _addressed(message.params)
            if driver := self._supervisor.drivers.get(addressed.session_id):
                driver.receive(addressed.event)
        else:
            self._rpc.refuse(message)

    def _driver(self, loop: Loop, setup: Setup) -> Driver:
        options = SessionOptions() if setup.options is None else setup.options
        if not isinstance(options, SessionOptions):
            raise UnsupportedError(f"Copilot takes copilot.SessionOptions, not {type(options).__name__}.")
        params = create_params(setup, options, self._provider, self._model or None)
        return CopilotDriver(loop, setup, params, self._check_login)

    async def _check_login(self) -> None:
        """Without this, the lack of credentials shows only as the first turn's failure."""
        if not self._logged_in:
            status = await self._rpc.call("auth.getStatus", {})
            if pick(status, bool, "isAuthenticated") is False:
                raise AuthenticationError(
                    f"Copilot has no working credentials ({pick(status, str, 'statusMessage')}). Run "
                    "`copilot login`, set COPILOT_GITHUB_TOKEN or pass github_token=; or, to use a model of "
                    "your own, pass provider= or set COPILOT_PROVIDER_BASE_URL and COPILOT_MODEL. "
                    "`handrail demo` needs none of these."
                )
            self._logged_in = True
