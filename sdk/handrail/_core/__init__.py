"""The one event loop. Back ends import only `seam`, `agent` and `rpc_backend`."""

from handrail._core.agent import Agent
from handrail._core.session import Session, current_session
from handrail._core.user_turn import Turn

__all__ = ["Agent", "Session", "Turn", "current_session"]
