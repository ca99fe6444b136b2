"""`examples/any_agent.py`, unchanged but for the agent that it is given."""

import pkgutil
import runpy
from pathlib import Path

import pytest

pytestmark = pytest.mark.anyio

EXAMPLE = Path(__file__).parents[2] / "examples" / "any_agent.py"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.mark.parametrize(
    "name", ["copilot.rig:CopilotRig", "acp.rig:OpenCodeRig", "zeroclaw.rig:ZeroClawRig"]
)
async def test_one_handler_tool_and_policy(name, model, tmp_path, cli_cache, monkeypatch, capsys):
    rig = pkgutil.resolve_name(f"tests.{name}")(model, tmp_path, cli_cache)
    example = runpy.run_path(str(EXAMPLE))
    if "OpenCode" in name:  # the example's own setting must be what makes it ask
        rig.configure(permission={})
        rig.env["OPENCODE_PERMISSION"] = example["AGENTS"]["opencode"]()._env["OPENCODE_PERMISSION"]
    monkeypatch.chdir(rig.work)
    (rig.work / "keep").touch()
    if "tools" in rig.supports:
        model.add(rig.tool("codename", version="2.0"), lambda seen: rig.shell(f"echo {seen.last} > NOTES.md"))
    model.add(rig.shell("rm keep"))
    model.default = "Done."

    result = await example["main"](rig.agent())

    assert (rig.work / "keep").exists()
    assert len(result.denials) == 1
    printed = capsys.readouterr().out
    if "tools" in rig.supports:
        assert (rig.work / "NOTES.md").read_text() == "Newel\n"
        assert "approved\nasks: 'rm keep'\ndenied: The rule shell(rm *) forbids" in printed
    else:  # it shows no whole command, so no pattern can approve one
        assert "rm keep" in printed
        assert "denied: Nobody approved" in printed
