"""Which MCP servers a session gets.

Left to itself, the runtime starts the user's servers even without discovery. It starts a repository's only in
a trusted folder, which a resumed session cannot be told to have, and passes over a file that it cannot read.
"""

import logging
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec import Raw

from handrail._core.rpc_backend import RpcDriver
from handrail._transport import codec
from handrail._transport.codec import pick
from handrail._transport.rpc import JsonRpc
from handrail._util import _regex
from handrail._util._faults import copy_error
from handrail._util._options import given
from handrail._util.native import Flag
from handrail.config import HttpMcpServer, McpServer, load_mcp_servers
from handrail.copilot._options import SessionOptions
from handrail.errors import HandrailError, RpcError

log = logging.getLogger("handrail")

_GITHUB = "github-mcp-server"
_FILES = (".mcp.json", ".github/mcp.json")
_VARIABLE_START = _regex.lazy(r"\$(?=[\w{])")


def wire(servers: Mapping[str, McpServer]) -> dict[str, Any] | None:
    return {name: _server(server) for name, server in servers.items()} or None


def _server(server: McpServer) -> dict[str, Any]:
    common = given(
        tools=["*"] if server.tools is None else list(server.tools),
        timeout=None if server.timeout is None else math.ceil(server.timeout * 1000),
    )
    if isinstance(server, HttpMcpServer):
        headers = {name: _literal(value) for name, value in server.headers.items()}
        return {"type": "http", "url": _literal(server.url), "headers": headers, **common}
    return given(
        type="stdio",
        command=_literal(server.command),
        args=[_literal(argument) for argument in server.args],
        env={name: _literal(value) for name, value in server.env.items()},
        cwd=server.cwd and _literal(server.cwd),
        **common,
    )


def _literal(text: str) -> str:
    """The runtime fills in variables once, and has no escape. The default of an unset one serves as that."""
    return _VARIABLE_START.sub("${HANDRAIL_NEVER_SET:-$}", text)


class _Question(Flag):
    __slots__ = ("answer",)
    answer: list[str] | HandrailError

    def take(self, reply: Raw | HandrailError) -> None:
        self.answer = _users_names(codec.plain(reply)) if isinstance(reply, Raw) else reply
        self.set()


class Configured:
    """The servers that a session finds on disk, for one start of an agent.

    Args:
        environ: The runtime's environment, for the variables in a repository's file.
    """

    def __init__(self, rpc: JsonRpc, environ: Mapping[str, str]) -> None:
        self._rpc = rpc
        self._environ = environ
        self._awaited: dict[str, _Question] = {}

    def ask(self, cwd: str) -> _Question:
        """Ask for the user's servers. A call that another session in `cwd` is waiting for is shared."""
        if (question := self._awaited.get(cwd)) is None:
            question = _Question()
            self._rpc.request("mcp.discover", {"workingDirectory": cwd}, question.take, question.take)
        return question

    async def of_user(self, cwd: str, question: _Question) -> list[str]:
        """The names of the user's servers, once the runtime has answered."""
        self._awaited[cwd] = question
        try:
            await self._rpc.link.wait_for_reply(question)
        finally:  # also if no answer came, so that the next session asks anew
            self._awaited.pop(cwd, None)
        if isinstance(question.answer, RpcError):  # the user's file cannot be read, so none of it starts
            return []
        if isinstance(question.answer, HandrailError):
            raise copy_error(question.answer)
        return question.answer

    def of_repository(self, cwd: Path) -> dict[str, McpServer]:
        servers: dict[str, McpServer] = {}
        for file in _files(cwd):
            try:
                servers = load_mcp_servers(file, environ=self._environ) | servers
            except (OSError, ValueError) as error:
                log.warning("Copilot goes on without a repository's MCP servers: %s", error)
        return servers


class Servers:
    def __init__(self, driver: RpcDriver, options: SessionOptions, configured: Configured) -> None:
        self._driver = driver
        self._options = options
        self._configured = configured
        self._unreported = set(driver.setup.mcp_servers)
        self._question: _Question | None = None

    def ask_ahead(self, params: Mapping[str, Any]) -> None:
        """Ask which servers the user has, if they are to be left out. `settings` waits for the answer."""
        if not (self._question or self._options.sources.discover or params.get("enableConfigDiscovery")):
            self._question = self._configured.ask(str(self._driver.cwd))

    async def settings(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """What to lay over the parameters of the session, once its directory is known."""
        self.ask_ahead(params)
        own, disabled = params.get("mcpServers") or {}, list(params.get("disabledMcpServers") or ())
        if self._options.sources.discover:
            found = self._configured.of_repository(self._driver.cwd)
            self._unreported.update(found)
            own = {**(wire(found) or {}), **own}
        elif self._question:
            of_user = await self._configured.of_user(str(self._driver.cwd), self._question)
            for name in [*of_user, _GITHUB] if self._options.isolated else of_user:
                if name not in own:
                    disabled.append(name)
                self._warn_of_clash(name)
        return given(mcpServers=own or None, disabledMcpServers=disabled or None)

    def _warn_of_clash(self, name: str) -> None:
        if any(name in agent.mcp_servers for agent in self._options.agents):
            log.warning("A custom agent's MCP server is left out: the user's has its name, %r", name)

    def on_status(self, data: Any) -> None:
        """The runtime goes on in silence without a server that failed, or that the account may not use."""
        for server in pick(data, list, "servers") or [data]:
            name = pick(server, str, "name") or pick(server, str, "serverName")
            status = pick(server, str, "status")
            if name in self._unreported and status in ("failed", "not_configured"):
                self._unreported.remove(name)
                log.warning("Copilot goes on without the MCP server %r: its status is %s", name, status)


def _users_names(discovered: Any) -> list[str]:
    servers = pick(discovered, list, "servers") or ()
    theirs = (it for it in servers if pick(it, str, "source") not in ("builtin", "managed"))
    return [name for it in theirs if (name := pick(it, str, "name"))]


def _files(cwd: Path) -> Iterator[Path]:
    """From `cwd` up to the root of its repository, if it is in one."""
    folders = [cwd, *cwd.parents]
    depth = next((index for index, folder in enumerate(folders) if (folder / ".git").exists()), 0)
    for folder in folders[: depth + 1]:
        if file := next((folder / name for name in _FILES if (folder / name).is_file()), None):
            yield file
