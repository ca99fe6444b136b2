"""Folds a turn's updates into what its result holds, without I/O."""

from typing import Any

from msgspec.structs import replace

from handrail._core.steps import CallRecord
from handrail._util._usage import add_usage
from handrail.events import SessionEvent
from handrail.results import TurnResult
from handrail.updates import AgentMessageChunk, ContextUsage, ToolCall, ToolResult, TurnUsageTotals


class TurnRecord:
    def __init__(self) -> None:
        self.size = 0
        """Roughly the bytes held for the turn."""
        self.usage: TurnUsageTotals | None = None
        """The last totals that were reported while the turn ran."""
        self.earlier_usage: TurnUsageTotals | None = None
        """What the turn had used before its latest follow-up prompt. The agent counts from that prompt."""
        self._text: list[str] = []
        self._pieces: list[str] = []
        """Chunks not yet joined into `_text`, where they take far less room."""
        self._answer_start = 0
        self._calls: CallRecord | None = None

    @property
    def calls(self) -> CallRecord:
        """Made when first needed, since many turns call no tool."""
        if self._calls is None:
            self._calls = CallRecord()
        return self._calls

    def with_calls(self, result: TurnResult[Any]) -> TurnResult[Any]:
        if (calls := self._calls) is None:
            return result
        return replace(result, tool_calls=calls.tool_calls, denials=tuple(calls.denials), steps=calls.steps)

    def add(self, event: SessionEvent, size: int) -> None:
        update = event.update
        if type(update) is AgentMessageChunk:
            self._pieces.append(update.text)
            self.size += len(update.text)
            if len(self._pieces) > 1000:
                self._join()
        elif type(update) is ToolCall:
            self.calls.add_call(update, event.agent_id)
            self.size += size
            if event.agent_id is None:
                self._answer_start = self._join()
        elif type(update) is ToolResult:
            self.size += self.calls.add_result(update)
        elif type(update) is ContextUsage and update.usage:
            self.usage = update.usage

    @property
    def text(self) -> str:
        self._join()
        return "".join(self._text)

    @property
    def answer(self) -> str:
        """The text since the main agent's last tool call, or our last prompt."""
        self._join()
        answer = "".join(self._text[self._answer_start :])
        self._text[self._answer_start :] = [answer]  # so that it is held once, however often it is read
        return answer

    def follow_up(self, usage: TurnUsageTotals | None) -> None:
        self.usage = self.earlier_usage = usage
        self._answer_start = self._join()

    def with_earlier_usage(self, event: SessionEvent) -> SessionEvent:
        if type(event.update) is ContextUsage and event.update.usage:
            usage = add_usage(self.earlier_usage, event.update.usage)
            return replace(event, update=replace(event.update, usage=usage))
        return event

    def _join(self) -> int:
        if self._pieces:
            self._text.append("".join(self._pieces))
            self._pieces.clear()
        return len(self._text)
