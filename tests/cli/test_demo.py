"""`handrail demo` and `handrail install`."""

import os
import sys
import typing
from pathlib import Path

import pytest

from handrail import HandlerEvent, PermissionResponse
from handrail.cli import main
from tests.agents import program

# Stands in for the registry: "installs" the real runtime that the tests already have.
NPM = """#!{python}
import pathlib, sys
prefix = sys.argv[sys.argv.index("--prefix") + 1]
package = pathlib.Path(prefix, "node_modules", sys.argv[-1].rpartition("@")[0])
package.mkdir(parents=True)
(package / "prebuilds").symlink_to({prebuilds!r})
"""


@pytest.fixture
def fresh_machine(env, tmp_path, copilot_path):
    """It has npm, and no runtime."""
    npm = tmp_path / "bin" / "npm"
    npm.parent.mkdir()
    npm.write_text(NPM.format(python=sys.executable, prebuilds=str(Path(copilot_path).resolve().parents[1])))
    npm.chmod(0o755)
    del env["COPILOT_CLI_PATH"]
    env |= {"PATH": f"{npm.parent}:{os.defpath}", "HANDRAIL_CACHE_DIR": str(tmp_path / "cache")}


def assert_complete(done):
    assert done.returncode == 0, done.stdout + done.stderr
    assert "The model is scripted" in done.stdout
    for kind in typing.get_args(HandlerEvent):
        assert f". {kind.__name__}: " in done.stdout
    assert done.stdout.count("effect  ✓") == 8


@pytest.mark.usefixtures("fresh_machine")
def test_the_demo_installs_the_runtime_and_leaves_nothing_else(handrail, env, model, work):
    env["TMPDIR"] = str(work)
    done = handrail("demo")
    assert_complete(done)
    assert "Installing @github/copilot-sdk-" in done.stdout
    assert list(work.iterdir()) == []
    assert model.requests == []  # the user's own provider is left alone


def test_the_demo_on_the_full_cli(handrail, env):
    env["COPILOT_CLI_PATH"] = program("HANDRAIL_TEST_CLI")
    assert_complete(handrail("demo"))


def test_the_demo_fails_when_an_answer_has_no_effect(monkeypatch, capsys, copilot_path):
    monkeypatch.setenv("COPILOT_CLI_PATH", copilot_path)
    monkeypatch.setattr(PermissionResponse, "approve", lambda: PermissionResponse.deny("Broken."))
    assert main(["demo"]) == 1
    assert "✗ NOT TRUE: hello.txt now exists" in capsys.readouterr().out


def test_a_wrong_runtime_path_is_reported_and_nothing_is_installed(handrail, env, work):
    env |= {"COPILOT_CLI_PATH": str(work / "missing"), "PATH": "", "HANDRAIL_CACHE_DIR": str(work)}
    done = handrail("demo")
    assert done.returncode == 1
    assert "COPILOT_CLI_PATH names" in done.stderr


@pytest.mark.usefixtures("fresh_machine")
def test_install_prints_the_path_and_does_its_work_once(handrail):
    first, second = handrail("install", "copilot"), handrail("install", "copilot")
    assert os.access(first.stdout.strip(), os.X_OK)
    assert "Installing" in first.stderr
    assert (second.returncode, second.stdout, second.stderr) == (0, first.stdout, "")


def test_no_command_shows_the_help(capsys):
    assert main([]) == 2
    assert "handrail demo" in capsys.readouterr().err
