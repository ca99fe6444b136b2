"""Settings that mean the same on every back end."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs


def _positive(default: float) -> Any:
    return attrs.field(default=default, validator=attrs.validators.gt(0))


@attrs.frozen(kw_only=True)
class Limits:
    """An agent's bounds on memory and waiting. Times are in seconds."""

    max_frame_bytes: int = _positive(256 << 20)
    """The largest message taken from the agent. A larger one is a `ProtocolError`."""
    max_backlog_bytes: int = _positive(256 << 20)
    """What may wait for one session's handlers, and what one turn may hold. More is a `BacklogError`."""
    max_open_requests: int = _positive(10_000)
    """The requests that one session may have unanswered. More is a `BacklogError`."""
    start_timeout: float = _positive(60)
    """For the agent to start and finish its handshake."""
    probe_after: float = _positive(20)
    """The silence after which an agent that we are waiting for is probed."""
    probe_timeout: float = _positive(30)
    """For a probed agent to send anything at all."""
    cancel_timeout: float = _positive(10)
    """For the agent to end a cancelled turn. If it does not, the session is given up."""
    close_timeout: float = _positive(1.5)
    """For each step of closing: ending the sessions, then waiting for the process to exit by itself."""
    settle_timeout: float = _positive(5)
    """For each `on_settled` call."""


@attrs.frozen(kw_only=True)
class StdioMcpServer:
    """An MCP server that the agent starts as a process."""

    command: str
    args: Sequence[str] = ()
    env: Mapping[str, str] = attrs.field(factory=dict, repr=False)


@attrs.frozen(kw_only=True)
class HttpMcpServer:
    """An MCP server that the agent reaches over HTTP."""

    url: str
    headers: Mapping[str, str] = attrs.field(factory=dict, repr=False)
