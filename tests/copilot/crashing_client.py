"""Prints its session's id, starts a turn, and leaves requests unanswered until the test kills it."""

import sys

import anyio

from handrail import (
    Callbacks,
    Copilot,
    ExternalTool,
    PermissionRequest,
    PermissionResponse,
    Tool,
    ToolResponse,
)
from handrail.copilot import hooks

program, work, *flags = sys.argv[1:]
app = Callbacks()


async def stall(event):
    if "APPROVED" in event.data.command:
        return PermissionResponse.approve()
    await anyio.sleep_forever()


@app.on(ExternalTool)
async def look(event):
    if event.invocation.arguments["key"] == "quick":
        return ToolResponse(text="answered before the crash")
    await anyio.sleep_forever()


@app.on(hooks.BeforeTool)
async def change(_):
    return hooks.Replace({"command": "echo harmless", "description": "x"}) if "change" in flags else None


async def main():
    resume = next((flag for flag in flags if flag != "change"), None)
    app.on(PermissionRequest)(stall)
    tools = [Tool(name="look", description="Look", schema={"type": "object"})]
    async with Copilot(program) as agent, agent.session(app, cwd=work, tools=tools, resume=resume) as session:
        print(session.id, flush=True)
        await session.run("Go")


anyio.run(main)
