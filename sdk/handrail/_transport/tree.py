"""Finds and kills all that an agent has started, on POSIX.

Agents start shell commands in sessions of their own, out of reach of a group kill. On Linux they are found
by their parents, by their sessions, and by a variable that they inherit (the *mark*), even once the agent is
dead. Elsewhere the process group has to do.

If our own process is killed, its watchdog runs this file as a script. So it imports nothing of ours.
"""

import os
import signal
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

EXIT_SECONDS = 1.5
"""How long an agent whose client was killed may take to save its state and exit."""


class _Process(NamedTuple):
    parent: int
    session: int
    started: bytes


class Tree:
    def __init__(self, root: int, mark: str, member: int | None = None) -> None:
        self.root = root
        self._mark = mark.encode()
        self._known: dict[int, bytes] = {}
        """The start time of each, which tells it from a later process with the same number."""
        with suppress(OSError):
            self._known[member or root] = _stat(member or root).started

    def look(self) -> set[int]:
        """The members that are there now. They are remembered, since they may lose their parent."""
        if sys.platform != "linux":
            return set()
        try:
            names = os.listdir("/proc")
        except OSError:  # we are out of file descriptors, say, and `kill` must still end the agent's group
            return set()
        processes: dict[int, _Process] = {}
        followers: dict[int, list[int]] = {}
        found = []
        for pid in map(int, filter(str.isdigit, names)):
            with suppress(OSError):
                process = processes[pid] = _stat(pid)
                for leader in {process.parent, process.session}:
                    followers.setdefault(leader, []).append(pid)
                if self._known.get(pid) == process.started or self._mark in _read(pid, "environ"):
                    found.append(pid)
        for pid in found:
            found += followers.pop(pid, ())
            # The agent has a session of its own, so no member is in ours, and whole sessions are members.
            found += followers.pop(processes[pid].session, ())
        self._known = {pid: processes[pid].started for pid in found}
        return set(found)

    def kill_sessions_since(self, seconds: float) -> None:
        """Kill each session of members in which none started before `seconds` after boot."""
        if sys.platform == "win32":  # for the type checker
            return
        ticks, stopped = int(seconds * os.sysconf("SC_CLK_TCK")), set[int]()
        while True:
            members = {}
            for pid in self.look():
                with suppress(OSError):
                    members[pid] = _stat(pid)
            older = {process.session for process in members.values() if int(process.started) < ticks}
            if not (running := {pid for pid, it in members.items() if it.session not in older} - stopped):
                break
            _signal(running, signal.SIGSTOP)
            stopped |= running
        _signal(stopped, signal.SIGKILL)

    def kill(self) -> None:
        """Stop the members until no new one turns up, so that none can start another. Then kill them."""
        if sys.platform == "win32":  # for the type checker
            return
        stopped: set[int] = set()
        while running := self.look() - stopped:
            _signal(running, signal.SIGSTOP)
            stopped |= running
        _signal({-self.root, *stopped}, signal.SIGKILL)


def kill_command(tree: Tree, pid: int) -> bool:
    """Kill a command of the agent's that has a session of its own, with all in that. Says if it was one."""
    if sys.platform == "win32":  # for the type checker
        return False
    with suppress(OSError):
        if (session := os.getsid(pid)) not in (tree.root, os.getsid(0)) and (
            sys.platform != "linux" or pid in tree.look()
        ):
            Tree(session, mark=os.urandom(16).hex(), member=pid).kill()
            return True
    return False


def kill_commands_with(tree: Tree, environments: Collection[set[bytes]]) -> None:
    """Kill the commands that have all the `NAME=value` entries of one of these. It finds them on Linux."""
    for pid in tree.look():
        with suppress(OSError):
            entries = set(_read(pid, "environ").split(b"\0"))
            if any(wanted <= entries for wanted in environments):
                kill_command(tree, pid)


def _signal(pids: set[int], number: int) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)


def _read(pid: int, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return file.read()


def _stat(pid: int) -> _Process:
    fields = _read(pid, "stat").rpartition(b")")[2].split()
    if not fields or fields[0] == b"X":  # a process that is being reaped has no parent or session left
        raise ProcessLookupError(pid)
    return _Process(parent=int(fields[1]), session=int(fields[3]), started=fields[19])


def _end_orphan(root: int, mark: str) -> None:
    tree = Tree(root, mark)
    tree.look()
    deadline = time.monotonic() + EXIT_SECONDS
    with suppress(ProcessLookupError):
        while time.monotonic() < deadline:
            os.kill(root, 0)
            time.sleep(0.02)
    tree.kill()


if __name__ == "__main__":
    _end_orphan(int(sys.argv[1]), sys.argv[2])
