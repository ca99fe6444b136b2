"""Event loops and test runners that are not anyio's own."""

import asyncio
import os
import sys

import anyio
import pytest
import pytest_asyncio

from handrail import UnsupportedError
from tests.faults.support import Approver, alive, approved, pid_of, start_process


@pytest_asyncio.fixture
async def session(make):
    """pytest-asyncio runs the two halves of this, and the test, in three different tasks."""
    async with make() as agent, agent.session() as session:
        yield session
    assert not alive(pid_of(agent))


@pytest.mark.asyncio
async def test_a_session_from_a_pytest_asyncio_fixture(session):
    assert (await session.run("hello")).text == "hello"


@pytest.mark.asyncio
async def test_asyncios_own_timeout_cancels_the_turn(session):
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(session.run("!hang()"), 0.1)
    assert (await session.run("clean")).text == "clean"


@pytest.mark.skipif(sys.version_info < (3, 12), reason="Eager tasks came with Python 3.12")
def test_a_loop_that_starts_its_tasks_eagerly(make):
    async def main():
        asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
        async with make() as agent, agent.session(Approver()) as session:
            return [(await session.run(prompt)).text for prompt in ("hello", "!ask()")]

    greeting, answer = asyncio.run(main())
    assert greeting == "hello"
    assert approved(answer)


def test_a_loop_that_cannot_start_subprocesses(make):
    class Limited(asyncio.SelectorEventLoop):
        async def _make_subprocess_transport(self, *args, **kwargs):
            raise NotImplementedError  # as on Windows

    with asyncio.Runner(loop_factory=Limited) as runner, pytest.raises(UnsupportedError, match="Proactor"):
        runner.run(start_process(make()))


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_loop_that_ends_under_an_open_agent_leaves_nothing(make, backend):
    agent, before = make(), set(os.listdir("/dev/fd"))

    async def main():
        await agent.start()
        await agent.open_session()

    anyio.run(main, backend=backend)
    assert not os.path.exists(f"/proc/{pid_of(agent)}")
    assert set(os.listdir("/dev/fd")) <= before
