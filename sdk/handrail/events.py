"""What a handler receives: the timeline's events, and the six requests that wait for an answer."""

from datetime import datetime
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeAlias, TypeVar

import msgspec
from msgspec import Struct

from handrail._util._additions import added_fields
from handrail.actions import Action
from handrail.responses import (
    _APPROVAL,
    AutoModeSwitchResponse,
    ElicitationResponse,
    ExitPlanModeResponse,
    PermissionResponse,
    ToolResponse,
    UserInputResponse,
)
from handrail.updates import SessionUpdateEvent

R = TypeVar("R")


class AgentEvent(Struct, frozen=True, kw_only=True, gc=False):
    """An event in the agent's own words."""

    type: str
    """The agent's name for it. Names that start with `handrail.` are ours."""
    data: Any = None
    """The payload: typed if we know the type and it fits, else plain JSON values."""
    raw: bytes = b"{}"
    """The event as JSON."""


class SessionEvent(Struct, frozen=True, kw_only=True, gc=False):
    """Something happened on the session's timeline. It takes no answer.

    `update` says it in the same terms on every agent, and `event` in the agent's own.

    Example:
        ```python
        import handrail
        from handrail.testing import FakeAgent

        class Printer(handrail.Handler):
            async def on_session_event(self, event: handrail.SessionEvent):
                if isinstance(event.update, handrail.updates.AgentMessageChunk):
                    print(event.update.text, end="")

        await handrail.run("Say hello", Printer(), agent=FakeAgent("Hello."))
        ```
    """

    session_id: str
    agent_id: str | None = None
    """Set if a sub-agent caused it."""
    event: AgentEvent
    update: SessionUpdateEvent | None = None
    """The same fact in the portable vocabulary, if it has a counterpart there."""


class Request(Struct, Generic[R], frozen=True, kw_only=True):
    """The base of the events that wait for an answer of type `R`, a back end's own included.

    It is for annotations and `isinstance`. Only handrail subclasses it.
    """

    session_id: str
    request_id: str
    agent_id: str | None = None
    """Set if a sub-agent asks."""

    _response: ClassVar[Any]

    def _unanswered(self) -> R:
        """The answer when every handler passes."""
        raise NotImplementedError

    def _refusal(self) -> R:
        """The answer when a handler fails."""
        return self._unanswered()

    def _combine(self, earlier: R | None, response: R) -> tuple[R, Self | None]:
        """The answer so far, and what later handlers are asked. By default the first answer is the last."""
        return response, None

    def _check(self, response: Any) -> None:
        """Raise `TypeError` or `ValueError` unless `response` can answer this request."""
        name = type(self).__name__
        if not isinstance(response, self._response):
            raise TypeError(f"{name} takes {self._response.__name__} or None, not {type(response).__name__}")
        try:
            # Structs check nothing when built, and `approved="no"` would be true.
            msgspec.convert(msgspec.to_builtins(response), self._response)
        except (msgspec.ValidationError, TypeError) as error:
            raise TypeError(f"The answer to {name} is malformed: {error}") from None

    if TYPE_CHECKING:
        # Lets `Callbacks.on` infer both the event's type and the answer's from one class.
        def _types(self) -> tuple[Self, R]: ...


@added_fields("reason", "suggested_rules")
class PermissionRequest(Request[PermissionResponse], frozen=True, kw_only=True):
    """The agent wants to do something that needs permission.

    `data` is one of the `actions`, such as `Shell`, `Read` or `Write`. Answer with a `PermissionResponse`, or
    pass it on with `None`. If nobody answers, it is denied.

    Example:
        ```python
        import handrail
        from handrail import PermissionRequest, PermissionResponse, actions
        from handrail.testing import FakeAgent

        async def handle(event):
            match event:
                case PermissionRequest(data=actions.Shell(command="pytest")):
                    return PermissionResponse.approve()

        result = await handrail.run("Test it", handle, agent=FakeAgent(actions.Shell(command="pytest")))
        assert not result.denials
        ```
    """

    data: Action
    expires_at: datetime | None = None
    """When the agent stops waiting, if it ever does. The handler is cancelled then."""
    reason: str | None = None
    """Why a `Policy` earlier in the line passed the request on."""
    suggested_rules: tuple[str, ...] = ()
    """Allow rules that would settle it. That policy adopts them on an approval with `adopt_rules=True`."""

    _response = PermissionResponse

    def _unanswered(self) -> PermissionResponse:
        return PermissionResponse.deny("Nobody approved this action.")

    def _refusal(self) -> PermissionResponse:
        return PermissionResponse.deny("The application failed while deciding on this action.")

    def _check(self, response: Any) -> None:
        if response is not _APPROVAL:
            super()._check(response)


