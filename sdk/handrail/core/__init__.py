"""Internal: the one event loop, and the interface that back ends implement."""

from handrail.core.agent import Agent
from handrail.core.context import current_session
from handrail.core.session import Session, Turn

__all__ = ["Agent", "Session", "Turn", "current_session"]
