"""What a `ScriptedModel` is asked, and the steps that it answers with."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self, TypeAlias


@dataclass(init=False)
class Call:
    """The model calls a tool: `Call("bash", command="ls", description="List")`."""

    name: str
    arguments: dict[str, Any]

    def __init__(self, name: str, /, **arguments: Any) -> None:
        self.name = name
        self.arguments = arguments


@dataclass(frozen=True)
class Reply:
    """One whole answer of the model.

    Attributes:
        text: The text, or the chunks to stream it in.
        reasoning: What the model thinks before it answers.
        calls: The tools that it calls, all at once.
        hold: After the text, the response stays open until this is set or the server closes.
        input_tokens: The usage to report for the prompt.
        output_tokens: The usage to report for the answer.
    """

    text: str | Sequence[str] = ""
    _: KW_ONLY
    reasoning: str = ""
    calls: Sequence[Call] = ()
    hold: threading.Event | None = None
    input_tokens: int = 10
    output_tokens: int = 5


@dataclass(frozen=True)
class HttpError:
    """The model call fails. Agents retry some statuses, and each try uses up a step.

    Attributes:
        status: The HTTP status.
        message: The error's text.
        code: The error's code.
        retry_after: The `Retry-After` header, in seconds.
    """

    status: int
    message: str = "The scripted model failed, as its script says."
    code: str | None = None
    retry_after: int | None = None

    @classmethod
    def rate_limit(cls) -> Self:
        """The limit that makes Copilot offer the auto-mode switch. Needs `copilot_env(service=True)`."""
        # With a short delay Copilot would retry instead of asking.
        return cls(429, "The weekly rate limit is reached.", "user_weekly_rate_limited", 3600)


@dataclass(frozen=True)
class ModelRequest:
    """One call of the model.

    Attributes:
        body: The JSON body, in OpenAI's chat completions format.
        headers: The HTTP headers, with lower-case names.
    """

    body: dict[str, Any]
    headers: dict[str, str]

    @property
    def model(self) -> str:
        """The model that was asked for."""
        return str(self.body.get("model", ""))

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The conversation so far."""
        return list(self.body["messages"])

    @property
    def tools(self) -> list[str]:
        """The names of the tools on offer."""
        return [tool[tool.get("type", "function")]["name"] for tool in self.body.get("tools") or ()]

    @property
    def system(self) -> str:
        """The text of the system messages."""
        return "\n".join(_text(m) for m in self.messages if m.get("role") in ("system", "developer"))

    @property
    def last(self) -> str:
        """The text of the last message."""
        return _text(self.messages[-1])

    @property
    def tool_results(self) -> list[str]:
        """The texts of the tool messages that end the conversation, in order."""
        results = []
        for message in reversed(self.messages):
            if message.get("role") != "tool":
                break
            results.append(_text(message))
        return results[::-1]

    @property
    def text(self) -> str:
        """The text of all messages."""
        return "\n".join(map(_text, self.messages))


Step: TypeAlias = "str | Call | Reply | HttpError | Callable[[ModelRequest], Step]"


def _text(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if "text" in part)
