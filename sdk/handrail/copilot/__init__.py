"""The back end for GitHub Copilot's CLI and its bare runtime."""

from handrail.copilot._agent import Copilot
from handrail.copilot._options import SessionOptions
from handrail.copilot._provider import Provider

__all__ = ["Copilot", "Provider", "SessionOptions"]
