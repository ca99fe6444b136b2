"""The few things that we take from asyncio or trio directly.

anyio has no detached task. Its events, clock and task groups work, but each use first finds out which library
is running, and each task gets a cancel scope and an event of its own: a fifth of a request's round trip.
"""

from __future__ import annotations

import contextvars
import math
import sys
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

import anyio

if TYPE_CHECKING:
    import asyncio

Start: TypeAlias = Callable[..., object]
"""Starts a task from an `async` function and its arguments."""

BATCH = 256
"""How many frames or events a task handles before it lets others run."""

_detached: set[asyncio.Task[None]] = set()


def _asyncio_task() -> asyncio.Task[Any] | None:
    try:
        task: asyncio.Task[Any] | None = sys.modules["asyncio"].current_task()
    except (KeyError, RuntimeError):
        return None
    return task


def asyncio_loop() -> asyncio.AbstractEventLoop | None:
    """`None` on trio, even where that is a guest in asyncio's loop."""
    task = _asyncio_task()
    return task.get_loop() if task else None


def _library() -> Any:
    return sys.modules["asyncio" if _asyncio_task() else "trio"]


def clock() -> Callable[[], float]:
    """What `anyio.current_time` would call."""
    loop = asyncio_loop()
    return loop.time if loop else sys.modules["trio"].current_time


def scope_class() -> type[anyio.CancelScope]:
    """What `anyio.CancelScope` would make, or wrap."""
    return type(anyio.CancelScope()) if asyncio_loop() else _library().CancelScope


def way_in() -> Callable[[Callable[[], object]], object]:
    """The function by which another thread has the running loop call something."""
    loop = asyncio_loop()
    return loop.call_soon_threadsafe if loop else _library().lowlevel.current_trio_token().run_sync_soon


class Flag:
    """As `anyio.Event`, but it can be cleared, and it costs next to nothing until a task has to wait."""

    __slots__ = ("_asyncio", "_set", "_waiters")

    def __init__(self) -> None:
        self._set = False
        self._asyncio: asyncio.AbstractEventLoop | None = None
        self._waiters: list[Any] | None = None
        """asyncio's futures or trio's tasks. `None` until the first wait has found out which."""

    def is_set(self) -> bool:
        return self._set

    def set(self) -> None:
        self._set = True
        if waiters := self._waiters:
            self._waiters = []
            for waiter in waiters:
                if not self._asyncio:
                    sys.modules["trio"].lowlevel.reschedule(waiter)
                elif not waiter.done():
                    waiter.set_result(None)

    def clear(self) -> None:
        """Tasks that a `set` has already woken go on all the same."""
        self._set = False

    def pulse(self) -> None:
        """Wake the tasks that are waiting now."""
        self.set()
        self._set = False

    async def wait(self) -> None:
        """Returns at once, without letting other tasks run, if the flag is set."""
        if self._set:
            return
        if self._waiters is None:
            self._asyncio, self._waiters = asyncio_loop(), []
        waiters = self._waiters
        if self._asyncio:
            waiters.append(future := self._asyncio.create_future())
            try:
                await future
            except BaseException:
                waiters.remove(future)
                raise
        else:
            await _wait_on_trio(waiters)


def _wait_on_trio(waiters: list[Any]) -> Any:
    """Apart from `Flag.wait`, where its closure would cost three objects for each task that waits."""
    lowlevel = sys.modules["trio"].lowlevel
    waiters.append(task := lowlevel.current_task())

    def abort(_: object) -> Any:
        waiters.remove(task)
        return lowlevel.Abort.SUCCEEDED

    return lowlevel.wait_task_rescheduled(abort)


@asynccontextmanager
async def task_group() -> AsyncIterator[Start]:
    """A group that waits for its tasks. anyio's scopes around it need not reach them."""
    if _asyncio_task():
        async with _library().TaskGroup() as group:
            yield lambda function, *args: group.create_task(function(*args))
    else:
        async with _library().open_nursery() as nursery:
            yield nursery.start_soon


def detach(function: Callable[[], Coroutine[Any, Any, None]], child: Callable[..., Any]) -> None:
    """Start a task that belongs to no caller, so that any task may later stop it.

    `child` is the function that the tasks which it starts will run.
    """
    if caller := _asyncio_task():
        task = caller.get_loop().create_task(function(), name="handrail supervisor")
        _detached.add(task)
        task.add_done_callback(_detached.discard)
    else:
        lowlevel = _library().lowlevel
        lowlevel.enable_ki_protection(child)  # so that Ctrl-C reaches the user's task, not one of ours
        lowlevel.spawn_system_task(function, context=contextvars.copy_context())


def is_cancellation(error: BaseException) -> bool:
    """Whether `error` cancels this task. On asyncio, awaiting another, cancelled task looks the same."""
    if isinstance(error, BaseExceptionGroup):
        return all(map(is_cancellation, error.exceptions))
    if isinstance(error, Exception | GeneratorExit):
        return isinstance(error, GeneratorExit)
    if not isinstance(error, anyio.get_cancelled_exc_class()):
        return False
    if anyio.current_effective_deadline() == -math.inf:
        return True
    # As it ends, `asyncio.run` cancels every task without anyio's knowledge, the supervisors among them.
    task = _asyncio_task()
    return task is None or bool(task.cancelling() and any(each.cancelling() for each in _detached))
