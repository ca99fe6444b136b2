"""Translates Copilot's events into updates, without I/O. It holds what a turn needs remembered."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from typing import Any, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from handrail import _describe, updates
from handrail._transport.codec import pick
from handrail._util._turn_failure import turn_failure
from handrail.copilot import _generated as wire
from handrail.copilot._actions import call_action
from handrail.errors import TurnFailedError
from handrail.events import PermissionRequest
from handrail.updates import SessionUpdateEvent, TurnUsageTotals

_TODO_STATUS = {"done": "completed", "in_progress": "in_progress"}


class Timeline(Struct, eq=False):
    """Each `_on_*` method takes a payload, and whether the main agent sent it.

    If the event came in a new shape, any field of the payload may be `None`.
    """

    _id: str
    _streamed: set[str | None] = set()
    calls: dict[str, wire.ToolExecutionStartData] = {}
    """The running tool calls, by id."""
    earlier_tools: dict[str, str] = {}
    """The names of calls that started before we joined the turn."""
    called_model: bool = False
    detached_a_shell: bool = False
    answered: bool = False
    """The model has answered the main agent."""
    stalled: bool = False
    """We aborted it, since it did not go on after a resume."""
    resting: bool = False
    """The main agent is done, and only background work keeps the turn open."""
    _answer: str = ""
    _error: str | None = None
    _error_status: int | None = None
    _stop_reason: str | None = None
    _usage: TurnUsageTotals | None = None
    _budget: int | None = None
    _context_size: tuple[int | None, str] = None, "estimate"
    switched: bool = False
    """The model was switched after a rate limit, and the runtime has not tried again."""
    format_refused: bool = False
    """The turn failed because the provider takes no response format, or not this one."""

    @property
    def running_calls(self) -> set[str]:
        return set(self.calls)

    def denied(self) -> None:
        """Unless the idle event is marked as aborted, a refusal ended the turn."""
        self._stop_reason = "denied"

    def approval(self, request: PermissionRequest) -> SessionUpdateEvent:
        action = request.data
        summary = _describe.subject(action)
        call = self.calls.get(action.tool_call_id or "")
        name = (call and call.tool_name) or str(action.__struct_config__.tag)
        return updates.ApprovalRequest(
            session_id=self._id, request_id=request.request_id, tool_name=name, arguments_summary=summary
        )

    def plan(self, todos: Any) -> SessionUpdateEvent:
        entries = (
            updates.PlanEntry(
                content=pick(row, str, "title") or pick(row, str, "id") or "",
                status=_TODO_STATUS.get(pick(row, str, "status"), "pending"),
            )
            for row in pick(todos, list, "rows") or ()
        )
        return updates.Plan(session_id=self._id, entries=tuple(entries))

    def complete(self, aborted: bool) -> updates.TurnComplete:
        """The end of the turn. `session.error` does not end one; only `session.idle` does."""
        done = updates.TurnComplete(session_id=self._id, outcome="completed", usage=self._usage)
        if aborted:
            return replace(done, outcome="cancelled")
        if self._error is not None:
            return replace(done, outcome="failed", content=self._error)
        return replace(done, content=self._answer, stop_reason=self._stop_reason)

    def failure(self) -> TurnFailedError | None:
        return None if self._error is None else turn_failure(self._error, status=self._error_status)

    def _on_text(self, data: wire.AssistantMessageDeltaData, main: bool) -> SessionUpdateEvent | None:
        if not main or data.delta_content is None:
            return None
        if data.delta_content:
            self._streamed.add(data.message_id)
        return updates.AgentMessageChunk(session_id=self._id, text=data.delta_content)

    def _on_message(self, data: wire.AssistantMessageData, main: bool) -> SessionUpdateEvent | None:
        if not main:
            return None
        self._error, self.switched, self.format_refused = None, False, False
        self._answer, self.answered = data.content or "", True
        return self._unless_streamed(updates.AgentMessageChunk, data.message_id, self._answer)

    def _on_thought(self, data: wire.AssistantReasoningDeltaData, main: bool) -> SessionUpdateEvent | None:
        if not (main and data.delta_content):
            return None
        self._streamed.add(data.reasoning_id)
        return updates.AgentThoughtChunk(session_id=self._id, text=data.delta_content)

    def _on_reasoning(self, data: wire.AssistantReasoningData, main: bool) -> SessionUpdateEvent | None:
        text = data.content if main else None
        return self._unless_streamed(updates.AgentThoughtChunk, data.reasoning_id, text)

    def _unless_streamed(self, kind: Any, key: str | None, text: str | None) -> SessionUpdateEvent | None:
        streamed = key in self._streamed or None in self._streamed
        return kind(session_id=self._id, text=text) if text and not streamed else None

    def tool_call(
        self, data: wire.ToolExecutionStartData, cwd: str, own_tools: Collection[str]
    ) -> SessionUpdateEvent:
        call_id = data.tool_call_id or ""
        self.calls[call_id] = data
        self.detached_a_shell |= type(data.arguments) is dict and "detach" in data.arguments
        return updates.ToolCall(
            session_id=self._id,
            tool_call_id=call_id,
            name=data.tool_name or "",
            raw_input=data.arguments,
            action=call_action(data, cwd, own_tools),
        )

    def tool_result(self, data: wire.ToolExecutionCompleteData) -> SessionUpdateEvent:
        call_id = data.tool_call_id or ""
        call = self.calls.pop(call_id, None)
        return updates.ToolResult(
            session_id=self._id,
            tool_call_id=call_id,
            name=(call and call.tool_name) or self.earlier_tools.get(call_id, ""),
            raw_output=(data.result and data.result.content) or (data.error and data.error.message) or "",
            failed=None if data.success is None else not data.success,
            exit_code=data.shell_execution.exit_code if data.shell_execution else None,
        )

    def _on_context(self, data: wire.SessionUsageInfoData, main: bool) -> SessionUpdateEvent | None:
        """Before a model call: the runtime's own count."""
        if not main:
            return None
        self._budget, self._context_size = data.token_limit, (data.current_tokens, "estimate")
        return self._context(None)

    def _on_usage(self, data: wire.AssistantUsageData, main: bool) -> SessionUpdateEvent:
        """After a model call: the provider's count. Its `cost` is in requests, not dollars."""
        totals = self._count(data, data.reasoning_tokens)
        if main:
            self._stop_reason = "max_tokens" if data.finish_reason == "length" else None
            self._usage = replace(
                totals, last_input_tokens=data.input_tokens, max_context_tokens=self._budget, model=data.model
            )
            if data.input_tokens:
                self._context_size = data.input_tokens, "provider"
        return self._context(self._usage)

    def count_compaction(self, data: wire.SessionCompactionCompleteData) -> SessionUpdateEvent | None:
        """Its model call has no usage event. One that ends between turns counts towards the next."""
        used = data.compaction_tokens_used
        return self._context(self._count(used, None)) if used else None

    def _count(
        self,
        call: wire.AssistantUsageData | wire.CompactionCompleteCompactionTokensUsed,
        reasoning_tokens: int | None,
    ) -> TurnUsageTotals:
        so_far = self._usage or TurnUsageTotals()
        self._usage = replace(
            so_far,
            input_tokens=_sum(so_far.input_tokens, call.input_tokens),
            output_tokens=_sum(so_far.output_tokens, call.output_tokens),
            tokens_used=_sum(so_far.tokens_used, _sum(call.input_tokens, call.output_tokens)),
        )
        if (
            call.cache_read_tokens is not None or reasoning_tokens is not None
        ):  # else they stay out of its JSON
            self._usage = replace(
                self._usage,
                cached_input_tokens=_sum(so_far.cached_input_tokens, call.cache_read_tokens),
                reasoning_tokens=_sum(so_far.reasoning_tokens, reasoning_tokens),
            )
        return self._usage

    def _context(self, usage: TurnUsageTotals | None) -> SessionUpdateEvent:
        """The context is always the main agent's."""
        tokens, source = self._context_size
        return updates.ContextUsage(
            session_id=self._id,
            input_tokens=tokens,
            input_tokens_source=None if tokens is None else source,
            max_context_tokens=self._budget,
            usage=usage,
        )

    def _on_truncation(self, data: wire.SessionTruncationData, main: bool) -> SessionUpdateEvent | None:
        if not main:
            return None
        return updates.HistoryTrimmed(
            session_id=self._id,
            reason="truncation",
            dropped_messages=data.messages_removed_during_truncation,
            token_budget=data.token_limit,
            tokens_before=data.pre_truncation_tokens_in_messages,
            tokens_after=data.post_truncation_tokens_in_messages,
        )

    def compacted(self, data: wire.SessionCompactionCompleteData, main: bool) -> SessionUpdateEvent | None:
        if not (main and data.success):
            return None
        return updates.HistoryTrimmed(
            session_id=self._id,
            reason="compaction",
            dropped_messages=data.messages_removed,
            token_budget=data.token_limit,
            tokens_before=data.pre_compaction_tokens,
            tokens_after=data.post_compaction_tokens,
        )

    def _on_error(self, data: wire.SessionErrorData, main: bool) -> None:
        if main:
            self._error = data.message or "Copilot reported an error."
            self._error_status = data.status_code
            about_format = re.search("format|schema", self._error, re.I)
            self.format_refused = data.status_code in (400, 422) and bool(about_format)

    def _on_model_change(self, data: wire.SessionModelChangeData, main: bool) -> None:
        """This comes ahead of the idle event. `auto_mode_switch.completed` may come after it."""
        self.switched |= main and data.cause == "rate_limit_auto_switch"

    def _on_model_call(self, _data: Any, main: bool) -> None:
        self.switched &= not main
        self.called_model |= main
        self.resting &= not main

    def _on_rest(self, _data: Any, main: bool) -> None:
        self.resting |= main


def _sum(first: int | None, second: int | None) -> int | None:
    return first if second is None else (first or 0) + second


Translation: TypeAlias = Callable[[Timeline, Any, bool], SessionUpdateEvent | None]

TRANSLATIONS: dict[str, Translation] = {
    "assistant.message_delta": Timeline._on_text,
    "assistant.message": Timeline._on_message,
    "assistant.reasoning_delta": Timeline._on_thought,
    "assistant.reasoning": Timeline._on_reasoning,
    "assistant.turn_start": Timeline._on_model_call,
    "session.model_change": Timeline._on_model_change,
    "assistant.idle": Timeline._on_rest,
    "assistant.usage": Timeline._on_usage,
    "session.usage_info": Timeline._on_context,
    "session.truncation": Timeline._on_truncation,
    "session.error": Timeline._on_error,
}
