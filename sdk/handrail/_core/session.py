"""The user's side of a session. Everything here runs in the caller's task and owns no task or scope."""

import errno
import math
import os
from collections.abc import Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, overload

import anyio
import anyio.lowlevel

from handrail._core import context, timeouts
from handrail._core import output as typed_output
from handrail._core.parts import Phase
from handrail._core.seam import Prompt
from handrail._core.session_core import SessionCore
from handrail._core.turn import TurnCore
from handrail._core.turns import GRACE_SECONDS
from handrail._core.user_turn import CANCELLED, Turn, within_turn
from handrail._util import _blobs, _schema
from handrail._util.native import Flag
from handrail.errors import StateError, TurnTimeoutError
from handrail.responses import Blob
from handrail.results import Message, ModelInfo, TurnResult

T = TypeVar("T")
Attachment: TypeAlias = str | os.PathLike[str] | bytes | Blob


class Session:
    """A conversation with an agent. Get one from `Agent.session` or `Agent.open_session`.

    It runs one turn at a time, and remembers the earlier ones. Once it is closed, calls raise `StateError`.

    Example:
        ```python
        from handrail.testing import FakeAgent

        async with FakeAgent("Two fail.", "Fixed.") as agent, agent.session() as session:
            await session.run("Run the tests")
            assert (await session.run("Fix them")).text == "Fixed."
        ```
    """

    def __init__(self, core: SessionCore) -> None:
        self._core = core
        self._waiting: list[Flag] = []
        """A flag for each caller that waits to start a turn. The first is set."""

    def __repr__(self) -> str:
        return f"<Session {self.id}>"

    @property
    def id(self) -> str:
        """What to pass as `resume` later."""
        return self._core.id

    @property
    def cwd(self) -> Path:
        """The directory that the agent works in."""
        return self._core.driver.cwd

    @overload
    async def run(
        self,
        prompt: str,
        attachments: Iterable[Attachment] = (),
        *,
        output: type[T],
        timeout: float | None = None,
        idle_timeout: float | None = None,
    ) -> TurnResult[T]: ...
    @overload
    async def run(
        self,
        prompt: str,
        attachments: Iterable[Attachment] = (),
        output: Any = None,
        timeout: float | None = None,
        idle_timeout: float | None = None,
    ) -> TurnResult[Any]: ...
    async def run(
        self,
        prompt: str,
        attachments: Iterable[Attachment] = (),
        output: Any = None,
        timeout: float | None = None,
        idle_timeout: float | None = None,
    ) -> TurnResult[Any]:
        """Run one turn, after any that is already running. Cancelling the caller cancels the turn.

        Args:
            prompt: What to tell the agent.
            attachments: Paths (relative to `cwd`), or content as `Blob` or bytes.
            output: A type, a union or a JSON Schema that the answer must fit; see `TurnResult.output`.
            timeout: Seconds in all, the wait for an earlier turn included.
            idle_timeout: Seconds of silence. It pauses while a handler holds a request.

        Raises:
            TurnFailedError: The agent could not finish.
            TurnTimeoutError: A timeout passed.
            HandlerError: A handler failed.
            OutputError: The answer did not fit `output`, twice.
            BudgetExceededError: A `Budget` is spent.
            ConnectionLostError: The agent died.

        Example:
            ```python
            from handrail.testing import FakeAgent

            async with FakeAgent('["a.py"]') as agent, agent.session() as session:
                result = await session.run("Which files lack tests?", output=list[str], timeout=600)
            assert result.output == ["a.py"]
            ```
        """
        turn = await self._start(prompt, attachments, output, timeout, idle_timeout, streamed=False)
        try:
            await turn._core.released.wait()
        except BaseException:
            turn._leave()
            raise
        turn._raise_once()
        return turn.result

    @overload
    def turn(
        self,
        prompt: str,
        attachments: Iterable[Attachment] = (),
        *,
        output: type[T],
        timeout: float | None = None,
        idle_timeout: float | None = None,
    ) -> AbstractAsyncContextManager[Turn[T]]: ...
    @overload
    def turn(
        self,
        prompt: str,
        attachments: Iterable[Attachment] = (),
        output: Any = None,
        timeout: float | None = None,
        idle_timeout: float | None = None,
    ) -> AbstractAsyncContextManager[Turn[Any]]: ...
    def turn(
        self,
        prompt: str,
        attachments: Iterable[Attachment] = (),
        output: Any = None,
        timeout: float | None = None,
        idle_timeout: float | None = None,
    ) -> AbstractAsyncContextManager[Turn[Any]]:
        """As `run`, but gives a `Turn` to iterate. Leaving the block early cancels the turn.

        Example:
            ```python
            from handrail import updates
            from handrail.testing import FakeAgent

            async with FakeAgent(["Hel", "lo."]) as agent, agent.session() as session:
                async with session.turn("Say hello") as turn:
                    async for update in turn:
                        if isinstance(update, updates.AgentMessageChunk):
                            print(update.text, end="")
            assert turn.result.text == "Hello."
            ```
        """
        start = partial(self._start, prompt, attachments, output, timeout, idle_timeout, streamed=True)
        return within_turn(start)

    async def wait(
        self, *, timeout: float | None = None, idle_timeout: float | None = None
    ) -> TurnResult[Any]:
        """The result of a turn that we did not start, such as the one that a resume picks up.

        If there is none, a guest waits for the next. Any other session gets an empty result whose
        `stop_reason` is `"idle"`.
        """
        core = self._core
        self._refuse_from_handler("wait")
        deadline = _deadline(timeout)
        await anyio.lowlevel.checkpoint()
        with anyio.CancelScope(deadline=deadline):
            while core.turns.unclaimed is None and core.guest:
                self._check()
                await core.changed.wait()
        turn_core = core.turns.unclaimed
        if turn_core is None:
            self._check()
            if core.guest:
                raise self._never_started()
            return TurnResult(text="", outcome="completed", stop_reason="idle", session_id=self.id)
        turn_core.set_has_caller(True)
        try:
            if not core.guest:
                self._watch(turn_core, deadline, idle_timeout)
                await turn_core.released.wait()
            elif error := await timeouts.wait_for_timeout(core, turn_core, deadline, _or_never(idle_timeout)):
                raise error  # the turn is not ours to end
        except BaseException:
            turn_core.set_has_caller(False)
            turn_core.stop_if_ours(CANCELLED)
            raise
        if core.turns.unclaimed is turn_core:
            core.turns.unclaimed = None
        turn = Turn[Any](turn_core)
        turn._raise_once()
        return turn.result

    async def cancel(self) -> None:
        """Cancel the running turn, if any, and wait for the agent to stop. In a handler, only signal."""
        if self._core.turns.unfinished:
            turn_core = self._core.turns.unfinished[-1]
            turn_core.stop(CANCELLED)
            if not self._core.in_handler():
                await turn_core.until(lambda machine: machine.is_quiet)
                with anyio.move_on_after(GRACE_SECONDS):
                    await turn_core.released.wait()

    async def steer(self, text: str) -> None:
        """Add `text` to the running turn. The model reads it at its next call.

        Raises:
            StateError: No turn is running, or it is ending or being stopped. The text was not sent.
        """
        if not isinstance(text, str):
            raise TypeError(f"The text is a str, not {type(text).__name__}")
        # A hook's handler may be what keeps the prompt from beginning.
        await self._core.turns.steer(text, wait_for_start=not self._core.in_request())

    async def set_mode(self, mode: str) -> None:
        """Switch to one of the agent's modes, such as `"plan"`."""
        self._core.check()
        await self._core.driver.set_mode(mode)

    async def set_model(self, model: str) -> None:
        """Use another model from the next turn on."""
        self._core.check()
        await self._core.driver.set_model(model)
        self._core.control.model = model

    async def list_models(self) -> list[ModelInfo]:
        """The models that this session can use."""
        self._core.check()
        return await self._core.driver.list_models()

    async def history(self) -> list[Message]:
        """What the user and the main agent have said, oldest first."""
        self._core.check()
        return await self._core.driver.history()

    async def call(self, method: str, params: Mapping[str, Any] | None = None) -> Any:
        """Call any of the agent's methods, with this session's id added. Gives plain JSON values."""
        self._core.check()
        return await self._core.driver.call(method, params)

    async def detach(self) -> None:
        """Let go of the session without ending its turn or answering anything.

        A waiting `run` raises `StateError`. Later, `resume=` and `wait` pick the turn up.

        Raises:
            StateError: The turn does more than wait for the main agent's permissions. It goes on.
            UnsupportedError: This agent cannot keep a turn.
        """
        core = self._core
        if core.phase is Phase.OPEN and core.in_turn and await core.driver.has_background_work():
            raise StateError("A turn cannot be detached while it has work in the background.")
        if core.phase is not Phase.DETACHING:
            self._core.check_open()
            core.ending.detach()
        await self._wait_closed()

    async def aclose(self) -> None:
        """Cancel the running turn and release the session; its history stays. In a handler, only signal."""
        self._core.ending.close()
        await self._wait_closed()

    async def _wait_closed(self) -> None:
        core = self._core
        if not core.in_handler():
            with anyio.CancelScope(shield=True):
                with anyio.CancelScope(deadline=core.ending.deadline):
                    await core.ending.done.wait()
                if core.own_link:
                    await core.own_link.ended.wait()

    async def _start(
        self,
        text: str,
        attachments: Iterable[Attachment],
        kind: Any,
        timeout: float | None,
        idle_timeout: float | None,
        *,
        streamed: bool,
    ) -> Turn[Any]:
        core = self._core
        self._refuse_from_handler("run")
        if not isinstance(text, str):
            raise TypeError(f"The prompt is a str, not {type(text).__name__}")
        if isinstance(attachments, str | bytes):
            raise TypeError("attachments is a list: write attachments=[path]")
        attached = tuple(map(_blobs.check, map(self._attachment, attachments)))
        schema = None if kind is None else _schema.schema_of(kind)
        deadline = _deadline(timeout)
        await anyio.lowlevel.checkpoint_if_cancelled()
        self._check()
        if core.turns.unfinished or self._waiting:
            await self._wait_in_line(deadline)
        try:
            trace = core.control.run(core.chain.prompting, core.id, text) or {}
            if schema is not None:
                text = f"{text}\n\n{typed_output.instruction(schema)}"
            prompt = Prompt(text=text, attachments=attached, schema=schema, trace=trace)
            turn_core = core.turns.start(prompt, kind, streamed=streamed)
        except BaseException as error:
            core.control.run(core.chain.turn_over, core.id, None, error)
            raise
        self._watch(turn_core, deadline, idle_timeout)
        return Turn(turn_core)

    async def _wait_in_line(self, deadline: float) -> None:
        """Wait, first come first served, until no turn is running. The caller must then start one at once."""
        first = Flag()
        self._waiting.append(first)
        self._waiting[0].set()
        try:
            with anyio.CancelScope(deadline=deadline):
                await first.wait()
                self._check()
                while self._core.turns.unfinished:
                    await self._core.changed.wait()
                    self._check()
                return
            raise self._never_started()
        finally:
            self._waiting.remove(first)
            if self._waiting:
                self._waiting[0].set()

    def _never_started(self) -> TurnTimeoutError:
        result = TurnResult[Any](text="", outcome="cancelled", stop_reason="cancelled", session_id=self.id)
        awaited = "an earlier turn to end" if self._core.turns.unfinished else "another client's prompt"
        message = f"The timeout passed before the turn could start. It was waiting for {awaited}."
        return TurnTimeoutError(message, result=result)

    def _check(self) -> None:
        self._core.check_open()
        self._core.failures.raise_earlier()

    def _refuse_from_handler(self, name: str) -> None:
        if self._core.in_handler():
            raise StateError(
                f"A running handler or tool, or a task that it started, cannot call {name}() on its own "
                "session, since the turn waits for it. Use steer(), or another session."
            )

    def _watch(self, turn_core: TurnCore, deadline: float, idle_timeout: float | None) -> None:
        if deadline < math.inf or idle_timeout is not None:
            self._core.spawn(
                timeouts.stop_on_timeout, self._core, turn_core, deadline, _or_never(idle_timeout)
            )

    def _attachment(self, given: Attachment) -> Path | Blob:
        if isinstance(given, Blob):
            return given
        if isinstance(given, bytes):
            return Blob(data=given, mime_type="application/octet-stream")
        path = self.cwd / Path(given).expanduser()
        if not path.exists():  # an agent would pass over it in silence
            raise FileNotFoundError(errno.ENOENT, "No such attachment", str(path))
        return path


def current_session() -> Session:
    """The session whose handler or tool is running. Elsewhere this raises `StateError`."""
    session: Session = context.current_control().session
    return session


def _deadline(timeout: float | None) -> float:
    return math.inf if timeout is None else anyio.current_time() + timeout


def _or_never(seconds: float | None) -> float:
    return math.inf if seconds is None else seconds
