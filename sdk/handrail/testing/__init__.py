"""Test code that drives agents, with no account, key or network."""

from handrail.testing._model import ScriptedModel
from handrail.testing._model_steps import Call, HttpError, ModelRequest, Reply

__all__ = ["Call", "HttpError", "ModelRequest", "Reply", "ScriptedModel"]
