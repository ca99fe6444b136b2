"""Plain functions as handlers. They run in worker threads, so they may block."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeAlias, TypeVar, overload

import anyio
import anyio.to_thread

from handrail import handler
from handrail.actions import Action
from handrail.events import HandlerEvent, PermissionRequest, SessionEvent
from handrail.handler import AnyHandler
from handrail.responses import HandlerResponse, PermissionResponse
from handrail.tools import Tool
from handrail.updates import SessionUpdateEvent

T = TypeVar("T")
E = TypeVar("E")
U = TypeVar("U", bound=SessionUpdateEvent | SessionEvent)
SyncHandler: TypeAlias = AnyHandler | Callable[[HandlerEvent], HandlerResponse | None]


def as_async(function: Any) -> Any:
    """A plain function as an async one that runs it in a worker thread. Anything else as it is."""
    if isinstance(function, type | Tool | handler.Handler) or not callable(function):
        return function
    if any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function), type(function).__call__))):
        return function

    @functools.wraps(function)
    async def in_thread(event: Any) -> Any:
        # Not the shared limiter: callbacks that wait for people must not starve the others.
        limiter = anyio.CapacityLimiter(1)
        return await anyio.to_thread.run_sync(function, event, abandon_on_cancel=True, limiter=limiter)

    return in_thread


class _Register(Protocol[E, T]):
    @overload
    def __call__(self, f: Callable[[E], T | None], /) -> Callable[[E], T | None]: ...
    @overload
    def __call__(self, f: Callable[[E], Awaitable[T | None]], /) -> Callable[[E], Awaitable[T | None]]: ...


class Callbacks(handler.Callbacks):
    """A `handrail.Callbacks` that also takes plain `def` functions, which run in worker threads."""

    @overload  # type: ignore[override]  # it takes all that the base takes, which mypy cannot tell
    def on(self, kind: type[handler._Asks[E, T]], /) -> _Register[E, T]: ...
    @overload
    def on(self, kind: type[Action], /) -> _Register[PermissionRequest, PermissionResponse]: ...
    @overload
    def on(self, kind: type[U], /) -> _Register[U, None]: ...
    @overload
    def on(self, kind: str, /) -> _Register[SessionEvent, None]: ...
    def on(self, kind: Any, /) -> Any:
        """Register the decorated function. `kind` is as for `handrail.Callbacks.on`."""
        register_async = super().on(kind)

        def register(function: Any) -> Any:
            register_async(as_async(function))
            return function

        return register
