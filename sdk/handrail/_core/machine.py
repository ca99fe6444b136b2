"""The state of one turn, without I/O. `TurnMachine._feed` is the only place where it changes.

Three races shape the table below.

- A cancel or a steer can overtake its prompt, and agents then drop it, or apply it to the next turn. So a
  turn stays `STARTING` until the agent has begun it, and a stop is only remembered until then.
- An agent that hears of a cancel before it hears of a refusal may never learn the reason. So a handler's
  stop goes through `REFUSING`.
- An agent may end a turn while our cancel or steer is on its way. So the turn stays `DRAINING` until all
  that was sent for it is answered, and no prompt is sent before it is `DONE`.

Why the turn stopped is recorded in `causes`, and nowhere else. `outcome.py` makes a result of them.
"""

import enum
from typing import NamedTuple


class State(enum.StrEnum):
    STARTING = enum.auto()
    """The prompt is sent, and the agent has not begun it."""
    RUNNING = enum.auto()
    """Requests go to the handlers."""
    REFUSING = enum.auto()
    """We want it stopped, and a refusal must go out first."""
    CANCELLING = enum.auto()
    """The agent has been told to stop."""
    DRAINING = enum.auto()
    """The agent is done. Handlers are catching up, and what we sent for the turn is being answered."""
    DONE = enum.auto()
    """The result stands."""


class Input(enum.StrEnum):
    BEGAN = enum.auto()
    """The agent has begun the prompt."""
    ENDED = enum.auto()
    """The agent has ended the turn, or rejected its prompt."""
    STOP = enum.auto()
    STOP_AFTER_REFUSAL = enum.auto()
    REFUSAL_SENT = enum.auto()
    OVERDUE = enum.auto()
    """A stop has waited long enough for the prompt to begin, or for the refusal to be taken."""
    LEFT = enum.auto()
    """We no longer follow the agent's turn: the session failed, or is being closed or detached."""
    FOLLOW_UP = enum.auto()
    """We want to prompt the agent again within the same turn. If that leads to `STARTING`, do."""
    DRAINED = enum.auto()
    """The handlers have seen all of the turn."""
    ABANDONED = enum.auto()
    """The session is closed, whatever the handlers have seen."""


class Effect(enum.Enum):
    """What the session must do for a transition."""

    CANCEL = enum.auto()
    """Tell the agent to end the turn."""
    STOP_WORK = enum.auto()
    """See that the turn and all that it started have stopped, and then call `answered`."""
    WITHDRAW = enum.auto()
    """Withdraw the turn's open requests."""
    WITHDRAW_OTHERS = enum.auto()
    """The same, but for the request whose refusal stops the turn."""
    FINISH = enum.auto()
    """Queue the end of the turn, behind its events."""
    RELEASE_SOON = enum.auto()
    """Give the caller its error shortly, even if the agent or the handlers are not done by then."""


class Reason(enum.Enum):
    CANCELLED = enum.auto()
    TIMED_OUT = enum.auto()
    DENIED = enum.auto()
    BUDGET = enum.auto()
    VIOLATION = enum.auto()
    HANDLER_FAILED = enum.auto()
    AGENT_FAILED = enum.auto()
    """It rejected the prompt or an answer, or its answer did not fit the output type."""
    SESSION_FAILED = enum.auto()
    """The agent is lost, or a limit was passed."""
    DETACHED = enum.auto()


class Cause(NamedTuple):
    reason: Reason
    error: BaseException | None = None
    """What the caller is to get for it."""


Effects = tuple[Effect, ...]

_STARTING, _RUNNING, _REFUSING, _CANCELLING, _DRAINING, _DONE = State
_TO_CANCELLING = _CANCELLING, (Effect.CANCEL, Effect.WITHDRAW)
_TO_DRAINING = _DRAINING, (Effect.WITHDRAW, Effect.FINISH)
_TO_DONE = _DONE, ()

