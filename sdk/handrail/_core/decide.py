"""Takes a request down the handler chain, and comes back with the answer to send.

Every path that is not an explicit, well-formed, unvetoed approval ends in a refusal.
"""

import inspect
import logging
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import anyio

from handrail import actions
from handrail._core.chain import HandlerChain
from handrail._core.failures import HandlerFailures
from handrail._core.machine import Cause, Reason
from handrail._core.seam import Callback, Driver
from handrail._core.turn import TurnCore
from handrail._describe import identity
from handrail._util import _blobs
from handrail._util.native import is_cancellation
from handrail.events import ExternalTool, PermissionRequest, Request
from handrail.handler import Handler
from handrail.responses import PermissionResponse, ToolResponse
from handrail.results import Settlement
from handrail.tools import FunctionTool

log = logging.getLogger("handrail")


class Asking(Protocol):
    """The open request that is being decided."""

    turn: TurnCore | None
    waiting_for: Request[Any]
    """The request itself, or the permission that we raised for it."""

    def too_late(self) -> bool:
        """Whether it was withdrawn or has expired."""

    def stop_turn(self, cause: Cause) -> None:
        """Stop its turn, once its refusal is sent."""


class _HandlerFailed(Exception):
    def __init__(self, handler: object, fault: BaseException) -> None:
        self.handler = handler
        self.fault = fault


async def _call(
    handler: object, function: Callable[[Any], Any], argument: Any, *, answers: bool = False
) -> Any:
    """The one way in which a request's task runs user code. If it `answers` its argument, that is checked."""
    try:
        result = function(argument)
        if result is not None and inspect.isawaitable(result):
            result = await result
        if answers and result is not None:
            argument._check(result)
        return result
    except BaseException as fault:
        if is_cancellation(fault):
            raise
        raise _HandlerFailed(handler, fault) from None


