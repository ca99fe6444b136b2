"""Start the agent and the server: `python -m examples.web --demo`."""

import argparse
import secrets
import signal
import socket
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import anyio
import uvicorn

from examples.web import demo
from examples.web.app import create_app
from examples.web.chat import Chat
from handrail import Copilot, HandrailError


class Server(uvicorn.Server):
    chat: Chat

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.chat.close()  # uvicorn waits for open responses, and the page's stream would never end
        await super().shutdown(sockets)


async def serve(args: argparse.Namespace) -> None:
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", args.port)))
        port, token, chat = listener.getsockname()[1], secrets.token_urlsafe(32), Chat()
        if args.demo:
            agent, cwd = stack.enter_context(demo.prepare(args.copilot))
        else:
            agent, cwd = Copilot(args.copilot), args.cwd
        await stack.enter_async_context(agent)
        tools = [demo.release_form] if args.demo else []
        session = await agent.open_session(chat, chat.inbox, cwd=cwd, tools=tools)

        about = {"cwd": str(session.cwd), "suggestions": demo.SUGGESTIONS if args.demo else []}
        app = create_app(chat, about, token=token, port=port)
        server = Server(uvicorn.Config(app, log_level="warning", ws="none"))
        server.chat = chat
        for number in (signal.SIGINT, signal.SIGTERM):
            # uvicorn raises the signal again once it has stopped, which would skip our clean-up.
            signal.signal(number, server.handle_exit)
        # A browser never sends the fragment, so the token stays out of logs.
        print(f"Open http://127.0.0.1:{port}/#{token}", flush=True)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(chat.serve, session)
            await server.serve([listener])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.web", description="Answer Copilot on a page.")
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("--demo", action="store_true", help="use a scripted model and a scratch directory")
    where.add_argument("--cwd", type=Path, help="work in this directory, with your Copilot login")
    parser.add_argument("--port", type=int, default=0, help="the port on 127.0.0.1 (default: a free one)")
    parser.add_argument("--copilot", metavar="PATH", help="the Copilot runtime (default: search for it)")
    try:
        anyio.run(serve, parser.parse_args())
    except (HandrailError, OSError, OverflowError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
