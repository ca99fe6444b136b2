"""The same agents for code that is not async, such as scripts and Django views.

Each `Agent` here runs the real one on an event loop in a thread of its own, and every method is one call
through anyio's portal. Any thread may make such a call; Ctrl-C cancels it.
"""

from __future__ import annotations

import atexit
import contextvars
import functools
import inspect
import os
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any, Generic, ParamSpec, Protocol, Self, TypeAlias, TypeVar, Unpack, overload

import anyio
import anyio.from_thread
import anyio.to_thread

from handrail import _oneshot, core, handler
from handrail._oneshot import SessionSettings, Settings
from handrail.actions import Action
from handrail.core import context
from handrail.core.session import Attachment
from handrail.errors import StateError
from handrail.events import HandlerEvent, PermissionRequest, SessionEvent
from handrail.handler import AnyHandler
from handrail.responses import HandlerResponse, PermissionResponse
from handrail.results import Message, ModelInfo, SessionInfo, TurnResult
from handrail.tools import Tool
from handrail.updates import SessionUpdateEvent

__all__ = ["Agent", "Callbacks", "Session", "Turn", "current_session", "run"]

P = ParamSpec("P")
T = TypeVar("T")
E = TypeVar("E")
U = TypeVar("U", bound=SessionUpdateEvent | SessionEvent)
_Handler: TypeAlias = AnyHandler | Callable[[HandlerEvent], HandlerResponse | None]

_current_bridge: contextvars.ContextVar[_Bridge] = contextvars.ContextVar("handrail_bridge")


