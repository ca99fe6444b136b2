"""One process or socket: its reader and writer, the probe, back-pressure, and its end.

Sending never waits, and receiving never runs user code. However a link ends, the cause becomes its `error`
and is given to all its users. It fails nobody else.
"""

import logging
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import anyio
import anyio.lowlevel
from anyio.abc import TaskGroup

from handrail._transport import forks, trace
from handrail._transport.framing import Framer
from handrail._transport.pipes import ATOMIC_BYTES
from handrail._transport.process import Child
from handrail._transport.streams import STREAM_ERRORS, Stream
from handrail._util import native
from handrail._util._faults import contain, copy_error
from handrail._util.native import BATCH, Flag
from handrail.config import Limits
from handrail.errors import ConnectionLostError, HandrailError, ProtocolError, StateError

MAX_PAUSE_SECONDS = 5.0
"""Well under the 30 s after which ZeroClaw drops a client that does not read."""
LAST_WORDS_SECONDS = 0.15
"""How far apart a process's exit and the end of its streams may be and still count as one."""
LAST_WORDS_BATCHES = 16
"""Enough for what a pipe or socket holds. A grandchild could go on writing for ever."""

Connect: TypeAlias = "Callable[[Link], Awaitable[tuple[Stream, Framer]]]"
"""Opens the stream. It starts any process with the link's `start_process`."""


class Reader(Protocol):
    """What speaks the protocol on a link."""

    def receive(self, frames: Sequence[bytes]) -> None:
        """Handle frames, which are valid UTF-8. Whatever they hold, this does not raise."""

    async def probe(self) -> None:
        """Ask something that the agent answers at once, if only with an error."""

    def fail(self, error: HandrailError) -> None: ...


class User(Protocol):
    """A session on a link."""

    @property
    def needs_reading(self) -> bool:
        """Whether a pause would hold it up."""

    def fail(self, error: HandrailError) -> None: ...


