"""Starts the Copilot runtime, and routes its messages to their sessions."""

import os
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Self
from urllib.parse import urlsplit

import anyio

from handrail._core.seam import Driver, SessionHost, Setup
from handrail._programs.find import search_environment
from handrail._transport import codec
from handrail._transport.codec import Message, pick
from handrail._transport.framing import Framer, HeaderFramer
from handrail._transport.link import Link
from handrail._transport.process import environment
from handrail._transport.rpc import METHOD_NOT_FOUND
from handrail._transport.streams import Stream
from handrail._util._names import type_name
from handrail._util._options import given
from handrail.config import Limits
from handrail.copilot import _events, _mcp, _requests
from handrail.copilot._callbacks import GET_TOKEN
from handrail.copilot._driver import NO_MODEL_LIST, CopilotDriver, models_in
from handrail.copilot._fast_path import FastPath
from handrail.copilot._generated import PAYLOADS
from handrail.copilot._holding import Holder
from handrail.copilot._options import SessionOptions
from handrail.copilot._params import create_params
from handrail.copilot._payload_parts import MissingPayloads
from handrail.copilot._provider import Provider
from handrail.copilot._runtime import find_runtime
from handrail.copilot._services import Services
from handrail.errors import (
    AgentNotFoundError,
    AuthenticationError,
    HandrailError,
    ProtocolError,
    RpcError,
    SessionNotFoundError,
    UnsupportedError,
)
from handrail.results import Capabilities, ModelInfo, SessionInfo

PROTOCOL_VERSION = 3
_TOKEN_VARIABLE = "COPILOT_GITHUB_TOKEN"  # the runtime keeps this name, unlike others, from shell commands
_TOKEN_REFUSED = (-32001, -32002)


