"""Pairs a turn's tool calls with their requests, answers and results, without I/O."""

from collections import defaultdict, deque
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from handrail import _describe
from handrail.actions import Action, ToolUse
from handrail.events import ExternalTool, PermissionRequest
from handrail.responses import PermissionResponse
from handrail.results import Settlement, Step
from handrail.updates import ToolCall, ToolResult

MAX_OUTPUT_CHARACTERS = 4000
"""How much of the end of a call's output its `Step` keeps."""


class _Call(Struct, eq=False):
    """A tool call. A request for it may come ahead of its `ToolCall`."""

    update: ToolCall | None = None
    agent_id: str | None = None
    action: Action | None = None
    asked: PermissionRequest | None = None
    decision: Settlement | None = None
    denied: bool = False
    result: ToolResult | None = None

    def step(self) -> Step:
        assert self.update
        action, result, decision = self.action, self.result, self.decision
        if self.asked and (action is None or _tells_all(self.asked.data, action)):
            action = self.asked.data  # which also has a diff, or a directory
        return Step(
            tool_call_id=self.update.tool_call_id,
            name=self.update.name,
            action=action,
            agent_id=self.agent_id,
            status="denied" if self.denied else _status(result),
            asked=self.asked is not None,
            decided_by=_describe.handler_name(decision.by) if decision else None,
            who=getattr(decision.response, "who", None) if decision else None,
            exit_code=result.exit_code if result else None,
            output=result.raw_output if result else "",
        )


def _tells_all(asked: Action, announced: Action) -> bool:
    """A call that touches several files may be asked about file by file."""
    if type(asked) is not type(announced):
        return False
    return len(getattr(asked, "paths", ())) >= len(getattr(announced, "paths", ()))


def _status(result: ToolResult | None) -> str:
    if result is None:
        return "unfinished"
    if result.failed or result.exit_code:
        return "failed"
    return "ended" if result.failed is None and result.exit_code is None else "succeeded"


def _is_early(call: _Call) -> bool:
    return call.update is None


def _take(calls: deque[_Call], fits: Callable[[_Call], bool]) -> _Call | None:
    """The first that fits. Those before it never will, and are dropped."""
    while calls:
        if fits(call := calls.popleft()):
            return call
    return None


class CallRecord:
    def __init__(self) -> None:
        self.denials: list[Settlement] = []
        self._calls: list[_Call] = []
        self._by_id: dict[str, _Call] = {}
        self._by_request: dict[str, _Call] = {}
        # For agents whose requests name only the tool. A call that has been paired since is skipped.
        self._unasked: defaultdict[str, deque[_Call]] = defaultdict(deque)
        self._unannounced: defaultdict[str, deque[_Call]] = defaultdict(deque)
        self._refused: defaultdict[str, deque[_Call]] = defaultdict(deque)
        """Of several calls, an agent announces those first that it need not run."""

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        return tuple(call.update for call in self._calls if call.update)

    @property
    def steps(self) -> tuple[Step, ...]:
        return tuple(call.step() for call in self._calls)

    def step(self, tool_call_id: str) -> Step | None:
        call = self._by_id.get(tool_call_id)
        return call.step() if call and call.update else None

    def describe_call(self, tool_call_id: str, action: Action) -> None:
        if call := self._by_id.get(tool_call_id):
            call.action = action

    def note_asked(self, request: PermissionRequest) -> None:
        action = request.data
        if action.tool_call_id:
            call = self._by_id.get(action.tool_call_id) or self._by_id.setdefault(
                action.tool_call_id, _Call()
            )
        elif isinstance(action, ToolUse):
            call = _take(self._unasked[action.name], lambda it: not (it.asked or it.result)) or _Call()
            if call.update is None:
                self._unannounced[action.name].append(call)
        elif same := self._running_call_that_does(action):
            call = same
        else:
            return
        call.asked = request
        self._by_request[request.request_id] = call

    def _running_call_that_does(self, action: Action) -> _Call | None:
        wanted = type(action), _describe.subject(action)
        for call in reversed(self._calls[-100:]):
            waiting = None if call.asked or call.result else call.action
            if waiting and (type(waiting), _describe.subject(waiting)) == wanted:
                return call
        return None

    def note_answer(self, decision: Settlement) -> None:
        """The agent may act on an answer before the request is settled, so this comes before it is sent."""
        if getattr(decision.response, "approved", False):
            return
        if (call := self._by_request.get(decision.request.request_id)) and call.asked:
            action = call.asked.data
            if isinstance(action, ToolUse) and not action.tool_call_id:
                self._refused[action.name].append(call)

    def note_settled(self, settlement: Settlement) -> None:
        if settlement.response is None:
            self.note_answer(settlement)
        call = self._by_request.pop(settlement.request.request_id, None)
        if isinstance(settlement.response, PermissionResponse):
            if not settlement.response.approved:
                self._deny(call, settlement)
            elif call and not call.denied:
                call.decision = settlement

    def note_vetoed(self, request: ExternalTool, settlement: Settlement) -> None:
        self._deny(self._by_id.setdefault(request.invocation.tool_call_id, _Call()), settlement)

    def _deny(self, call: _Call | None, settlement: Settlement) -> None:
        self.denials.append(settlement)
        if call:
            call.decision, call.denied = settlement, True

    def add_call(self, update: ToolCall, agent_id: str | None) -> None:
        call, name = self._by_id.get(update.tool_call_id), update.name
        if call is None or call.update:  # no request has named it, or the agent uses its ids again
            call = self._early_call(name) if self._unannounced else None
        if call is None:
            self._unasked[name].append(call := _Call())
        call.update, call.agent_id, call.action = update, agent_id, update.action
        self._by_id[update.tool_call_id] = call
        self._calls.append(call)

    def _early_call(self, name: str) -> _Call | None:
        return _take(self._refused[name], _is_early) or _take(self._unannounced[name], _is_early)

    def add_result(self, update: ToolResult) -> int:
        """Returns how many characters of its output are kept."""
        if (call := self._by_id.get(update.tool_call_id)) is None:
            return 0
        if len(update.raw_output) > MAX_OUTPUT_CHARACTERS:
            update = replace(update, raw_output=update.raw_output[-MAX_OUTPUT_CHARACTERS:])
        call.result = update
        return len(update.raw_output)
