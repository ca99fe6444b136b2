"""The two SDKs behind one small interface, each used as its documentation shows, with default settings."""

import time
from contextlib import asynccontextmanager


class Tally:
    """What the handlers do: count each event and read its typed payload."""

    def __init__(self):
        self.events = self.letters = 0
        self.last = ""
        self.slow = False


def ours(dialect, path, env, tally):
    import anyio

    import handrail
    from handrail import PermissionResponse

    class Reader(handrail.Handler):
        async def on_session_event(self, event):
            tally.events += 1
            data, name = event.event.data, event.event.type
            if name == "assistant.message_delta":
                tally.last = data.delta_content
                tally.letters += len(tally.last)
            elif name == "agent_message_chunk":
                tally.last = data.text
                tally.letters += len(tally.last)
            elif name == "tool.execution_complete":
                tally.letters += len(data.result.content)
            if tally.slow and tally.events % 20 == 0:
                await anyio.sleep(0.001)

        async def on_permission_request(self, event):
            return PermissionResponse.approve()

        @handrail.tool
        async def echo(self, text: str) -> str:
            """Repeat the text."""
            return text

    class Observer(handrail.Handler):
        on_session_event = Reader.on_session_event

    @asynccontextmanager
    async def connect():
        if dialect == "zeroclaw":
            agent, handler = handrail.ZeroClaw.spawn(path, agent="test", config_dir=env["HOME"]), Observer()
        else:
            agent, handler = handrail.Copilot(path, env=env, inherit_env=False), Reader()
        async with agent:

            async def open_session():
                return (await agent.open_session(handler, cwd=env["HOME"])).run

            yield open_session

    return connect()


@asynccontextmanager
async def official(_dialect, path, env, tally):
    from copilot import CopilotClient, RuntimeConnection, define_tool
    from copilot.session import PermissionHandler
    from pydantic import BaseModel

    def read(event):
        tally.events += 1
        data, name = event.data, event.type.value
        if name == "assistant.message_delta":
            tally.last = data.delta_content
            tally.letters += len(tally.last)
        elif name == "tool.execution_complete":
            tally.letters += len(data.result.content)
        if tally.slow and tally.events % 20 == 0:
            time.sleep(0.001)  # its event handlers cannot be async

    class Echo(BaseModel):
        text: str

    @define_tool(description="Repeat the text.", skip_permission=True)
    async def echo(params: Echo) -> str:
        return params.text

    settings = {"streaming": True, "tools": [echo], "working_directory": env["HOME"]}
    if url := env.get("COPILOT_PROVIDER_BASE_URL"):
        settings |= {"model": env["COPILOT_MODEL"], "provider": {"type": "openai", "base_url": url}}
    async with CopilotClient(connection=RuntimeConnection.for_stdio(path=path), env=env) as client:

        async def open_session():
            session = await client.create_session(
                on_permission_request=PermissionHandler.approve_all, **settings
            )
            session.on(read)
            return lambda prompt: session.send_and_wait(prompt, timeout=900)

        yield open_session
