"""A handler that shows a session in a terminal, and asks the person there. Needs the `cli` extra."""

from handrail.console._console import Console

__all__ = ["Console"]
