"""A real MCP server: on stdio, or with `http` on a loopback port that it prints."""

import os
import socket
import sys
from typing import Annotated

import pydantic
import uvicorn
from mcp.server.mcpserver import Elicit, ElicitationResult, MCPServer, Resolve, Sample
from mcp.types import CreateMessageResult, SamplingMessage, TextContent

server = MCPServer("demo", log_level="ERROR")


class Who(pydantic.BaseModel):
    name: str


@server.tool()
def shout(text: str) -> str:
    """Say it louder."""
    return text.upper() + os.environ.get("SUFFIX", "")


def ask_name():
    return Elicit("Who are you?", Who)


def ask_model():
    return Sample(
        [SamplingMessage(role="user", content=TextContent(type="text", text="Think"))], max_tokens=9
    )


@server.tool()
def greet(answer: Annotated[ElicitationResult[Who], Resolve(ask_name)]) -> str:
    """Ask for a name, and greet it."""
    return f"Hello {answer.data.name}" if answer.action == "accept" else f"The form ended as {answer.action}"


@server.tool()
def ponder(answer: Annotated[CreateMessageResult, Resolve(ask_model)]) -> str:
    """Ask the client's model."""
    return f"Sampled {answer.content.text}"


def guarded(app):
    async def check(scope, receive, send):
        if scope["type"] != "http" or (b"authorization", b"Bearer open-sesame") in scope["headers"]:
            return await app(scope, receive, send)
        status = 404 if ".well-known" in scope["path"] else 401
        await send(
            {"type": "http.response.start", "status": status, "headers": [(b"www-authenticate", b"Bearer")]}
        )
        await send({"type": "http.response.body"})

    return check


if __name__ == "__main__":
    if sys.argv[1:] == ["http"]:
        listener = socket.create_server(("127.0.0.1", 0))
        print(listener.getsockname()[1], flush=True)
        uvicorn.Server(uvicorn.Config(guarded(server.streamable_http_app()), log_level="error")).run(
            [listener]
        )
    else:
        server.run()
