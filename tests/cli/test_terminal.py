"""`handrail run` at a real terminal, on the real runtime."""

import contextlib
import shlex
import sys

import pexpect
import pytest

from handrail.policy import read_audit
from handrail.testing import Call, HttpError
from tests.console.terminal import COLUMNS, ROWS, Display

RUN = f"{shlex.quote(sys.executable)} -m handrail run"


def bash(command):
    return Call("bash", command=command, description="Something harmless")


class Person:
    def __init__(self, child):
        self.child = child
        self.display = child.logfile_read = Display()

    def sees(self, text):
        while text not in self.display.text:
            try:
                self.child.read_nonblocking(65536, 30)
            except pexpect.ExceptionPexpect:
                pytest.fail(f"No {text!r} in:\n{self.display.text}")

    def answers(self, last_line, keys):
        self.sees(f"{last_line}\n╰─ ")
        self.child.send(keys)

    def exit_code(self):
        self.child.expect(pexpect.EOF)
        assert "Traceback" not in self.display.text
        return self.child.wait()


@pytest.fixture
def start(env, work):
    with contextlib.ExitStack() as stack:

        def start(line):
            child = pexpect.spawn("bash", ["-c", line], env=env, cwd=work, dimensions=(ROWS, COLUMNS))
            return Person(stack.enter_context(child))

        yield start


def test_answers_have_their_effect(start, model, work):
    ask = Call("ask_user", question="Colour?", choices=["red", "blue"])
    model.add(*map(bash, ["echo 1 >> a", "echo 1 >> a", "echo 2 >> a"]), ask, "All done.")
    person = start(f"{RUN} --audit log Go")
    person.answers("│ echo 1 >> a\n│ The agent says: Something harmless", "a\r")
    person.answers("│ echo 2 >> a\n│ The agent says: Something harmless", "n once is enough\r")
    person.answers("2. blue", "2\r")
    assert person.exit_code() == 0
    assert (work / "a").read_text() == "1\n1\n"
    assert "once is enough" in model.requests[3].last
    assert "blue" in model.requests[4].last
    assert person.display.text.count("All done.") == 1
    first = next(record for record in read_audit(work / "log") if record.event == "settled")
    assert (first.by, first.response["by_human"]) == ("Console", True)


def test_ctrl_c_at_a_prompt_cancels_the_turn_and_restores_the_terminal(start, model, work):
    model.add(bash("touch a"))
    person = start(f"trap : INT; {RUN} Go; echo exit $?; stty -a")
    person.answers("harmless", "\x03")
    person.exit_code()
    text = person.display.text
    assert "Withdrawn" in text and "── cancelled" in text and "exit 130" in text
    assert "Allow?" not in text and " icanon" in text
    assert not (work / "a").exists()


def test_stop_ends_the_turn(start, model):
    model.add(bash("touch a"))
    person = start(f"{RUN} Go")
    person.answers("harmless", "s\r")
    assert person.exit_code() == 3


def test_it_still_asks_when_the_prompt_and_the_output_are_piped(start, model, work):
    model.add(Call("create", path=str(work / "a.txt"), file_text="hello\n"), "Made it.")
    person = start(f"echo Go | {RUN} --json > out")
    person.sees("│ +hello")
    person.sees("Allow?")
    person.child.send("y\r")
    assert person.exit_code() == 0
    assert (work / "a.txt").read_text() == "hello\n"
    assert "turn_complete" in (work / "out").read_text()


def test_a_rate_limit(start, model, env, copilot_env):
    del env["COPILOT_OFFLINE"], env["COPILOT_PROVIDER_BASE_URL"]
    env |= copilot_env(service=True)
    model.add(HttpError.rate_limit(), "Going on.")
    person = start(f"{RUN} Go")
    person.answers("It lifts in 3,600 s.", "y\r")
    assert person.exit_code() == 0
    assert "Going on." in person.display.text
