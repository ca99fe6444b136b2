"""What the methods of `copilot.api(...)` give back. `call` gives the fields that are left out."""

from datetime import datetime

from msgspec import Struct, field

__all__ = [
    "AuthStatus",
    "CommandResult",
    "Compacted",
    "Lifecycle",
    "McpStatus",
    "Quota",
    "RewindPoint",
    "Rewound",
    "Task",
    "Usage",
]


class _Result(Struct, frozen=True, kw_only=True, rename="camel"):
    pass


class AuthStatus(_Result, frozen=True, kw_only=True):
    """Who the runtime is signed in to GitHub as."""

    is_authenticated: bool
    login: str | None = None
    host: str | None = None
    auth_type: str | None = None
    status_message: str | None = None


class Quota(_Result, frozen=True, kw_only=True):
    """What is left of one allowance."""

    unlimited: bool = field(default=False, name="isUnlimitedEntitlement")
    entitlement_requests: float | None = None
    used_requests: float | None = None
    remaining_percentage: float | None = None
    reset_date: str | None = None


class Lifecycle(_Result, frozen=True, kw_only=True):
    """A session of the runtime, whichever client's, came, changed or went."""

    type: str
    """`"session.created"`, `"session.updated"` or `"session.deleted"`; an open set."""
    session_id: str


class Usage(_Result, frozen=True, kw_only=True):
    """A session's totals, over all models and sub-agents."""

    prompts: int | None
    premium_requests: float | None
    input_tokens: int
    output_tokens: int
    lines_added: int | None
    lines_removed: int | None


class Compacted(_Result, frozen=True, kw_only=True):
    """What a summary took the place of."""

    messages_removed: int | None = None
    tokens_removed: int | None = None
    summary: str | None = field(default=None, name="summaryContent")


class RewindPoint(_Result, frozen=True, kw_only=True):
    """A prompt that the session can go back to."""

    id: str = field(name="eventId")
    prompt: str = field(default="", name="userMessage")
    timestamp: datetime | None = None
    can_restore_files: bool = False


class Rewound(_Result, frozen=True, kw_only=True):
    """What a rewind did to the files."""

    restored: tuple[str, ...]
    skipped: tuple[str, ...]
    """Left as they are, such as those that somebody else has changed since."""


class McpStatus(_Result, frozen=True, kw_only=True):
    """The state of one MCP server."""

    name: str
    status: str
    """`"connected"`, `"pending"`, `"failed"`, `"needs-auth"`, `"disabled"`; an open set."""
    error: str | None = None


class Task(_Result, frozen=True, kw_only=True):
    """A shell command or a sub-agent that runs in the background."""

    id: str
    type: str
    """`"shell"` or `"agent"`; an open set."""
    status: str
    """`"running"`, `"idle"`, `"completed"`, `"failed"` or `"cancelled"`; an open set."""
    description: str = ""


class CommandResult(_Result, frozen=True, kw_only=True):
    """What came of a slash command."""

    kind: str = "completed"
    """`"completed"`, `"text"` or `"agent-prompt"`; an open set."""
    text: str | None = None
    """To show to the user."""
    prompt: str | None = None
    """To pass to `run`, if the command stands for a prompt."""
    mode: str | None = None
    """The mode that the prompt is meant for."""
