"""Where the real agents are, and a handler that remembers what it saw."""

import os

import anyio
import pytest

from handrail import Handler, SessionEvent


def program(variable):
    """The agent that `variable` names. nox installs them all and sets these."""
    path = os.environ.get(variable)
    if not path or not os.path.exists(path):
        pytest.fail(f"{variable} must name the real agent. Run the tests with `nox -s tests`.")
    return path


class Spy(Handler):
    """Answers nothing, and asks the agent for nothing."""

    def __init__(self):
        self.events = []
        self.settlements = []
        self._changed = None

    async def on_session_event(self, event: SessionEvent):
        self.events.append(event)
        self._notify()

    async def on_settled(self, settlement):
        self.settlements.append(settlement)
        self._notify()

    def updates(self, kind=object):
        return [e.update for e in self.events if e.update is not None and isinstance(e.update, kind)]

    def native(self, name):
        return [e.event for e in self.events if e.event.type == name]

    async def until(self, condition):
        while not condition():
            if self._changed is None:
                self._changed = anyio.Event()
            await self._changed.wait()

    def _notify(self):
        if self._changed:
            self._changed.set()
            self._changed = None
