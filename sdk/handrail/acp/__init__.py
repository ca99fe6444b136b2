"""The back end for any agent that speaks version 1 of the Agent Client Protocol."""

from handrail.acp._agent import ACP

__all__ = ["ACP"]
