"""A started Copilot that a module's tests share, since the full CLI takes seconds to start.

A module that uses `stage` needs an `anyio_backend` fixture of module scope.
"""

from collections import deque

import pytest

from handrail import Copilot
from handrail.copilot import SessionOptions
from handrail.testing import HttpError, ScriptedModel
from tests.agents import Spy, program


class Stage:
    """One test's own script, directory and spy, on the shared agent."""

    def __init__(self, agent, url, work):
        self.agent = agent
        self.url = url
        self.work = work
        self.spy = Spy()
        self.requests = []
        self._steps = deque()

    def script(self, *steps):
        self._steps.extend(steps)

    def answer(self, request):
        self.requests.append(request)
        return self._steps.popleft() if self._steps else HttpError(400, "The script has run out.")

    def session(self, *handlers, extra=None, **arguments):
        options = SessionOptions(extra=extra or {})
        return self.agent.session(self.spy, *handlers, cwd=self.work, options=options, **arguments)


@pytest.fixture(scope="module", params=["runtime", "cli"])
async def shared_copilot(request, anyio_backend, tmp_path_factory, cli_cache):
    with ScriptedModel() as model:
        env = model.copilot_env(tmp_path_factory.mktemp("home"), service=True) | {"XDG_CACHE_HOME": cli_cache}
        path = program(f"HANDRAIL_TEST_{request.param.upper()}")
        async with Copilot(path, env=env, inherit_env=False) as agent:
            yield agent, model


@pytest.fixture
def stage(shared_copilot, work):
    agent, model = shared_copilot
    stage = Stage(agent, model.url, work)
    model.default = stage.answer
    return stage