class Link:
    def __init__(self, limits: Limits, reader: Reader) -> None:
        self.error: HandrailError | None = None
        self.child: Child | None = None
        self.stream: Stream | None = None
        self.now = native.clock()
        self.heard = self.now()
        """When the agent last sent anything."""
        self._batches = 0
        """How many were read. `heard` cannot tell: on Windows the clock stands still for 16 ms at a time."""
        self.paused = False
        self.ended = Flag()
        """Set when the stream is closed, and the process and its descendants are gone."""
        self._limits = limits
        self._reader = reader
        self._users: set[User] = set()
        self._busy: set[User] = set()
        self._behind: set[User] = set()
        self._calls = 0
        self._framer: Framer
        self._just_read = False
        self._unsent: list[bytes] = []
        self._unsent_bytes = 0
        self._sendable = Flag()
        self._resumed = Flag()
        self._ready = Flag()
        self._broken = Flag()
        self._connecting = anyio.CancelScope()
        self._cleanup = ExitStack()
        self._tasks: TaskGroup

    def send(self, frame: bytes) -> None:
        if self.error:
            return
        if trace.log.isEnabledFor(logging.DEBUG):
            trace.show("->", frame)
        # The first frame after a read is likely an answer, so it skips the writer. The others share a write.
        first, self._just_read = self._just_read, False
        child = self.stream if first and not self._unsent and len(frame) < ATOMIC_BYTES else None
        if isinstance(child, Child) and child.try_send(self._framer.pack(frame)):
            return
        self._unsent.append(frame)
        self._unsent_bytes += len(frame)
        self._sendable.set()

    def check(self) -> None:
        if self.error:
            raise copy_error(self.error)

    def fail(self, error: HandrailError) -> None:
        """End the link. Every user and every waiting call gets `error`."""
        if self.error:
            return
        self.error = error
        for user in self._users:  # first, so that a turn fails with this error rather than with its prompt's
            user.fail(error)
        self._reader.fail(error)
        self._connecting.cancel()
        self._resumed.set()
        self._broken.set()

    def close(self) -> None:
        self.fail(StateError("The agent is closed."))

    # Who depends on it. This decides when to probe, and when the reader may pause.

    def join(self, user: User) -> None:
        self._users.add(user)

    def leave(self, user: User) -> None:
        self._users.discard(user)
        self._busy.discard(user)
        self.note_caught_up(user)

    def note_busy(self, user: User, busy: bool) -> None:
        """Say whether `user` has a turn or a request open."""
        if not busy:
            self._busy.discard(user)
        elif user in self._users:
            self._busy.add(user)
            if self.paused and user.needs_reading:
                self._resumed.set()

    def note_behind(self, user: User) -> None:
        self._behind.add(user)

    def note_caught_up(self, user: User) -> None:
        if user in self._behind:
            self._behind.remove(user)
            self._resumed.set()

    async def wait_for_reply(self, replied: Flag) -> None:
        self._calls += 1
        if self.paused:
            self._resumed.set()
        try:
            await replied.wait()
        finally:
            self._calls -= 1

    # Its life.

    async def run(self, connect: Connect, handshake: Callable[[], Awaitable[None]]) -> None:
        """The task that owns the link, from connecting until it has `ended`."""
        try:
            async with anyio.create_task_group() as self._tasks:
                await contain(self.fail, self._open, connect, handshake)
                self._ready.set()
                await self._broken.wait()
                # The reader goes on meanwhile, or an agent with more to say could never exit.
                await self._disconnect(self._limits.close_timeout)
                self._tasks.cancel_scope.cancel()
        except (anyio.get_cancelled_exc_class(), BaseExceptionGroup):  # trio wraps its cancellations
            with anyio.CancelScope(shield=True):  # the event loop is shutting down under an open link
                await self._disconnect(0)
            raise
        finally:
            self.close()
            if self.child:
                self.child.kill()
            self._cleanup.close()
            self._ready.set()
            self.ended.set()

    async def wait_ready(self) -> None:
        """Wait for the handshake, and raise if the link is lost."""
        await self._ready.wait()
        self.check()

    def spawn(self, function: Callable[..., Awaitable[None]], *args: Any) -> None:
        """Run a task until the link has ended. What it raises fails the link."""
        self._tasks.start_soon(contain, self.fail, function, *args, name="handrail")

    def scratch_directory(self) -> str:
        """A private directory, which is removed when the link has ended."""
        from tempfile import TemporaryDirectory  # here, to keep `import handrail` quick

        return self._cleanup.enter_context(TemporaryDirectory(prefix="handrail-", ignore_cleanup_errors=True))

    async def start_process(
        self, argv: Sequence[str], env: Mapping[str, str], cwd: Path | None = None
    ) -> Child:
        """Start the agent's process. From here on its exit is watched, and it ends with the link."""
        with anyio.CancelScope(shield=True):
            child = self.child = await Child.start(argv, env, cwd)
        self.spawn(child.drain_stderr)
        self.spawn(self._watch_exit, child)
        return child

    async def _open(self, connect: Connect, handshake: Callable[[], Awaitable[None]]) -> None:
        seconds = self._limits.start_timeout
        with self._connecting, anyio.move_on_after(seconds):
            self.stream, self._framer = await connect(self)
            forks.withhold_socket(self.stream)
            self.spawn(self._until_broken, self._read, self.stream, self._framer)
            self.spawn(self._until_broken, self._write, self.stream, self._framer)
            await handshake()
            self.spawn(self._probe)
            return
        self._lose(f"did not finish starting within {seconds:g} s (Limits.start_timeout)")

    async def _disconnect(self, seconds: float) -> None:
        deadline = anyio.current_time() + seconds
        if self.stream:
            with anyio.CancelScope(deadline=deadline), suppress(*STREAM_ERRORS):
                await self.stream.aclose()
        if self.child:
            await self.child.end(deadline - anyio.current_time() if self.stream is self.child else 0)

    # Reading and writing.

    async def _write(self, stream: Stream, framer: Framer) -> None:
        """The only task that waits to write, so that no cancellation can tear a frame."""
        while True:
            await self._sendable.wait()
            self._sendable.clear()
            frames, self._unsent, self._unsent_bytes = self._unsent, [], 0
            await stream.send(b"".join(map(framer.pack, frames)))

    async def _read(self, stream: Stream, framer: Framer) -> None:
        while True:
            frames = framer.feed(chunk := await stream.receive())
            self._note_batch()
            if frames and not (chunk.isascii() and frames[0].isascii()):  # the first may have begun earlier
                frames = [frame.decode(errors="replace").encode() for frame in frames]
            if trace.log.isEnabledFor(logging.DEBUG):
                for frame in frames:
                    trace.show("<-", frame)
            for start in range(0, len(frames), BATCH):
                if start:
                    await anyio.lowlevel.checkpoint()
                    self._note_batch()
                self._reader.receive(frames[start : start + BATCH])
            if self._unsent_bytes > self._limits.max_backlog_bytes and len(self._unsent) > BATCH:
                raise ProtocolError("The agent keeps asking and does not read (Limits.max_backlog_bytes).")
            if self._behind and self._may_pause():
                await self._pause()

    def _note_batch(self) -> None:
        self.heard = self.now()
        self._batches += 1
        self._just_read = True

    def _may_pause(self) -> bool:
        """Only while that holds up nobody but the sessions that are behind."""
        exited = self.child is not None and self.child.exit_code is not None
        return not (self._calls or self.error or exited or any(user.needs_reading for user in self._busy))

    async def _pause(self) -> None:
        self._resumed.clear()
        self.paused = True
        with anyio.move_on_after(MAX_PAUSE_SECONDS):
            await self._resumed.wait()
        self.paused = False

    # Noticing that the agent is gone.

    async def _until_broken(self, function: Callable[..., Awaitable[None]], *args: Any) -> None:
        with suppress(*STREAM_ERRORS):
            await function(*args)
        if self.error:
            return
        if self.child:  # let the exit come in, if that is what this is
            await self.child.wait(2 * LAST_WORDS_SECONDS)
        await self._let_reader_finish(LAST_WORDS_SECONDS / 3)
        self._lose("closed the connection")

    async def _watch_exit(self, child: Child) -> None:
        await child.wait(math.inf)
        self._resumed.set()
        await self._let_reader_finish(LAST_WORDS_SECONDS)
        self._lose("exited")

    async def _probe(self) -> None:
        """Tell an agent that is frozen from one that is thinking."""
        limits = self._limits
        while not self.error:
            heard = self.heard
            if (due := heard + limits.probe_after) > anyio.current_time():
                await anyio.sleep_until(due)
            elif self.paused or not (self._busy or self._calls):
                await anyio.sleep(limits.probe_after)
            else:
                with anyio.move_on_after(limits.probe_timeout), suppress(HandrailError):
                    await self._reader.probe()
                await self._let_reader_finish(LAST_WORDS_SECONDS)
                if self.heard == heard:
                    self._lose(f"is frozen: it ignored a probe for {limits.probe_timeout:g} s")

    async def _let_reader_finish(self, seconds: float) -> None:
        """Sleeping is not enough: user code that blocks the event loop may use up `seconds` by itself."""
        await anyio.sleep(seconds)
        for _ in range(LAST_WORDS_BATCHES):
            batches = self._batches
            for _ in range(4):  # rounds of the event loop, from a stream's being readable to its frames
                await anyio.lowlevel.checkpoint()
            if self._batches == batches:
                return

    def _lose(self, what: str) -> None:
        code, stderr = (self.child.exit_code, self.child.stderr) if self.child else (None, "")
        message = f"The agent {what if code is None else f'exited with code {code}'}."
        if stderr.strip():
            message += f" Its standard error ends with:\n{stderr.strip()[-1000:]}"
        self.fail(ConnectionLostError(message, exit_code=code, stderr=stderr))
