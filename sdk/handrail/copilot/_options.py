"""Copilot's own session settings, and their form on the wire."""

from collections.abc import Mapping
from typing import Any

import attrs

from handrail.config import HttpMcpServer, StdioMcpServer
from handrail.copilot._provider import Provider, given
from handrail.core.backend import Setup
from handrail.events import ElicitationRequest


@attrs.frozen(kw_only=True)
class SessionOptions:
    """Settings for one Copilot session; pass them as `options`."""

    extra: Mapping[str, Any] = attrs.field(factory=dict, repr=False)
    """Any other option of `session.create`, under the runtime's name for it."""


def create_params(
    setup: Setup, options: SessionOptions, provider: Provider | None, model: str | None
) -> dict[str, Any]:
    tools = [
        # Permission for the user's tools is the loop's business, the same on every agent.
        {"name": t.name, "description": t.description, "parameters": dict(t.schema), "skipPermission": True}
        for t in setup.tools
    ]
    return given(
        clientName="handrail",
        model=setup.model or model,
        provider=provider._wire() if provider else None,
        streaming=True,
        includeSubAgentStreamingEvents=True,
        requestPermission=True,
        requestElicitation=ElicitationRequest in setup.kinds,
        enableFileHooks=False,  # else a repository's own commands run unasked
        tools=tools or None,
        systemMessage={"mode": "append", "content": setup.instructions} if setup.instructions else None,
        mcpServers={name: _mcp_server(server) for name, server in setup.mcp_servers.items()} or None,
        envValueMode="direct",
    ) | dict(options.extra)


def _mcp_server(server: StdioMcpServer | HttpMcpServer) -> dict[str, Any]:
    if isinstance(server, HttpMcpServer):
        return {"type": "http", "url": server.url, "headers": dict(server.headers), "tools": ["*"]}
    args, env = list(server.args), dict(server.env)
    return {"type": "stdio", "command": server.command, "args": args, "env": env, "tools": ["*"]}
