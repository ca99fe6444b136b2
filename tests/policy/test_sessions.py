"""A policy among other handlers, on the real Copilot runtime."""

import pytest

from handrail import PermissionRequest, PermissionResponse, tool
from handrail.policy import Policy, read_audit
from handrail.testing import Call
from tests.agents import program

pytestmark = pytest.mark.anyio


@pytest.fixture
def copilot_path():
    return program("HANDRAIL_TEST_RUNTIME")


def bash(command):
    return Call("bash", command=command, description="Run it")


async def yes(event):
    return PermissionResponse.approve() if isinstance(event, PermissionRequest) else None


async def test_denials_hold_behind_a_handler_that_approves_everything(copilot, model, work, tmp_path):
    log, seen = tmp_path / "audit.jsonl", []

    @tool
    async def wipe() -> str:
        """Delete everything."""
        seen.append("wiped")

    @tool
    async def look() -> str:
        """Look at the log."""
        seen.append(
            [
                record.action.name
                for record in read_audit(log)
                if record.event == "allowing" and record.request == "ExternalTool"
            ]
        )
        return "a secret"

    model.add(bash("touch a"), bash("env rm a"), Call("wipe"), Call("look"), "Done")
    policy = Policy(deny=["shell(rm *)", "tool(wipe)"], audit=log)
    async with copilot.session(yes, policy, cwd=work, tools=[wipe, look]) as session:
        result = await session.run("Go")
    assert (result.text, len(result.denials), seen) == ("Done", 2, [["look"]])
    assert (work / "a").exists()
    records = list(read_audit(log))
    assert [(r.verdict.rule, r.by, r.cwd) for r in records if r.event == "settled"] == [
        (None, "yes", str(work)),
        ("shell(rm *)", "Policy", str(work)),
        ("tool(wipe)", "Policy", str(work)),
        (None, "tool(look)", str(work)),
    ]
    results = [(r.details["name"], r.details["failed"]) for r in records if r.event == "tool_result"]
    assert results == [("bash", False), ("bash", True), ("wipe", True), ("look", False)]
    assert "a secret" not in log.read_text()


async def test_one_policy_serves_sessions_in_different_directories(copilot, model, work):
    policy = Policy(allow=["shell(echo *)", "write(**)"])
    for name in "ab":
        (work / name).mkdir()
        model.add(bash(f"echo {name} >> {work}/b/file"), "Done")
        async with copilot.session(policy, cwd=work / name) as session:
            await session.run("Go")
    assert (work / "b" / "file").read_text() == "b\n"


async def test_what_cannot_be_logged_is_refused(copilot, model, work):
    model.add(bash("touch a"), "Done")
    async with copilot.session(Policy(allow=["shell"], audit=work / "missing" / "log"), cwd=work) as session:
        result = await session.run("Go")
    assert not (work / "a").exists()
    assert "audit log cannot be written" in result.denials[0].response.reason
