"""Runs `measure.py` in a fresh interpreter, with an agent and a scratch home of its own."""

import json
import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from handrail.testing import ScriptedModel
from tests.standin import launcher


@contextmanager
def command(python, client, measure, size, dialect="copilot", real=False):
    with tempfile.TemporaryDirectory() as home, ScriptedModel(default="Hello there.") as model:
        Path(home, "config.toml").touch()
        path = os.environ["HANDRAIL_TEST_RUNTIME"] if real else str(launcher(dialect, home))
        env = model.copilot_env(home) if real else {"HOME": home}
        yield [
            python,
            Path(__file__).with_name("measure.py"),
            client,
            dialect,
            measure,
            str(size),
            path,
            json.dumps(env),
        ]


def once(*scenario, **settings):
    with command(*scenario, **settings) as arguments:
        started = time.time()
        found = json.loads(subprocess.check_output(arguments))
    return found | {"first": found.get("answered", 0) - started}


@contextmanager
def repeating(*scenario, **settings):
    """Gives a function that takes the measure again, in the same process."""
    with command(*scenario, **settings) as arguments:
        with subprocess.Popen(
            [*arguments, "again"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        ) as client:

            def again():
                client.stdin.write(b"\n")
                return json.loads(client.stdout.readline())

            client.stdout.readline()  # the first, which also warms it up
            yield again
            client.stdin.close()