class Copilot(FastPath):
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

    Raises:
        AgentNotFoundError: On starting, if there is no such program.
        AuthenticationError: On opening a session, if there are no credentials.

    Example:
        ```python
        from handrail import Copilot
        from handrail.policy import Policy

        async with Copilot() as agent, agent.session(Policy(allow=["read-only"])) as session:
            print((await session.run("What does this project do?")).text)
        ```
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
        self._heads = {}
        if provider and not isinstance(provider, Provider):
            raise TypeError(f"provider takes copilot.Provider(base_url=...), not {type_name(type(provider))}")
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
        self._address: tuple[str, int] | None = None
        self._connection_token: str | None = None
        self._services = Services()

    @classmethod
    def attach(
        cls,
        address: str | int,
        *,
        token: str | None = None,
        provider: Provider | None = None,
        model: str | None = None,
        limits: Limits | None = None,
    ) -> Self:
        """A runtime that already listens on TCP. Closing this agent leaves it running.

        Args:
            address: `"HOST:PORT"`, or a port on this machine. The connection is not encrypted.
            token: The runtime's `COPILOT_CONNECTION_TOKEN`.
            provider: A model endpoint of your own. This process's environment is not read.
            model: The model for sessions that name none.
            limits: Bounds on memory and waiting.
        """
        agent = cls(provider=provider, model=model, inherit_env=False, limits=limits)
        agent._address, agent._connection_token = _host_and_port(address), token
        return agent

    async def list_sessions(self) -> list[SessionInfo]:
        """The stored sessions. One that never ran a turn is not stored."""
        return [
            SessionInfo(
                id=pick(stored, str, "sessionId"),
                title=pick(stored, str, "name") or pick(stored, str, "summary"),
                cwd=pick(stored, str, "context", "cwd"),
                updated_at=pick(stored, datetime, "modifiedTime"),
            )
            for stored in pick(await self.call("session.list"), list, "sessions") or ()
            if pick(stored, str, "sessionId")
        ]

    async def delete_session(self, session_id: str) -> None:
        await self._wait_until_free(session_id)
        reply = await self.call("session.delete", {"sessionId": session_id})
        if pick(reply, bool, "success") is False:
            reason = pick(reply, str, "error") or ""
            kind = SessionNotFoundError if "not found" in reason.lower() else HandrailError
            raise kind(f"Copilot did not delete the session {session_id!r}: {reason}")

    async def list_models(self) -> list[ModelInfo]:
        """The models that the GitHub account may use."""
        if self._provider:
            raise UnsupportedError(NO_MODEL_LIST)
        await self._check_login()
        return models_in(pick(await self.call("models.list"), list, "models"))

    def _capabilities(self) -> Capabilities:
        everything = dict.fromkeys(Capabilities.__struct_fields__, True)
        return Capabilities(**everything | {"list_models": self._provider is None})

    async def _connect(self, link: Link) -> tuple[Stream, Framer]:
        self._services.start(self._host, self._rpc, self._limits.max_open_requests)
        framer = HeaderFramer(self._limits.max_frame_bytes)
        if self._address:
            host, port = self._address
            try:
                return await anyio.connect_tcp(host, port), framer
            except OSError as error:
                raise AgentNotFoundError(
                    f"No Copilot runtime answers on {host}:{port} ({error}). "
                    f"Start one with `copilot --headless --port {port}`."
                ) from None
        program = find_runtime(self._path, search_environment(self._env, "COPILOT_CLI_PATH"))
        child = await link.start_process([str(program), *self._arguments], self._env)
        PAYLOADS.import_first_part()  # while the runtime is starting, rather than when it waits for us
        return child, framer

    async def _handshake(self) -> None:
        try:
            reply = await self._rpc.call("connect", given(token=self._connection_token))
            version = pick(reply, Any, "protocolVersion")
        except RpcError as error:
            if error.code in _TOKEN_REFUSED:
                raise AuthenticationError(
                    "The Copilot runtime refused the connection: pass its COPILOT_CONNECTION_TOKEN as token=."
                ) from None
            if error.code != METHOD_NOT_FOUND:
                raise
            version = "2 or older"
        if version != PROTOCOL_VERSION:
            raise ProtocolError(
                f"This Copilot runtime speaks protocol version {version}, and handrail speaks "
                f"{PROTOCOL_VERSION}. Run `handrail install copilot` for one that matches."
            )
        self._configured = _mcp.Configured(self._rpc, self._env)
        self._holder = Holder(self._rpc)
        await self._holder.find_home()
        self._host.spawn(self._holder.watch)

    def _route(self, message: Message) -> None:
        if message.method == "session.event":
            addressed = _events.read_addressed(message.params)
            if driver := self._drivers.get(addressed.session_id):
                try:
                    driver.guard(driver.receive, *_events.read(bytes(addressed.event)))
                except MissingPayloads as error:  # the event may be a request, so it cannot be skipped
                    driver.host.fail(error)
        elif message.method in ("hooks.invoke", "systemMessage.transform"):
            params = codec.plain(message.params)
            if driver := self._drivers.get(pick(params, str, "sessionId")):
                driver.guard(driver.serve, message, params)
            elif message.method == "hooks.invoke":  # the runtime goes on asking a client that has left
                self._rpc.respond(message.id, {})
            else:
                self._rpc.refuse(message)
        elif message.method == GET_TOKEN:
            params = codec.plain(message.params)
            named = pick(params, str, "registrationId") or ""  # a session that is being resumed is not named
            if driver := next((it for it in self._drivers.values() if it.token_registration == named), None):
                driver.guard(driver.serve, message, params)
            else:
                self._services.take(message)
        elif message.method not in _requests.TWINS:
            self._services.take(message)

    def _driver(self, host: SessionHost, setup: Setup) -> Driver:
        options = setup.options_for("Copilot", SessionOptions)
        if setup.guest:
            setup.reject("As a guest, Copilot", "model", "instructions", "mcp_servers")
            if options != SessionOptions(commands=options.commands, provider=options.provider):
                raise UnsupportedError("A guest's options are only commands and provider.")
        params = create_params(setup, options, self._provider, self._model or None)
        return CopilotDriver(
            host,
            setup,
            self._rpc,
            options,
            params,
            self._services.callbacks,
            self._check_login,
            self._holder,
            self._configured,
        )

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


def _host_and_port(address: str | int) -> tuple[str, int]:
    text = str(address).strip()
    try:
        parts = urlsplit(text if "//" in text else f"//:{text}" if text.isdecimal() else f"//{text}")
        if parts.port and parts.scheme in ("", "tcp", "http"):
            return parts.hostname or "127.0.0.1", parts.port
    except ValueError:
        pass
    raise ValueError(f"The address is HOST:PORT or a port, without TLS, not {address!r}")