class _Bridge:
    """An event loop in a daemon thread, and the way into it."""

    def __init__(self) -> None:
        self._stack = ExitStack()
        self._portal = self._stack.enter_context(anyio.from_thread.start_blocking_portal())
        self._thread = self._portal.call(threading.get_ident)
        self._pid = os.getpid()
        self._stopped = False
        self._lock = threading.Lock()  # a call that slipped in behind `stop` would wait for ever

    @property
    def running(self) -> bool:
        return not self._stopped and self._pid == os.getpid()

    def call(self, function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> T:
        async def attempt() -> tuple[Any, BaseException | None]:
            _current_bridge.set(self)
            try:
                return await function(*args, **kwargs), None
            except BaseException as error:  # raised here, a handler's SystemExit would end the loop
                if context.is_cancellation(error):
                    raise
                return None, error

        if self._pid != os.getpid():
            raise StateError("The agent was started before this process was forked. Start it afterwards.")
        if self._thread == threading.get_ident() and not self._stopped:
            raise StateError("An async handler cannot block: use `await handrail.current_session()...`.")
        with self._lock:
            if self._stopped:
                raise StateError("The agent is closed.")
            future = self._portal.start_task_soon(attempt)
        try:
            result, error = future.result()
        finally:
            future.cancel()  # it is still running only after Ctrl-C
        if error:
            raise error
        return result  # type: ignore[no-any-return]

    def finish(self, function: Callable[[], Awaitable[None]]) -> None:
        """Call `function`, which closes something, unless that has gone with the loop."""
        try:
            self.call(function)
        except StateError:
            if self.running:
                raise

    def stop(self) -> None:
        with self._lock:
            running, self._stopped = self.running, True
        if running:
            self._stack.close()


def _as_async(function: Any) -> Any:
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
            register_async(_as_async(function))
            return function

        return register


class Turn(Generic[T]):
    """A running turn. Iterate it for its updates; the last is a `TurnComplete`."""

    def __init__(self, bridge: _Bridge, turn: core.Turn[T]) -> None:
        self._bridge = bridge
        self._turn = turn

    @property
    def result(self) -> TurnResult[T]:
        """What came of the turn. Raises `StateError` until it has ended."""
        return self._turn.result

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> SessionUpdateEvent:
        try:
            return self._bridge.call(self._turn.__anext__)
        except StopAsyncIteration:
            raise StopIteration from None


class Session:
    """A `handrail.Session` whose methods block. Get one from `Agent.session` or `Agent.open_session`."""

    def __init__(self, bridge: _Bridge, session: core.Session) -> None:
        self._bridge = bridge
        self._session = session

    def __repr__(self) -> str:
        return f"<sync.Session {self.id}>"

    @property
    def id(self) -> str:
        """What to pass as `resume` later."""
        return self._session.id

    @property
    def cwd(self) -> Path:
        """The directory that the agent works in."""
        return self._session.cwd

    @overload
    def run(
        self,
        prompt: str,
        attachments: Iterable[Attachment] = (),
        *,
        output: type[T],
        timeout: float | None = None,
        idle_timeout: float | None = None,
    ) -> TurnResult[T]: ...
    @overload
    def run(
        self,
        prompt: str,
        attachments: Iterable[Attachment] = (),
        output: Any = None,
        timeout: float | None = None,
        idle_timeout: float | None = None,
    ) -> TurnResult[Any]: ...
    def run(self, *args: Any, **kwargs: Any) -> Any:
        """Run one turn, after any that is already running. Ctrl-C cancels it."""
        return self._bridge.call(self._session.run, *args, **kwargs)

    @overload
    def turn(
        self,
        prompt: str,
        attachments: Iterable[Attachment] = (),
        *,
        output: type[T],
        timeout: float | None = None,
        idle_timeout: float | None = None,
    ) -> AbstractContextManager[Turn[T]]: ...
    @overload
    def turn(
        self,
        prompt: str,
        attachments: Iterable[Attachment] = (),
        output: Any = None,
        timeout: float | None = None,
        idle_timeout: float | None = None,
    ) -> AbstractContextManager[Turn[Any]]: ...
    def turn(self, *args: Any, **kwargs: Any) -> Any:
        """As `run`, but gives a `Turn` to iterate. Leaving the block early cancels the turn."""
        return self._turn(self._session.turn(*args, **kwargs))

    @contextmanager
    def _turn(self, manager: Any) -> Iterator[Turn[Any]]:
        # A turn holds no cancel scope, so one task may enter it and another leave it.
        turn = self._bridge.call(manager.__aenter__)
        try:
            yield Turn(self._bridge, turn)
        except BaseException as error:
            self._bridge.finish(functools.partial(manager.__aexit__, type(error), error, error.__traceback__))
            raise
        self._bridge.finish(functools.partial(manager.__aexit__, None, None, None))

    def wait(self, *, timeout: float | None = None, idle_timeout: float | None = None) -> TurnResult[Any]:
        """The result of a turn that we did not start, such as the one that a resume picks up."""
        return self._bridge.call(self._session.wait, timeout=timeout, idle_timeout=idle_timeout)

    def cancel(self) -> None:
        """Cancel the running turn, if any. Another thread may be waiting for it."""
        self._bridge.call(self._session.cancel)

    def steer(self, text: str) -> None:
        """Add `text` to the running turn."""
        self._bridge.call(self._session.steer, text)

    def set_mode(self, mode: str) -> None:
        """Switch to one of the agent's modes, such as `"plan"`."""
        self._bridge.call(self._session.set_mode, mode)

    def set_model(self, model: str) -> None:
        """Use another model from the next turn on."""
        self._bridge.call(self._session.set_model, model)

    def list_models(self) -> list[ModelInfo]:
        """The models that this session can use."""
        return self._bridge.call(self._session.list_models)

    def history(self) -> list[Message]:
        """What the user and the main agent have said, oldest first."""
        return self._bridge.call(self._session.history)

    def call(self, method: str, params: Mapping[str, Any] | None = None) -> Any:
        """Call any of the agent's methods, with this session's id added."""
        return self._bridge.call(self._session.call, method, params)

    def close(self) -> None:
        """Cancel the running turn and release the session; its history stays."""
        self._bridge.finish(self._session.aclose)


class Agent:
    """A `handrail.Agent` whose methods block. Use it inside `with`, or call `start` and `close`.

    One that is still open when the interpreter exits is closed then.

    Args:
        agent: One that is not started; by default `Copilot()`.
    """

    def __init__(self, agent: core.Agent | None = None) -> None:
        self._agent = _oneshot.or_default(agent)
        self._started: _Bridge | None = None
        self._starting = threading.Lock()

    @property
    def _bridge(self) -> _Bridge:
        if self._started is None:
            raise StateError("The agent is not started: use `with agent`, or `agent.start()`.")
        return self._started

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        """Start or connect to the agent. One that was closed can be started again."""
        with self._starting:
            if self._started and self._started.running:
                raise StateError("The agent is already started.")
            bridge = _Bridge()
            try:
                bridge.call(self._agent.start)
            except BaseException:
                bridge.stop()
                raise
            self._started = bridge
            atexit.register(self.close)

    def close(self) -> None:
        """Close every session, then the connection, any process and the thread."""
        if bridge := self._started:
            bridge.finish(self._agent.aclose)
            bridge.stop()
            atexit.unregister(self.close)

    @contextmanager
    def session(self, *handlers: _Handler, **settings: Unpack[SessionSettings]) -> Iterator[Session]:
        """Open a session for the length of a `with` block. The arguments are `open_session`'s."""
        session = self.open_session(*handlers, **settings)
        try:
            yield session
        finally:
            session.close()

    def open_session(self, *handlers: _Handler, **settings: Unpack[SessionSettings]) -> Session:
        """As `handrail.Agent.open_session`. A handler may also be a plain `def f(event)`."""
        bridge = self._bridge
        return Session(bridge, bridge.call(self._agent.open_session, *map(_as_async, handlers), **settings))

    def list_sessions(self) -> list[SessionInfo]:
        """The sessions that the agent has stored."""
        return self._bridge.call(self._agent.list_sessions)

    def delete_session(self, session_id: str) -> None:
        """Erase a stored session, which must not be open."""
        self._bridge.call(self._agent.delete_session, session_id)

    def list_models(self) -> list[ModelInfo]:
        """The models on offer. Some agents tell only a session."""
        return self._bridge.call(self._agent.list_models)

    def call(self, method: str, params: Mapping[str, Any] | None = None) -> Any:
        """Call any of the agent's methods."""
        return self._bridge.call(self._agent.call, method, params)


def current_session() -> Session:
    """The session whose plain `def` callback or tool is running. Elsewhere this raises `StateError`."""
    session = core.current_session()
    if bridge := _current_bridge.get(None):
        return Session(bridge, session)
    raise StateError("This session was not opened through handrail.sync: use handrail.current_session().")


@overload
def run(
    prompt: str,
    *handlers: _Handler,
    agent: Agent | core.Agent | None = None,
    output: type[T],
    **settings: Unpack[Settings],
) -> TurnResult[T]: ...
@overload
def run(
    prompt: str,
    *handlers: _Handler,
    agent: Agent | core.Agent | None = None,
    output: Any = None,
    **settings: Unpack[Settings],
) -> TurnResult[Any]: ...
def run(
    prompt: str, *handlers: _Handler, agent: Agent | core.Agent | None = None, **settings: Any
) -> TurnResult[Any]:
    """As `handrail.run`, blocking. A started `sync.Agent` is left running; another agent is closed again."""
    with ExitStack() as stack:
        if not isinstance(agent, Agent):
            agent = stack.enter_context(Agent(agent))
        line, inner = map(_as_async, handlers), agent._agent
        return agent._bridge.call(lambda: _oneshot.run(prompt, *line, agent=inner, **settings))
