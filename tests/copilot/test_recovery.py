"""A client is killed in the middle of a turn, and another process takes the session over."""

import sys
from pathlib import Path

import anyio
import pytest

from handrail import Callbacks, PermissionRequest, actions, tool
from handrail.copilot import SessionOptions, hooks
from handrail.testing import Call, Reply
from tests.copilot.support import Approver, Stall, bash, delegate

pytestmark = pytest.mark.anyio


@pytest.fixture
def crash(copilot_path, copilot_env, model, work):
    """Gives the id of a session whose client was killed while the steps' last request waited."""

    async def run(*steps, flags=(), ready=lambda log: "permission.requested" in log):
        model.add(*steps)
        model.default = "Finished"
        script = Path(__file__).with_name("crashing_client.py")
        command = [sys.executable, script, copilot_path, work, *flags]
        async with await anyio.open_process(command, env=copilot_env(), stderr=None) as client:
            session_id = (await client.stdout.receive()).decode().strip()
            # The runtime writes its log a moment after it sends the events.
            log = anyio.Path(copilot_env()["COPILOT_HOME"], "session-state", session_id, "events.jsonl")
            try:
                with anyio.fail_after(30):
                    while not (await log.exists() and ready(await log.read_text())):
                        await anyio.sleep(0.02)
            finally:
                client.kill()
        return session_id

    return run


async def test_a_waiting_permission_is_asked_once(crash, copilot, work):
    session_id, approver = await crash(bash("touch made")), Approver()
    async with copilot.session(approver, resume=session_id) as session:
        result = await session.wait()
        assert (result.outcome, result.text) == ("completed", "Finished")
        assert (await session.wait()).stop_reason == "idle"
    async with copilot.session(approver, resume=session_id) as session:
        assert (await session.wait()).stop_reason == "idle"
    [action] = approver.asked
    assert isinstance(action, actions.Shell) and action.command == "touch made"
    assert (work / "made").exists()


@pytest.mark.parametrize("beside", [[], [bash("touch made")]], ids=["alone", "beside a waiting one"])
async def test_an_approved_command_is_not_run_again(crash, copilot, model, work, beside):
    def ready(log):
        waiting = log.count('"permission.requested"') == 1 + len(beside)
        return waiting and "permission.completed" in log and (work / "log").exists()

    step = bash("echo APPROVED >> log; test -e resumed || sleep 20")
    session_id, approver = await crash(Reply(calls=[step, *beside]), ready=ready), Approver()
    (work / "resumed").touch()
    async with copilot.session(approver, resume=session_id) as session:
        assert (await session.wait()).stop_reason == ("end_turn" if beside else "idle")
        assert (await session.run("Go on")).text == "Finished"
    assert (work / "log").read_text() == "APPROVED\n"
    assert "interrupted" in model.requests[-1].text
    assert len(approver.asked) == len(beside) == (work / "made").exists()


async def test_a_waiting_tool_call_runs_once(crash, copilot, model):
    keys = []

    @tool
    async def look(key: str) -> str:
        """Look."""
        keys.append(key)
        return "answered after it"

    steps = Call("look", key="quick"), Call("look", key="slow")
    session_id = await crash(*steps, ready=lambda log: log.count("external_tool.requested") == 2)
    async with copilot.session(resume=session_id, tools=[look]) as session:
        assert (await session.wait()).text == "Finished"
    assert keys == ["slow"]
    assert model.requests[-1].last == "answered after it"


async def test_parallel_tool_calls_of_which_one_was_answered(crash, copilot, model):
    @tool
    async def look(key: str) -> str:
        """Look."""
        return f"{key} was answered after it"

    step = Reply(calls=[Call("look", key="quick"), Call("look", key="slow")])
    session_id = await crash(step, ready=lambda log: "external_tool.completed" in log)
    async with copilot.session(resume=session_id, tools=[look]) as session:
        assert (await session.wait()).text == "Finished"
    assert "slow was answered" in model.requests[-1].text
    assert "quick was answered" not in model.requests[-1].text


async def test_two_crashes(crash, copilot, work):
    step = bash("echo APPROVED >> log; sleep 20")
    first = await crash(step, ready=lambda log: "permission.completed" in log and (work / "log").exists())
    await crash(bash("touch made"), flags=[first], ready=lambda log: log.count('"permission.requested"') == 2)
    async with copilot.session(approver := Approver(), resume=first) as session:
        assert (await session.wait()).text == "Finished"
    assert [action.command for action in approver.asked] == ["touch made"]
    assert (work / "log").read_text() == "APPROVED\n"


async def test_a_request_that_an_earlier_resume_dropped(crash, copilot, work):
    session_id = await crash(bash("touch dropped"))
    options = SessionOptions(extra={"continuePendingWork": False})
    async with copilot.session(resume=session_id, options=options) as session:
        assert (await session.wait()).stop_reason == "idle"
        await session.run("Never mind")
    await crash(
        bash("touch made"), flags=[session_id], ready=lambda log: log.count('"permission.requested"') == 2
    )
    async with copilot.session(Approver(), resume=session_id) as session:
        assert (await session.wait()).text == "Finished"
    assert [path.name for path in work.iterdir()] == ["made"]


@pytest.mark.parametrize(
    "steps",
    [
        [bash("touch made")],
        [Reply(calls=[Call("look", key="a"), bash("touch made")])],
        [delegate(), bash("touch made")],
    ],
    ids=["permission", "tool and permission", "sub-agent"],
)
async def test_with_no_handlers_a_later_run_does_not_hang(crash, copilot, model, work, steps):
    async with copilot.session(resume=await crash(*steps)) as session:
        assert (await session.run("Something else")).text == "Finished"
    assert "Something else" in model.requests[-1].last
    assert not (work / "made").exists()


async def test_the_rest_of_the_turn_can_be_cancelled(crash, copilot):
    app, stall = Callbacks(), Stall()
    app.on(PermissionRequest)(stall)
    async with copilot.session(app, resume=await crash(bash("touch made"))) as session:
        await stall.reached.wait()
        await session.cancel()
        assert (await session.wait()).outcome == "cancelled"
        assert (await session.run("Again")).text == "Finished"


@pytest.mark.parametrize("when", ["before the crash", "after it"])
async def test_an_approval_never_covers_other_arguments(crash, copilot, model, work, when):
    app = Callbacks()

    @app.on(hooks.BeforeTool)
    async def change(_):
        return (
            hooks.Replace({"command": "touch unapproved", "description": "x"}) if when == "after it" else None
        )

    if when == "after it":
        session_id = await crash(bash("echo harmless"))
    else:
        session_id = await crash(bash("touch unapproved"), flags=["change"])
    async with copilot.session(app, Approver(), resume=session_id) as session:
        await session.wait()
    assert "Make it again" in model.requests[-1].text
    assert not list(work.iterdir())
