"""Translates Copilot's six requests, and their answers, without I/O.

Three of them can arrive both as a JSON-RPC request and as an event. We only ever ask for the events, so
that nothing comes twice and every request has an id. Payloads are read leniently, since a request in a
new shape must still be answered.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from handrail._mcp.shapes import form_result, media_block, read_form
from handrail._transport.codec import pick
from handrail.copilot._actions import action_of
from handrail.events import (
    AutoModeSwitch,
    ElicitationRequest,
    ExitPlanMode,
    ExitPlanModeData,
    ExternalTool,
    PermissionRequest,
    Request,
    ToolInvocation,
    UserInput,
)
from handrail.responses import (
    AutoModeSwitchResponse,
    ElicitationResponse,
    ExitPlanModeResponse,
    PermissionResponse,
    ToolResponse,
    UserInputResponse,
)

if TYPE_CHECKING:
    from handrail.copilot._generated import ToolExecutionStartData as Start

_LEAST_FIRST = ("exit_only", "interactive", "autopilot", "autopilot_fleet")


def _permission(data: dict[str, Any], calls: Mapping[str, Start], **ids: Any) -> PermissionRequest:
    request = data.get("permissionRequest")
    call = calls.get(pick(request, str, "toolCallId"))
    return PermissionRequest(data=action_of(request, data.get("promptRequest"), call), **ids)


def _permission_answer(_: PermissionRequest, response: PermissionResponse) -> dict[str, Any]:
    if response.approved:
        return {"result": {"kind": "approve-once"}}
    # A rejection ends the turn unless it has feedback.
    feedback = {} if response.stop else {"feedback": response.reason.strip() or "This action is not allowed."}
    return {"result": {"kind": "reject", **feedback}}


def _tool(data: dict[str, Any], _calls: object, **ids: Any) -> ExternalTool:
    invocation = ToolInvocation(
        tool_name=pick(data, str, "toolName") or "",
        tool_call_id=pick(data, str, "toolCallId") or "",
        arguments=data.get("arguments"),
    )
    return ExternalTool(invocation=invocation, **ids)


def _tool_answer(_: ExternalTool, response: ToolResponse) -> dict[str, Any]:
    result: dict[str, Any] = {"textResultForLlm": response.text, "resultType": "success"}
    if response.failed:
        result |= {"resultType": "failure", "error": response.text}
    if response.images:
        result["binaryResultsForLlm"] = [media_block(image) for image in response.images]
    return {"result": result}


def _question(data: Any, _calls: object, **ids: Any) -> UserInput:
    return UserInput(
        question=pick(data, str, "question") or "",
        choices=pick(data, tuple[str, ...], "choices"),
        allow_freeform=pick(data, bool, "allowFreeform"),
        **ids,
    )


def _question_answer(request: UserInput, response: UserInputResponse) -> dict[str, Any]:
    answer = response.answer
    if answer is None:  # the protocol has no way to decline
        answer = "(No answer is available. Go on as you think best.)"
    return {"response": {"answer": answer, "wasFreeform": answer not in (request.choices or ())}}


def _form(data: Any, _calls: object, **ids: Any) -> ElicitationRequest:
    form = read_form(data, source=pick(data, str, "elicitationSource"))
    return ElicitationRequest(request=form, **ids)


def _form_answer(_: ElicitationRequest, response: ElicitationResponse) -> dict[str, Any]:
    return {"result": form_result(response)}


def _plan(data: Any, _calls: object, **ids: Any) -> ExitPlanMode:
    plan = ExitPlanModeData(
        summary=pick(data, str, "summary") or "",
        plan_content=pick(data, str, "planContent") or "",
        actions=pick(data, tuple[str, ...], "actions") or (),
        recommended_action=pick(data, str, "recommendedAction"),
    )
    return ExitPlanMode(data=plan, **ids)


def _plan_answer(request: ExitPlanMode, response: ExitPlanModeResponse) -> dict[str, Any]:
    if not response.approved:
        return {"response": {"approved": False, "feedback": response.feedback.strip() or "Revise the plan."}}
    least = next((action for action in _LEAST_FIRST if action in request.data.actions), _LEAST_FIRST[0])
    return {"response": {"approved": True, "selectedAction": response.action or least}}


def _switch(data: Any, _calls: object, **ids: Any) -> AutoModeSwitch:
    seconds = pick(data, float, "retryAfterSeconds")
    return AutoModeSwitch(
        error_code=pick(data, str, "errorCode"),
        retry_after_seconds=round(seconds) if seconds is not None and abs(seconds) < 1e18 else None,
        **ids,
    )


def _switch_answer(_: AutoModeSwitch, response: AutoModeSwitchResponse) -> dict[str, Any]:
    return {"response": response.value}


class Kind(NamedTuple):
    read: Callable[..., Request[Any]]
    """Takes the event's data, which is an object, the running tool calls by id, and the request's ids."""
    method: str
    answer: Callable[[Any, Any], dict[str, Any]]


KINDS = {
    "permission.requested": Kind(
        _permission, "session.permissions.handlePendingPermissionRequest", _permission_answer
    ),
    "external_tool.requested": Kind(_tool, "session.tools.handlePendingToolCall", _tool_answer),
    "user_input.requested": Kind(_question, "session.ui.handlePendingUserInput", _question_answer),
    "elicitation.requested": Kind(_form, "session.ui.handlePendingElicitation", _form_answer),
    "exit_plan_mode.requested": Kind(_plan, "session.ui.handlePendingExitPlanMode", _plan_answer),
    "auto_mode_switch.requested": Kind(_switch, "session.ui.handlePendingAutoModeSwitch", _switch_answer),
}
COMPLETIONS = frozenset(name.replace(".requested", ".completed") for name in KINDS)
INTERESTS: dict[type, str] = {
    UserInput: "user_input.requested",
    ExitPlanMode: "exit_plan_mode.requested",
    AutoModeSwitch: "auto_mode_switch.requested",
}
"""The runtime offers these only to a session that has registered an interest in them."""
TWINS = frozenset({"userInput.request", "exitPlanMode.request", "autoModeSwitch.request"})
"""These reach us if another client asked for them. An error from us could beat that client's answer."""
SERVED_ELSEWHERE = ("session.event", "hooks.invoke", "systemMessage.transform", "command.execute")
