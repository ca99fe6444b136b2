"""What a task needs to know about where it runs."""

from __future__ import annotations

import contextvars
import math
import sys
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

import anyio

from handrail.errors import StateError

if TYPE_CHECKING:
    import asyncio

    from handrail.core.session import Session

session: contextvars.ContextVar[Session] = contextvars.ContextVar("handrail_session")
handling: contextvars.ContextVar[object] = contextvars.ContextVar("handrail_handling", default=None)
"""The event or request whose handler runs in this task, or started it."""

_detached: set[asyncio.Task[None]] = set()


def current_session() -> Session:
    """The session whose handler or tool is running. Elsewhere this raises `StateError`."""
    try:
        return session.get()
    except LookupError:
        raise StateError("current_session() works only inside a handler or a tool.") from None


def _asyncio_task() -> asyncio.Task[Any] | None:
    try:
        task: asyncio.Task[Any] | None = sys.modules["asyncio"].current_task()
    except (KeyError, RuntimeError):
        return None
    return task


def detach(function: Callable[[], Coroutine[Any, Any, None]], child: Callable[..., Any]) -> None:
    """Start a task that belongs to no caller, so that any task may later stop it.

    `child` is the function that the tasks which it starts will run.
    """
    if caller := _asyncio_task():
        task = caller.get_loop().create_task(function(), name="handrail supervisor")
        _detached.add(task)
        task.add_done_callback(_detached.discard)
    else:
        import trio

        trio.lowlevel.enable_ki_protection(child)  # so that Ctrl-C reaches the user's task, not one of ours
        trio.lowlevel.spawn_system_task(function, context=contextvars.copy_context())


def is_cancellation(error: BaseException) -> bool:
    """Whether `error` cancels this task. On asyncio, awaiting another, cancelled task looks the same."""
    if isinstance(error, BaseExceptionGroup):
        return all(map(is_cancellation, error.exceptions))
    if not isinstance(error, anyio.get_cancelled_exc_class()):
        return isinstance(error, GeneratorExit)
    if anyio.current_effective_deadline() == -math.inf:
        return True
    # As it ends, `asyncio.run` cancels every task without anyio's knowledge, the supervisors among them.
    task = _asyncio_task()
    return task is None or bool(task.cancelling() and any(each.cancelling() for each in _detached))
