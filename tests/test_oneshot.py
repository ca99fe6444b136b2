import subprocess
import sys

import anyio
import msgspec
import pytest

import handrail
from handrail import StateError, actions
from handrail.testing import FakeAgent
from tests.agents import program

pytestmark = pytest.mark.anyio


class Verdict(msgspec.Struct):
    safe: bool


async def test_the_default_agent_is_copilot(model, copilot_env, work, monkeypatch):
    for name in ("COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    for name, value in (copilot_env() | {"COPILOT_CLI_PATH": program("HANDRAIL_TEST_RUNTIME")}).items():
        monkeypatch.setenv(name, value)
    model.add('{"safe": true}')
    result = await handrail.run("Is it safe?", cwd=work, instructions="Be brief.", output=Verdict)
    assert result.output == Verdict(safe=True)
    assert "Be brief." in model.requests[0].system


async def test_an_agent_is_left_as_it_was_found():
    agent = FakeAgent(default="Hi")
    for _ in range(2):
        assert (await handrail.run("go", agent=agent)).text == "Hi"
        with pytest.raises(StateError, match="closed"):
            await agent.open_session()
    async with agent:
        await handrail.run("go", agent=agent)
        await agent.open_session()


async def test_an_error_arrives_bare_and_the_agent_is_closed():
    agent = FakeAgent(lambda turn: anyio.sleep_forever())
    with pytest.raises(handrail.TurnTimeoutError):
        await handrail.run("go", agent=agent, timeout=0.01)
    with pytest.raises(StateError, match="closed"):
        await agent.open_session()


async def test_with_no_handlers_everything_is_refused():
    result = await handrail.run("go", agent=FakeAgent(actions.Shell(command="ls")))
    assert [denial.request.data.command for denial in result.denials] == ["ls"]


async def test_two_calls_cannot_share_an_agent_that_one_will_close():
    async def meanwhile(turn):
        with pytest.raises(StateError, match="async with agent"):
            await handrail.run("second", agent=agent)

    agent = FakeAgent([meanwhile, "First"])
    assert (await handrail.run("first", agent=agent)).text == "First"


async def test_a_class_is_not_an_agent():
    with pytest.raises(TypeError, match=r"Copilot\(\)"):
        await handrail.run("go", agent=FakeAgent)


def test_importing_handrail_loads_no_back_end():
    code = "import sys, handrail.sync; handrail.run; print('handrail.copilot' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
