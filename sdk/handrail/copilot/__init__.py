"""The back end for GitHub Copilot's CLI and its bare runtime."""

from handrail.copilot import hooks, results
from handrail.copilot._agent import Copilot
from handrail.copilot._api import AgentApi, SessionApi, api
from handrail.copilot._options import (
    Command,
    Compaction,
    CustomAgent,
    ManagedSettings,
    Sandbox,
    SessionOptions,
    Sources,
    SystemMessage,
)
from handrail.copilot._provider import Provider

__all__ = [
    "AgentApi",
    "Command",
    "Compaction",
    "Copilot",
    "CustomAgent",
    "ManagedSettings",
    "Provider",
    "Sandbox",
    "SessionApi",
    "SessionOptions",
    "Sources",
    "SystemMessage",
    "api",
    "hooks",
    "results",
]
