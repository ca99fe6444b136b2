"""What calls on agents and sessions give back."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar, cast

from msgspec import Struct

from handrail.events import Request
from handrail.updates import ToolCall, TurnUsageTotals

T_co = TypeVar("T_co", covariant=True)


class Settlement(Struct, frozen=True, kw_only=True):
    """How a request ended."""

    request: Request[Any]
    response: Any
    """The response that the agent took, or `None` if the request was withdrawn."""
    by: object = None
    """The handler that answered or vetoed, or the `Tool` that ran. `None` if nobody did."""


class TurnResult(Struct, Generic[T_co], frozen=True, kw_only=True):
    """What came of a turn."""

    text: str
    """The final answer, or the text so far if the turn did not complete."""
    outcome: Literal["completed", "cancelled", "failed"]
    stop_reason: str
    """An open set: `"end_turn"`, `"denied"`, `"max_tokens"`, `"cancelled"`, `"error"`, `"idle"`, ..."""
    usage: TurnUsageTotals | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    denials: tuple[Settlement, ...] = ()
    """The permissions that were denied, and the calls of your tools that were vetoed."""
    output: T_co = cast("Any", None)
    """The validated answer, if the turn was given an `output` type and completed. Else `None`."""


class SessionInfo(Struct, frozen=True, kw_only=True):
    """A stored session. Pass `id` as `resume`."""

    id: str
    title: str | None = None
    cwd: str | None = None
    updated_at: datetime | None = None


class ModelInfo(Struct, frozen=True, kw_only=True):
    """A model on offer. Pass `id` as `model`."""

    id: str
    name: str | None = None


class Message(Struct, frozen=True, kw_only=True):
    """One message of a session's history."""

    role: str
    """`"user"` or `"assistant"`."""
    text: str