class UserInput(Request[UserInputResponse], frozen=True, kw_only=True):
    """The agent has a question.

    Answer with a `UserInputResponse`. If nobody does, the model is told so and goes on.

    Example:
        ```python
        import handrail
        from handrail.testing import FakeAgent

        class First(handrail.Handler):
            async def on_user_input(self, event):
                return handrail.UserInputResponse(answer=event.choices[0] if event.choices else "You decide.")

        agent = FakeAgent(lambda turn: turn.ask(handrail.UserInput, question="Which?", choices=("a", "b")))
        await handrail.run("Go", First(), agent=agent)
        assert agent.responses[0].answer == "a"
        ```
    """

    question: str
    choices: tuple[str, ...] | None = None
    allow_freeform: bool | None = None
    """`False` if the answer must be one of `choices`."""

    _response = UserInputResponse

    def _unanswered(self) -> UserInputResponse:
        return UserInputResponse.decline()

    def _check(self, response: Any) -> None:
        super()._check(response)
        if self.allow_freeform is False and self.choices and response.answer not in (None, *self.choices):
            raise ValueError(f"{response.answer!r} is not one of the choices {list(self.choices)}")


class ToolInvocation(Struct, frozen=True, kw_only=True):
    """A call of one of your tools. `arguments` are the model's, not yet validated."""

    tool_name: str
    tool_call_id: str
    arguments: Any = None


class ExternalTool(Request[ToolResponse], frozen=True, kw_only=True):
    """The model called one of your tools."""

    invocation: ToolInvocation

    _response = ToolResponse

    def _unanswered(self) -> ToolResponse:
        return ToolResponse.failure(f"Nothing handles the tool {self.invocation.tool_name!r}.")

    def _refusal(self) -> ToolResponse:
        return ToolResponse.failure(f"The application failed while handling {self.invocation.tool_name!r}.")


class Elicitation(Struct, frozen=True, kw_only=True):
    """A form to fill in, or a URL to visit."""

    message: str
    mode: str = "form"
    """`"form"` or `"url"`."""
    schema: dict[str, Any] | None = None
    """The form, as a flat JSON schema."""
    url: str | None = None
    source: str | None = None
    """Who asks, such as an MCP server's name."""


class ElicitationRequest(Request[ElicitationResponse], frozen=True, kw_only=True):
    """The agent or one of its MCP servers wants structured input."""

    request: Elicitation

    _response = ElicitationResponse

    def _unanswered(self) -> ElicitationResponse:
        return ElicitationResponse.cancel()


class ExitPlanModeData(Struct, frozen=True, kw_only=True):
    """A finished plan, and the ways to go on from it."""

    summary: str
    plan_content: str = ""
    actions: tuple[str, ...] = ()
    recommended_action: str | None = None


class ExitPlanMode(Request[ExitPlanModeResponse], frozen=True, kw_only=True):
    """The agent wants to leave plan mode."""

    data: ExitPlanModeData

    _response = ExitPlanModeResponse

    def _unanswered(self) -> ExitPlanModeResponse:
        return ExitPlanModeResponse.reject("Nobody approved the plan. Stay in plan mode.")

    def _check(self, response: Any) -> None:
        super()._check(response)
        if response.action not in (None, *self.data.actions):
            raise ValueError(f"{response.action!r} is not one of the actions {list(self.data.actions)}")


class AutoModeSwitch(Request[AutoModeSwitchResponse], frozen=True, kw_only=True):
    """The model is rate-limited, and the agent offers to go on with one that it picks."""

    error_code: str | None = None
    retry_after_seconds: int | None = None

    _response = AutoModeSwitchResponse

    def _unanswered(self) -> AutoModeSwitchResponse:
        return AutoModeSwitchResponse.NO


HandlerEvent: TypeAlias = (
    SessionEvent
    | PermissionRequest
    | UserInput
    | ExternalTool
    | ElicitationRequest
    | ExitPlanMode
    | AutoModeSwitch
)