class Decider:
    """One session's. The methods that choose an answer return it with who gave it, or `None` for both."""

    def __init__(
        self, chain: HandlerChain, failures: HandlerFailures, driver: Driver, settle_timeout: float
    ) -> None:
        self._chain = chain
        self._failures = failures
        self._driver = driver
        self._guest = driver.setup.guest
        self._settle_timeout = settle_timeout
        self._remembered: dict[bytes, object] = {}
        """Who approved each action with `remember=True`."""

    async def decide(self, request: Request[Any], asking: Asking) -> Settlement:
        """There is no answer once it is too late. A guest gives no default, which could beat the owner's."""
        by: object
        try:
            if isinstance(request, Callback):
                by = request.function
                response = await _call(by, _run_callback, request)
                return Settlement(request=request, response=None if asking.too_late() else response, by=by)
            for handler in self._chain.watchers:
                await _call(handler, handler._handrail_request, request)
            if isinstance(request, PermissionRequest):
                response, by = await self._permit(request, asking)
            elif isinstance(request, ExternalTool):
                response, by = await self._call_tool(request, asking)
            else:
                response, by = await self._ask(request, asking)
            if response is None and not self._guest:
                response = request._unanswered()
        except _HandlerFailed as failure:
            response, by = None if self._guest else request._refusal(), failure.handler
            if cause := self._failures.record(by, failure.fault, request, asking.turn):
                asking.stop_turn(cause)
        self._driver.check_held()
        if asking.too_late():
            response = by = None
        return Settlement(request=request, response=response, by=by)

    async def announce(self, settlement: Settlement, turn: TurnCore | None) -> None:
        """Tell the turn's record, the handlers and the driver how a request ended."""
        if isinstance(settlement.request, Callback):
            return
        if turn:
            turn.record.calls.note_settled(settlement)
        for handler in self._chain.listeners:
            with anyio.move_on_after(self._settle_timeout, shield=True) as scope:
                try:
                    await _call(handler, handler.on_settled, settlement)
                except _HandlerFailed as failure:
                    if (cause := self._failures.record(handler, failure.fault, settlement, turn)) and turn:
                        turn.stop_if_ours(cause)
            if scope.cancelled_caught:
                log.warning("%s.on_settled passed Limits.settle_timeout", type(handler).__name__)
        self._driver.on_settled(settlement)

    async def _ask(self, request: Request[Any], asking: Asking) -> tuple[Any, object]:
        answer, by = None, None
        for handler, function in self._chain.takers(request):
            if asking.too_late():
                break
            if (response := await _call(handler, function, request, answers=True)) is not None:
                (answer, rest), by = request._combine(answer, response), handler
                if rest is None:
                    break
                request = rest
        return answer, by

    async def _ask_permission(
        self, request: PermissionRequest, asking: Asking
    ) -> tuple[PermissionResponse | None, object, PermissionRequest]:
        """Also returns the request as the handler that answered was shown it."""
        for handler, function in self._chain.takers(request):
            if asking.too_late():
                break
            response = await _call(handler, function, request, answers=True)
            if response and not (response.approved and request.data.needs_human and not response.by_human):
                return response, handler, request
            if isinstance(handler, Handler):
                request = await _call(handler, handler._handrail_passed, request)
        return None, None, request

    async def _veto(self, request: Request[Any]) -> tuple[str, object] | None:
        for handler in self._chain.vetoers:
            if (reason := await _call(handler, handler.veto, request)) is not None:
                if not isinstance(reason, str):
                    raise _HandlerFailed(handler, TypeError(f"veto returns a reason or None, not {reason!r}"))
                return reason, handler
        return None

    async def _permit(self, request: PermissionRequest, asking: Asking) -> tuple[Any, object]:
        if asking.turn:
            asking.turn.record.calls.note_asked(request)
        response: PermissionResponse | None
        if self._remembered and (key := identity(request.data)) in self._remembered:
            response, by, shown = PermissionResponse.approve(remember=True), self._remembered[key], request
        else:
            response, by, shown = await self._ask_permission(request, asking)
        if response is None or asking.too_late():
            return None, None
        if not response.approved:
            if response.stop:
                asking.stop_turn(Cause(Reason.DENIED))
            return response, by
        if self._chain.vetoers and (veto := await self._veto(request)):
            return PermissionResponse.deny(veto[0]), veto[1]
        for handler in self._chain.approval_watchers:
            await _call(handler, partial(handler._handrail_approved, response=response), shown)
        if response.remember and (key := identity(request.data)):
            self._remembered[key] = by
        return response, by

    async def _call_tool(self, request: ExternalTool, asking: Asking) -> tuple[Any, object]:
        call = request.invocation
        tool = self._chain.tools.get(call.tool_name)
        if tool is None and self._guest:
            return None, None  # another client's
        if tool and tool.needs_approval:
            permission = await self._permit_tool(request, asking)
            if permission.response is None:
                return None, None
            if not permission.response.approved:
                return ToolResponse.failure(permission.response.reason or "Not approved."), permission.by
        if self._chain.vetoers and (veto := await self._veto(request)):
            refusal = Settlement(request=request, response=ToolResponse.failure(veto[0]), by=veto[1])
            if asking.turn:
                asking.turn.record.calls.note_vetoed(request, refusal)
            return refusal.response, refusal.by
        response, by = await self._ask(request, asking)
        for image in response.images if response else ():
            await _call(by, _blobs.check, image)
        if response is None and isinstance(tool, FunctionTool) and not asking.too_late():
            return await _call(tool, lambda _: tool.invoke(call.arguments), request, answers=True), tool
        return response, by

    async def _permit_tool(self, call: ExternalTool, asking: Asking) -> Settlement:
        """Raise the `PermissionRequest` for one of the user's tools ourselves."""
        invocation = call.invocation
        action = actions.ToolUse(
            name=invocation.tool_name,
            arguments={} if invocation.arguments is None else invocation.arguments,
            summary=f"Call {invocation.tool_name}",
            tool_call_id=invocation.tool_call_id,
        )
        request = asking.waiting_for = PermissionRequest(
            session_id=call.session_id,
            request_id=f"{call.request_id}/permission",
            agent_id=call.agent_id,
            data=action,
        )
        settlement = Settlement(request=request, response=None)
        try:
            settlement = await self.decide(request, asking)
        finally:
            asking.waiting_for = call
            await self.announce(settlement, asking.turn)
        return settlement


async def _run_callback(request: Callback) -> Any:
    request._check(result := await request.function(request.argument))
    return result
