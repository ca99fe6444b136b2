"""The one task that owns all of an agent's other tasks.

No caller's task is ever inside one of its cancel scopes. Callers only set flags and wait on them, which is
why an agent can be opened in one task and closed in another.
"""

import logging
from collections.abc import Awaitable, Callable
from typing import Any

import anyio
from anyio.abc import TaskGroup

from handrail._core import context
from handrail._util import native
from handrail._util._faults import Fail, contain
from handrail._util.native import Flag

log = logging.getLogger("handrail")


class Supervisor:
    """
    Args:
        main: When this returns, the remaining tasks are cancelled.
        clean_up: Runs once they are, even if the event loop is ending under an open agent.
    """

    def __init__(self, main: Callable[[], Awaitable[None]], clean_up: Callable[[], None]) -> None:
        self.started = Flag()
        self.finished = Flag()
        self.new_scope = native.scope_class()
        self._main = main
        self._clean_up = clean_up
        self._tasks: TaskGroup | None = None
        self._start_scoped: native.Start
        native.detach(self._run, contain)

    def spawn(self, fail: Fail, function: Callable[..., Awaitable[None]], *args: Any) -> None:
        """Run a task until the agent is closed. What it raises goes to `fail`."""
        if self._tasks:
            self._tasks.start_soon(contain, fail, function, *args, name="handrail")

    def spawn_scoped(self, fail: Fail, function: Callable[..., Awaitable[None]], *args: Any) -> None:
        """As `spawn`, but cheaper, for a task that has a cancel scope which its session will cancel."""
        if self._tasks:
            self._start_scoped(contain, fail, function, *args)

    async def _run(self) -> None:
        context.handling.set(None)
        try:
            async with native.task_group() as self._start_scoped:
                try:
                    async with anyio.create_task_group() as self._tasks:
                        self.started.set()
                        await self._main()
                        self._tasks.cancel_scope.cancel()
                finally:
                    self._tasks = None
        except Exception:
            log.exception("The agent's supervisor failed")
        finally:
            self._clean_up()
            self.started.set()
            self.finished.set()


class SessionTasks:
    """One session's share of the supervisor's tasks. What one of them raises fails only that session."""

    def __init__(self, supervisor: Supervisor, control: context.SessionControl, fail: Fail) -> None:
        self.new_scope = supervisor.new_scope
        self._supervisor = supervisor
        self._control = control
        self._fail = fail
        self._scopes: set[anyio.CancelScope] = set()
        self._cancelled = False

    def spawn(self, function: Callable[..., Awaitable[None]], *args: Any) -> None:
        """Run a task until the session is closed."""
        scope = self.new_scope()
        self._scopes.add(scope)
        if self._cancelled:
            scope.cancel()
        self._supervisor.spawn_scoped(self._fail, self._run, scope, function, *args)

    async def _run(
        self, scope: anyio.CancelScope, function: Callable[..., Awaitable[None]], *args: Any
    ) -> None:
        context.control.set(self._control)
        context.handling.set(None)
        try:
            with scope:
                await function(*args)
        finally:
            self._scopes.discard(scope)

    def spawn_scoped(self, function: Callable[[], Awaitable[None]]) -> None:
        """Run a task that has a cancel scope of its own, which is sure to end it."""
        token = context.control.set(self._control)
        self._supervisor.spawn_scoped(self._fail, function)
        context.control.reset(token)

    def spawn_lasting(self, function: Callable[..., Awaitable[None]], *args: Any) -> None:
        """Run a task that calls no handler, and may outlast the session."""
        self._supervisor.spawn(self._fail, function, *args)

    def cancel(self) -> None:
        self._cancelled = True
        for scope in self._scopes:
            scope.cancel()
