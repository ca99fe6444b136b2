"""What an agent asks permission for. An action is only as specific as the agent's own facts."""

from typing import Any, TypeAlias

from msgspec import Struct

__all__ = ["Action", "Fetch", "Other", "Read", "Shell", "ToolUse", "Write"]


class _Action(Struct, frozen=True, kw_only=True, tag_field="type"):
    summary: str = ""
    """The agent's description, for display only: the model may have written it."""
    tool_call_id: str | None = None
    needs_human: bool = False
    """Only an approval with `by_human=True` counts."""
    raw: Any = None
    """The agent's own request, as plain JSON values."""


class Shell(_Action, frozen=True, kw_only=True, tag="shell"):
    """Run a command line, in `cwd` or else in the session's directory."""

    command: str
    cwd: str | None = None
    shell: str | None = None
    """The interpreter, such as `"bash"` or `"powershell"`, if the agent names it."""


class Read(_Action, frozen=True, kw_only=True, tag="read"):
    """Read files, or list or search directories."""

    paths: tuple[str, ...]


class Write(_Action, frozen=True, kw_only=True, tag="write"):
    """Create, change, move or delete files."""

    paths: tuple[str, ...]
    diff: str | None = None


class Fetch(_Action, frozen=True, kw_only=True, tag="fetch"):
    """Request a URL."""

    url: str


class ToolUse(_Action, frozen=True, kw_only=True, tag="tool"):
    """Call a tool: one of yours, one of the MCP server `server`, or one of the agent's."""

    name: str
    arguments: Any = None
    """`None` if the agent does not show them in full."""
    server: str | None = None
    builtin: bool = False
    """The tool is the agent's own, or cannot be told apart from those."""


class Other(_Action, frozen=True, kw_only=True, tag="other"):
    """Anything else, including a request that could not be read. See `raw`."""

    kind: str


Action: TypeAlias = Shell | Read | Write | Fetch | ToolUse | Other