TRANSITIONS: dict[State, dict[Input, tuple[State, Effects]]] = {
    _STARTING: {
        Input.BEGAN: (_RUNNING, ()),
        Input.STOP: (_STARTING, (Effect.WITHDRAW,)),
        Input.STOP_AFTER_REFUSAL: (_STARTING, (Effect.WITHDRAW_OTHERS,)),
        Input.OVERDUE: _TO_CANCELLING,
        Input.ENDED: _TO_DRAINING,
        Input.LEFT: _TO_DRAINING,
        Input.ABANDONED: _TO_DONE,
    },
    _RUNNING: {
        Input.STOP: _TO_CANCELLING,
        Input.STOP_AFTER_REFUSAL: (_REFUSING, (Effect.WITHDRAW_OTHERS,)),
        Input.ENDED: _TO_DRAINING,
        Input.LEFT: _TO_DRAINING,
        Input.ABANDONED: _TO_DONE,
    },
    _REFUSING: {
        Input.REFUSAL_SENT: _TO_CANCELLING,
        Input.STOP: _TO_CANCELLING,
        Input.OVERDUE: _TO_CANCELLING,
        Input.ENDED: _TO_DRAINING,
        Input.LEFT: _TO_DRAINING,
        Input.ABANDONED: _TO_DONE,
    },
    _CANCELLING: {Input.ENDED: _TO_DRAINING, Input.LEFT: _TO_DRAINING, Input.ABANDONED: _TO_DONE},
    _DRAINING: {Input.FOLLOW_UP: (_STARTING, ()), Input.DRAINED: _TO_DONE, Input.ABANDONED: _TO_DONE},
    _DONE: {},
}
"""An input that a state does not list changes nothing."""


class TurnMachine:
    """Each method returns the effects that are due, in order."""

    def __init__(self, state: State = State.STARTING) -> None:
        self.state = state
        self.causes: list[Cause] = []
        """The first of each reason, oldest first."""
        self.stopping = False
        """We want the turn to end, so nothing more is approved or sent for it."""
        self.unanswered = 0
        """The stops and steers that the agent has not finished with."""
        self._work_stopped = False

    @property
    def with_agent(self) -> bool:
        """Whether the agent has yet to end the turn."""
        return self.state is not _DRAINING and self.state is not _DONE

    @property
    def is_quiet(self) -> bool:
        """Whether the agent is done with the turn, and with all that was sent for it."""
        return self.state is _DONE or (self.state is _DRAINING and not self.unanswered)

    def feed(self, what: Input) -> Effects:
        """Take any input but the two stops, which need a cause."""
        if self.stopping:
            if what is Input.FOLLOW_UP:  # so the turn has not completed after all
                return self._stop_work()
            if what is Input.BEGAN and self.state is _STARTING:
                return self._feed(what) + self._feed(Input.STOP)
            if what is Input.LEFT:  # this is the last chance to tell the agent
                return self._feed(Input.OVERDUE) + self._feed(what)
        elif what is Input.OVERDUE or (self.causes and what is Input.FOLLOW_UP):
            return ()
        if self.unanswered and what in (Input.FOLLOW_UP, Input.DRAINED):
            return ()
        return self._feed(what)

    def note(self, cause: Cause) -> Effects:
        """Record a cause, and let the agent go on."""
        if self.state is _DONE or any(known.reason is cause.reason for known in self.causes):
            return ()
        self.causes.append(cause)
        return (Effect.RELEASE_SOON,) if cause.reason in (Reason.TIMED_OUT, Reason.SESSION_FAILED) else ()

    def stop(self, cause: Cause, *, after_refusal: bool = False) -> Effects:
        """Record a cause, and have the turn stopped."""
        if self.state is _DONE:
            return ()
        effects = self._feed(Input.STOP_AFTER_REFUSAL if after_refusal else Input.STOP) + self.note(cause)
        # A plain cancel that comes after the end changes nothing: the turn completed, and its servers stay.
        if self.with_agent or cause.reason is not Reason.CANCELLED:
            effects += self._stop_work()
        self.stopping = True
        return effects

    def steer(self) -> bool:
        """Whether the turn takes more text. If so, call `answered` once the agent has replied to it."""
        if self.stopping or not self.with_agent:
            return False
        self.unanswered += 1
        return True

    def answered(self) -> None:
        self.unanswered -= 1

    def _stop_work(self) -> Effects:
        if self._work_stopped or self.state is _DONE:
            return ()
        self._work_stopped = True
        self.unanswered += 1
        return (Effect.STOP_WORK,)

    def _feed(self, what: Input) -> Effects:
        self.state, effects = TRANSITIONS[self.state].get(what, (self.state, ()))
        return effects
