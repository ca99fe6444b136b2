"""The user's side of a turn. Everything here runs in the caller's task."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, Generic, Self, TypeVar

from handrail._core.machine import Cause, Reason
from handrail._core.turn import TurnCore
from handrail.errors import StateError
from handrail.results import TurnResult
from handrail.updates import SessionUpdateEvent

T = TypeVar("T")

CANCELLED = Cause(Reason.CANCELLED)


class Turn(Generic[T]):
    """A running turn. Iterate it for its updates; the last is a `TurnComplete`.

    The handlers get the same updates whether or not anyone iterates.
    """

    def __init__(self, turn_core: TurnCore) -> None:
        self._core = turn_core
        self._raised = False

    @property
    def result(self) -> TurnResult[T]:
        """What came of the turn. Raises `StateError` until it has ended."""
        if self._core.result is None:
            raise StateError("The turn has no result yet: iterate it to its end first.")
        return self._core.result

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionUpdateEvent:
        turn_core = self._core
        while not turn_core.stream:
            if turn_core.result is not None:
                self._raise_once()
                raise StopAsyncIteration
            turn_core.readable.clear()
            await turn_core.readable.wait()
        update, size = turn_core.stream.popleft()
        turn_core.record.size -= size
        return update

    def _raise_once(self) -> None:
        if self._core.error and not self._raised:
            self._raised = True
            raise self._core.error

    def _leave(self) -> None:
        """The caller goes, with an exception."""
        if not self._raised:
            self._core.set_has_caller(False)
        if self._core.result is None:
            self._core.stop(CANCELLED)


@asynccontextmanager
async def within_turn(start: Callable[[], Awaitable[Turn[Any]]]) -> AsyncIterator[Turn[Any]]:
    turn = await start()
    try:
        yield turn
        if turn._core.result is None:
            turn._core.stop(CANCELLED)
            await turn._core.released.wait()
    except BaseException:
        turn._leave()
        raise
    turn._raise_once()
