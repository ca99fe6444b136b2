"""`handrail run` with no terminal, on the real runtime."""

import io
import json
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import anyio.to_thread
import pytest

from handrail.cli import _run, main
from handrail.policy import read_audit
from handrail.testing import Call, HttpError, Reply
from tests.agents import program
from tests.zeroclaw.rig import ZeroClawRig


def bash(command):
    return Call("bash", command=command, description="Run it")


def test_the_answer_goes_to_stdout_and_a_session_can_be_resumed(handrail, model):
    model.add("First \x1b[2Janswer.", "Second.")
    first = handrail("run", "--model", "other", "Remember the word quince.")
    assert (first.returncode, first.stdout) == (0, "First <U+001B>[2Janswer.\n")
    assert model.requests[0].model == "other"
    assert "ask_user" not in model.requests[0].tools
    session = re.match(r"session (\S+)", first.stderr)[1]
    assert handrail("run", "--resume", session, "Which word?").stdout == "Second.\n"
    assert "quince" in model.requests[1].text


def test_rules_from_a_file_and_flags_add_up_and_the_rest_is_denied(handrail, model, work):
    (repo := work / "repo").mkdir()
    rules = repo / "policy.toml"
    rules.write_text('allow = ["shell(touch *)", "write(**)"]\ndeny = ["shell(mkdir b)"]')
    model.add(
        *map(bash, ["touch a", "mkdir b", "mkdir c", "touch d", "ln -s a e", "echo > policy.toml"]), "Ok"
    )
    flags = ["--allow", "shell(mkdir *)", "--allow", "shell(echo *)", "--deny", "shell(touch d)"]
    done = handrail("run", "--cwd", "repo", "--policy", rules, *flags, "--audit", "log.jsonl", "Go")
    assert done.returncode == 0
    assert sorted(path.name for path in repo.iterdir()) == ["a", "c", "policy.toml"]
    assert "allow" in rules.read_text()
    assert "Nobody is at a terminal" in model.requests[5].last
    settled = [r.response["approved"] for r in read_audit(work / "log.jsonl") if r.event == "settled"]
    assert settled == [True, False, True, False, False, False]


def test_json_is_one_update_a_line_and_the_prompt_may_be_piped(handrail, model):
    model.add(bash("touch a"), "Grüße\u2028\x9b")
    done = handrail("run", "--json", stdin="\ufeffone\r\ntwö\r\n".encode())
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert {"tool_call", "approval_request", "tool_result", "agent_message_chunk"} < {
        u["type"] for u in lines
    }
    assert (lines[-1]["type"], lines[-1]["content"]) == ("turn_complete", "Grüße\u2028\x9b")
    assert (done.returncode, done.stderr, done.stdout.isascii()) == (0, "", True)
    assert "one\ntwö" in model.requests[0].last
    assert "\ufeff" not in model.requests[0].last


def test_a_failed_turn(handrail, model):
    model.add(HttpError(400, "No such model."))
    done = handrail("run", "Go")
    assert (done.returncode, done.stdout) == (1, "")
    assert "No such model." in done.stderr


def test_a_timeout(handrail, model):
    model.add(Reply("Thinking", hold=threading.Event()))
    done = handrail("run", "--timeout", "0.5", "Go")
    assert done.returncode == 124
    assert "timeout" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_the_turn(env, model, work, number):
    model.add(Reply("Thinking", hold=threading.Event()))
    command = [sys.executable, "-m", "handrail", "run", "--json", "Go"]
    with subprocess.Popen(
        command, env=env, cwd=work, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        next(line for line in child.stdout if b"Thinking" in line)
        child.send_signal(number)
        last = json.loads(child.stdout.readlines()[-1])
        assert child.stderr.read() == b""
    assert (child.returncode, last["outcome"], last["content"]) == (128 + number, "cancelled", "Thinking")


def test_a_reader_that_leaves_ends_the_run_quietly(env, model, work):
    model.add(Reply("Thinking", hold=threading.Event()))
    command = [sys.executable, "-m", "handrail", "run", "--json", "Go"]
    with subprocess.Popen(
        command, env=env, cwd=work, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        child.stdout.close()
        assert child.stderr.read() == b""
    assert child.returncode == 141


def test_an_acp_command_line(handrail, model, work):
    model.add(bash("touch a"), "Done.")
    agent = shlex.join([program("HANDRAIL_TEST_CLI"), "--acp"])
    done = handrail("run", "--agent", agent, "--allow", "shell(touch a)", "Go")
    assert (done.returncode, done.stdout) == (0, "Done.\n")
    assert (work / "a").exists()


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_running_zeroclaw_daemon(handrail, env, model, tmp_path, work, monkeypatch):
    rig = ZeroClawRig(model, tmp_path)
    model.add(rig.shell("touch a"), "Done.")
    with tempfile.TemporaryDirectory() as sockets:  # `tmp_path` is too long for a socket
        monkeypatch.setattr(tempfile, "tempdir", sockets)
        async with rig.agent():
            env["ZEROCLAW_SOCKET"] = str(next(Path(sockets).glob("*/daemon.sock")))
            arguments = "run", "--agent", "zeroclaw:test", "--allow", "shell", "Go"
            done = await anyio.to_thread.run_sync(handrail, *arguments)
    assert (done.returncode, done.stdout) == (0, "Done.\n"), done.stderr
    assert (work / "a").exists()


def test_an_agent_that_does_not_exist(handrail):
    done = handrail("run", "--agent", "./no-such-agent --acp", "Go")
    assert done.returncode == 1
    assert "no-such-agent" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "stdin", "message"),
    [
        ([], b" \r\n", "prompt is empty"),
        ([""], b"", "prompt is empty"),
        (["-"], "café".encode("cp1252"), "not UTF-8"),
        ([], "hi".encode("utf-16-le"), "UTF-16"),
        pytest.param([], b"x" * (_run.MAX_PROMPT + 1), "over 4,194,304 characters", id="huge"),
        (["--timeout", "nan", "Go"], b"", "seconds above 0"),
        (["--timeout", "5m", "Go"], b"", "seconds above 0"),
        (["--cwd", "missing", "Go"], b"", "not a directory"),
        (["--resume", "", "Go"], b"", "must not be empty"),
        (["--policy", "", "Go"], b"", "must not be empty"),
        (["--policy", "missing.toml", "Go"], b"", "missing.toml"),
        (["--policy", "a", "--policy", "b", "Go"], b"", "only once"),
        (["--deny", "shel(rm *)", "Go"], b"", "shel(rm *)"),
        (["--audit", "missing/log", "Go"], b"", "Cannot write the audit log"),
        (["--agent", "zeroclaw", "Go"], b"", "zeroclaw:ALIAS"),
        (["--agent", "a 'b", "Go"], b"", "No closing quotation"),
        (["--agent", " ", "Go"], b"", "--agent takes"),
    ],
)
def test_bad_usage(arguments, stdin, message, capsys, monkeypatch, work):
    monkeypatch.chdir(work)
    monkeypatch.setenv("COPILOT_CLI_PATH", str(work / "must-not-start"))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
    with pytest.raises(SystemExit) as stopped:
        sys.exit(main(["run", *arguments]))
    assert stopped.value.code == 2
    assert message in capsys.readouterr().err
