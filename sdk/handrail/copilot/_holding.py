"""Keeps each session with one process at a time. Two runtimes would both run what one person approved.

The runtime does not check that, so we keep a folder for each held session in its home, which all who can
resume the session share. A claim is a numbered file that names a `Presence`, and the highest number holds
the session. A file can be created only once, so of those who find the holder gone, one wins.

A holder touches its presence and then looks for a later claim. A taker makes its claim and then looks at the
presence again. So a holder that thaws during a takeover is seen, or sees.
"""

import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import anyio

from handrail._transport.codec import pick
from handrail._transport.rpc import JsonRpc
from handrail._util import presence
from handrail.errors import RpcError, StateError

log = logging.getLogger("handrail")

PATIENCE_SECONDS = 1.0
"""How long a resume waits for a holder that may be letting go, or dying."""


class Claim:
    def __init__(self, file: Path, holder: presence.Presence) -> None:
        self._file = file
        self._holder = holder

    def stands(self) -> bool:
        self._holder.touch()
        try:
            return _latest(self._file.parent) == (int(self._file.name), self._holder.name)
        except OSError:
            return False

    def release(self) -> None:
        with suppress(OSError):
            if self._file.read_text() == self._holder.name:
                self._file.unlink()
                self._file.parent.rmdir()


class Holder:
    """One start of an agent, as the holder of its sessions."""

    def __init__(self, rpc: JsonRpc) -> None:
        self.checks: set[Callable[[], None]] = set()
        """Called when this process has been held up for long enough to have lost a session."""
        self._rpc = rpc
        self._home: Path | None = None
        self._presence: presence.Presence | None = None

    async def find_home(self) -> None:
        """With `Copilot.attach`, the runtime's home may be on another machine. Then nothing is claimed."""
        with suppress(RpcError, IndexError):
            reply = await self._rpc.call("sessions.getEventFilePath", {"sessionId": "any"})
            home = Path(pick(reply, str, "filePath") or "").parents[2]
            self._home = home if home.is_absolute() else None

    async def watch(self) -> None:
        try:
            while True:
                before = time.time()
                await anyio.sleep(presence.BEAT_SECONDS)
                if time.time() - before > presence.FROZEN_SECONDS / 2:
                    for check in self.checks.copy():
                        check()
        finally:
            if self._presence:
                self._presence.end()

    async def claim(self, session_id: str) -> Claim | None:
        """Raises `StateError` if another process, or another agent of this one, holds the session."""
        if not (self._home and os.path.isdir(self._home)):
            return None
        import hashlib  # here, so that an agent which claims nothing starts without it

        root = self._home / "handrail"
        folder = root / hashlib.sha256(session_id.encode(errors="replace")).hexdigest()[:32]
        with anyio.move_on_after(PATIENCE_SECONDS):
            while True:
                try:
                    root.mkdir(mode=0o700, exist_ok=True)
                    self._presence = self._presence or presence.Presence(root / "holders")
                    if claim := _take(folder, self._presence):
                        return claim
                except (OSError, ImportError) as error:
                    log.warning("Another process could resume the session %s too: %s", session_id, error)
                    return None
                await anyio.sleep(0.05)
        raise StateError(
            f"The session {session_id} is held by another process or agent. It is free once that closes or "
            f"detaches it, dies, or has been frozen for {presence.FROZEN_SECONDS:g} seconds."
        )


def _take(folder: Path, me: presence.Presence) -> Claim | None:
    def is_there(name: str) -> bool:
        return name not in ("", me.name) and presence.is_present(me.folder, name)

    with suppress(FileExistsError, FileNotFoundError):  # another process was faster
        folder.mkdir(exist_ok=True)
        number, name = _latest(folder)
        if is_there(name):
            return None
        with open(file := folder / str(number + 1), "x") as opened:
            opened.write(me.name)
        claim = Claim(file, me)
        # A claim is empty for a moment, so the one before ours may have been made but not yet written.
        earlier = [path for path in folder.iterdir() if path.name.isdecimal() and path != file]
        if not claim.stands() or any(is_there(path.read_text()) for path in earlier):
            claim.release()
            return None
        for path in earlier:
            path.unlink(missing_ok=True)
        return claim
    return None


def _latest(folder: Path) -> tuple[int, str]:
    """The highest claim's number, and who made it."""
    number = max((int(name) for name in os.listdir(folder) if name.isdecimal()), default=0)
    return number, (folder / str(number)).read_text() if number else ""
