"""A flag that tasks can wait for."""

import anyio


class Flag:
    """As `anyio.Event`, but it can be cleared, and it costs next to nothing until a task has to wait.

    Sessions, turns and requests each have several, most of which nobody ever waits for.
    """

    __slots__ = ("_event", "_set")

    def __init__(self) -> None:
        self._set = False
        self._event: anyio.Event | None = None

    def is_set(self) -> bool:
        return self._set

    def set(self) -> None:
        self._set = True
        if self._event:
            self._event.set()
            self._event = None

    def clear(self) -> None:
        """Tasks that a `set` has already woken go on all the same."""
        self._set = False

    async def wait(self) -> None:
        """Returns at once, without letting other tasks run, if the flag is set."""
        if not self._set:
            self._event = self._event or anyio.Event()
            await self._event.wait()
