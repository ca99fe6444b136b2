import json

import pytest

from handrail.cli import main
from handrail.testing import Call


@pytest.fixture(autouse=True)
def rules(work, monkeypatch):
    monkeypatch.chdir(work)
    text = '\ufeffallow = ["shell(git status *)"]\r\ndeny = ["shell(rm *)"]\r\naudit = "log"\r\n'
    (work / "policy.toml").write_bytes(text.encode())


@pytest.mark.parametrize(
    ("line", "code", "effect", "rule"),
    [
        ("git status -s", 0, "allow", "shell(git status *)"),
        ("git status && rm -r \x1b[2J", 1, "deny", "shell(rm *)"),
        ("git status > f", 3, "ask", "none"),
    ],
)
def test_check_explains_a_verdict_and_touches_nothing(line, code, effect, rule, capsys, work):
    assert main(["policy", "check", "--policy", "policy.toml", line]) == code
    out = capsys.readouterr().out
    assert out.startswith(f"{effect}\n  rule:   {rule}\n  reason: ")
    assert "\x1b" not in out
    assert [path.name for path in work.iterdir()] == ["policy.toml"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "ls"], "no rules"),
        (["replay", "--policy", "policy.toml", "missing"], "missing"),
        (["replay", "--policy", "policy.toml", "policy.toml"], "not an audit record"),
    ],
)
def test_bad_usage(arguments, message, capsys):
    assert main(["policy", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_replay_lists_each_changed_verdict_once(handrail, model, work, monkeypatch, capsys):
    lines = ["git status", "rm a", "touch b", "git status > out"]
    model.add(*(Call("bash", command=line, description="Run it") for line in lines), "Done.")
    assert handrail("run", "--policy", "policy.toml", "Go").returncode == 0
    monkeypatch.chdir(work.parent)  # paths are judged from where the session ran

    def replay(*rules):
        code = main(["policy", "replay", *rules, "work/log"])
        return code, [line for line in capsys.readouterr().out.splitlines() if not line.startswith(" ")]

    assert replay("--policy", "work/policy.toml") == (0, ["0 of 4 verdicts would change."])
    assert replay("--policy", "work/policy.toml", "--allow", f"write({work}/out)") == (
        1,
        ["ask -> allow  shell: git status > out", "1 of 4 verdicts would change."],
    )
    changes = ["allow -> deny  shell: git status", "deny -> ask  shell: rm a"]
    assert replay("--deny", "shell(git *)")[1][:2] == changes

    # After a crash, an approval has only the record that was written ahead of it.
    records = (work / "log").read_text().splitlines()
    (work / "log").write_text(next(line for line in records if json.loads(line)["event"] == "allowing"))
    assert replay("--deny", "shell(git *)") == (1, [changes[0], "1 of 1 verdicts would change."])
