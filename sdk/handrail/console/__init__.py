"""A handler that shows a session in a terminal, and asks the person there. Needs the `cli` extra."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from handrail.console._console import Console
else:
    # Loaded on first use, since the commands of the base install share `_text`.
    def __getattr__(name: str) -> Any:
        if name != "Console":
            raise AttributeError(f"module 'handrail.console' has no attribute {name!r}")
        from handrail.console._console import Console

        return Console


__all__ = ["Console"]
