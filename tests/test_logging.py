import logging
import subprocess
import sys

import pytest

import handrail
from handrail import HttpMcpServer, StdioMcpServer, tool
from handrail.copilot import Provider
from handrail.testing import Call, FakeAgent
from tests.agents import program

pytestmark = pytest.mark.anyio

TOKEN = "ghp_" + "a1" * 18


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def copilot_path():
    return program("HANDRAIL_TEST_RUNTIME")


async def test_frames_show_both_ways_with_secrets_masked(make_copilot, model, work, caplog):
    caplog.set_level(logging.DEBUG, "handrail.frames")
    model.add("\x1b[2JAnswer\x9b")
    provider = Provider(base_url=f"{model.url}/v1", api_key="hidden-1", headers={"X-Team": "hidden-2"})
    servers = {
        "local": StdioMcpServer(command=sys.executable, args=["-c", ""], env={"DATABASE": "hidden-3"}),
        "web": HttpMcpServer(url=f"{model.url}/mcp?token=hidden-5", headers={"X-Key": "hidden-4"}),
    }
    await handrail.run(f"Use {TOKEN}", agent=make_copilot(provider=provider), cwd=work, mcp_servers=servers)

    assert model.requests[0].headers["authorization"] == "Bearer hidden-1"
    frames = [record.getMessage() for record in caplog.records if record.name == "handrail.frames"]
    assert any(frame.startswith("-> ") and '"prompt":"Use ***"' in frame for frame in frames)
    assert any(frame.startswith("<- ") and "Answer" in frame for frame in frames)
    for unwanted in ("hidden-", TOKEN, "\x1b", "\x9b", "\n"):
        assert [frame for frame in frames if unwanted in frame] == []


async def test_the_root_level_shows_no_frames_and_a_good_turn_is_quiet(make_copilot, model, work, caplog):
    caplog.set_level(logging.DEBUG)
    model.add("Answer")
    await handrail.run("Question", agent=make_copilot(), cwd=work)
    assert [record for record in caplog.records if record.name.startswith("handrail")] == []


@pytest.mark.parametrize("value", ["1", "0"])
def test_the_variable_puts_frames_on_standard_error(model, copilot_env, copilot_path, work, value):
    model.add("Answer")
    env = copilot_env() | {"COPILOT_CLI_PATH": copilot_path, "HANDRAIL_LOG_FRAMES": value}
    code = "from handrail import sync; print(sync.run('Question').text)"
    done = subprocess.run([sys.executable, "-c", code], env=env, cwd=work, capture_output=True, text=True)
    assert done.stdout == "Answer\n"
    assert ('"prompt":"Question"' in done.stderr) if value == "1" else done.stderr == ""


async def test_a_tools_failure_is_logged_with_its_traceback(caplog):
    @tool
    async def broken() -> None:
        raise KeyError("oops")

    await handrail.run("go", agent=FakeAgent(Call("broken")), tools=[broken])
    (record,) = caplog.records
    assert (record.name, record.levelname, record.exc_info[0]) == ("handrail", "ERROR", KeyError)
