import os
import subprocess
import sys

import pytest

from tests.agents import program


@pytest.fixture
def copilot_path():
    return program("HANDRAIL_TEST_RUNTIME")


@pytest.fixture
def env(copilot_env, copilot_path):
    """The whole environment of a `handrail` command that reaches only the scripted model."""
    return copilot_env() | {"COPILOT_CLI_PATH": copilot_path, "PYTHONUTF8": "1", "TERM": "xterm"}


@pytest.fixture
def handrail(env, work):
    """Runs the command with no terminal."""

    def run(*arguments, stdin=b""):
        command = [sys.executable, "-m", "handrail", *map(os.fspath, arguments)]
        done = subprocess.run(command, input=stdin, capture_output=True, env=env, cwd=work)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert "Traceback" not in done.stderr
        return done

    return run
