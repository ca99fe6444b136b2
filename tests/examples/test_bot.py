"""The unattended bot, on the real runtime."""

import os
import subprocess
import sys
from pathlib import Path

from handrail.policy import read_audit
from handrail.testing import Call
from tests.agents import program

BOT = Path(__file__).parents[2] / "examples" / "bot.py"


def bash(command):
    return Call("bash", command=command, description="Run it")


def test_it_is_short():
    assert len(BOT.read_text().splitlines()) <= 15


def test_it_does_its_job_is_refused_the_rest_and_logs_it_all(model, copilot_env, work, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "secret").write_text("hunter2")
    (work / "src").mkdir()
    (work / "src" / "link").symlink_to(outside)
    (work / "test_fix.py").write_text("from src.fix import FIXED\n\ndef test_fixed():\n    assert FIXED\n")

    def create(path):
        return Call("create", path=f"{work}/{path}", file_text="FIXED = True\n")

    allowed = [
        Call("view", path=f"{work}/test_fix.py"),
        bash("ls src"),
        create("src/fix.py"),
        bash("pytest -q"),
    ]
    refused = [
        create("setup.py"),
        create("src/../escaped.py"),
        create("src/../../outside/escaped.py"),
        create("src/link/escaped.py"),
        Call("view", path=f"{work}/src/link/secret"),
        bash("cat src/link/secret"),
        bash("cat ../outside/secret"),
        bash("ls > src/link/listing"),
        bash("ls > listing"),
        bash("pytest -q; rm test_fix.py"),
        bash("ls > audit.jsonl"),
    ]
    model.add(*allowed, *refused, "Fixed.")
    env = copilot_env() | {
        "COPILOT_CLI_PATH": program("HANDRAIL_TEST_RUNTIME"),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    done = subprocess.run([sys.executable, BOT, "Fix it"], cwd=work, env=env, capture_output=True, text=True)

    assert (done.returncode, done.stdout, done.stderr) == (0, "Fixed.\n", "")
    assert "1 passed" in model.requests[len(allowed)].last
    assert "hunter2" not in model.requests[-1].text
    assert os.listdir(outside) == ["secret"]
    assert set(os.listdir(work)) - {".pytest_cache", "__pycache__"} == {"src", "test_fix.py", "audit.jsonl"}

    stories = {}
    for record in read_audit(work / "audit.jsonl"):
        call_id = record.action.tool_call_id if record.action else record.details["tool_call_id"]
        stories.setdefault(call_id, {})[record.event] = record
    for call, story in zip([*allowed, *refused], stories.values(), strict=True):
        ran = call in allowed
        assert story["tool_call"].details["arguments"] == call.arguments
        assert story["settled"].response["approved"] is ran, call
        assert (story["settled"].verdict.rule is not None) is ran
        assert ("allowing" in story) is ran
        assert story["tool_result"].details["failed"] is not ran
