"""The answers to the six requests. A handler returns one of these, or `None` to pass the request on."""

import enum
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self, TypeAlias

from msgspec import Struct

from handrail._util._additions import added_fields


class Blob(Struct, frozen=True, kw_only=True):
    """Bytes with a media type: an image in a tool's result, or an attachment to a prompt."""

    data: bytes
    mime_type: str
    name: str | None = None


@added_fields("adopt_rules", "who")
class PermissionResponse(Struct, frozen=True, kw_only=True):
    """The answer to a `PermissionRequest`. Build it with `approve` or `deny`.

    Example:
        ```python
        import handrail
        from handrail.testing import FakeAgent

        class Stop(handrail.Handler):
            async def on_permission_request(self, event):
                return handrail.PermissionResponse.deny("Leave that to me.", stop=True)

        agent = FakeAgent(handrail.actions.Shell(command="git push"))
        assert (await handrail.run("Ship it", Stop(), agent=agent)).stop_reason == "denied"
        ```
    """

    approved: bool
    reason: str = ""
    remember: bool = False
    by_human: bool = False
    stop: bool = False
    adopt_rules: bool = False
    who: str | None = None

    @classmethod
    def approve(
        cls,
        remember: bool = False,
        by_human: bool = False,
        *,
        adopt_rules: bool = False,
        who: str | None = None,
    ) -> Self:
        """Allow the action once.

        Args:
            remember: Approve the identical action again for the rest of the session. Vetoes still apply.
            by_human: A person decided. An action that `needs_human` takes no other approval.
            adopt_rules: Have the policy adopt the request's `suggested_rules`. It takes `by_human`.
            who: The person's name, for the audit log.
        """
        if cls is PermissionResponse and remember is by_human is adopt_rules is False and who is None:
            return _APPROVAL  # type: ignore[return-value]
        return cls(approved=True, remember=remember, by_human=by_human, adopt_rules=adopt_rules, who=who)

    @classmethod
    def deny(cls, reason: str, stop: bool = False, *, who: str | None = None) -> Self:
        """Refuse the action. Where the agent allows, the model reads `reason` and goes on, unless `stop`."""
        return cls(approved=False, reason=reason, stop=stop, who=who)


_APPROVAL = PermissionResponse(approved=True)
"""The usual answer. It is known to be well-formed, and not checking it saves 3% of a round trip."""


class UserInputResponse(Struct, frozen=True, kw_only=True):
    """The answer to a `UserInput`: one of its choices, or free text where that is allowed."""

    answer: str | None

    @classmethod
    def decline(cls) -> Self:
        """Tell the model that no answer is available."""
        return cls(answer=None)


class ToolResponse(Struct, frozen=True, kw_only=True):
    """The result of an `ExternalTool` call."""

    text: str = ""
    images: Sequence[Blob] = ()
    failed: bool = False

    @classmethod
    def failure(cls, text: str) -> Self:
        """Fail the call. The model reads `text` and goes on."""
        return cls(text=text, failed=True)


class ElicitationResponse(Struct, frozen=True, kw_only=True):
    """The answer to an `ElicitationRequest`. Build it with `accept`, `decline` or `cancel`."""

    action: Literal["accept", "decline", "cancel"]
    content: dict[str, Any] | None = None

    @classmethod
    def accept(cls, content: Mapping[str, Any] | None = None) -> Self:
        """Submit the form's values, or consent to the URL."""
        return cls(action="accept", content=None if content is None else dict(content))

    @classmethod
    def decline(cls) -> Self:
        """Say no."""
        return cls(action="decline")

    @classmethod
    def cancel(cls) -> Self:
        """Dismiss the request without deciding."""
        return cls(action="cancel")


class ExitPlanModeResponse(Struct, frozen=True, kw_only=True):
    """The answer to an `ExitPlanMode`. Build it with `approve` or `reject`."""

    approved: bool
    action: str | None = None
    feedback: str = ""

    @classmethod
    def approve(cls, action: str | None = None) -> Self:
        """Leave plan mode by one of the request's `actions`; by default the one that grants least."""
        return cls(approved=True, action=action)

    @classmethod
    def reject(cls, feedback: str) -> Self:
        """Stay in plan mode. Where the agent allows, the model reads `feedback` and goes on."""
        return cls(approved=False, feedback=feedback)


class AutoModeSwitchResponse(enum.Enum):
    """The answer to an `AutoModeSwitch`."""

    YES = "yes"
    YES_ALWAYS = "yes_always"
    NO = "no"


HandlerResponse: TypeAlias = (
    PermissionResponse
    | UserInputResponse
    | ToolResponse
    | ElicitationResponse
    | ExitPlanModeResponse
    | AutoModeSwitchResponse
)
