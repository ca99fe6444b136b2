"""The `handrail` command. `demo` and `install` need only the base install."""

from handrail.cli._main import main

__all__ = ["main"]
