"""Copilot's bare runtime, for the conformance suite."""

from handrail import Copilot
from handrail.testing import Call
from tests.agents import program


class CopilotRig:
    supports = frozenset(
        {
            *("tools", "question", "instructions", "mcp", "steer", "thoughts", "usage"),
            *("resume", "list", "delete", "history", "set_model", "list_models"),
            *("deny_goes_on", "deny_reason", "shell_action"),
        }
    )
    other_model = "other"

    def __init__(self, model, tmp_path, cache):
        self.work = tmp_path / "work"
        self.work.mkdir(exist_ok=True)
        # Only the service has a list of models.
        self._env = model.copilot_env(tmp_path / "home", service=True) | {"XDG_CACHE_HOME": cache}

    def agent(self):
        return Copilot(program("HANDRAIL_TEST_RUNTIME"), env=self._env, inherit_env=False)

    def shell(self, command):
        return Call("bash", command=command, description="Run it")

    def question(self, text, choices):
        return Call("ask_user", question=text, choices=list(choices))

    def tool(self, name, /, **arguments):
        return Call(name, **arguments)
