"""Decorated callbacks and a tool: stream the answer while the model looks at the disk through our function.

python callbacks.py
"""

import shutil
from dataclasses import dataclass

import anyio

from handrail import Callbacks, Copilot, ToolError, updates

app = Callbacks()


@dataclass
class Space:
    total_bytes: int
    free_bytes: int


@app.tool
def disk_space(path: str) -> Space:
    """Measure the file system that holds a path.

    Args:
        path: A file or directory.
    """
    try:
        usage = shutil.disk_usage(path)
    except FileNotFoundError:
        raise ToolError(f"{path} does not exist.") from None
    return Space(usage.total, usage.free)


@app.on(updates.ToolCall)
async def show_call(call: updates.ToolCall) -> None:
    print(f"[{call.name} {call.raw_input!r}]")


@app.on(updates.AgentMessageChunk)
async def show_text(chunk: updates.AgentMessageChunk) -> None:
    print(chunk.text, end="", flush=True)


async def main() -> None:
    async with Copilot() as agent, agent.session(app) as session:
        await session.run("Use disk_space to say whether 20 GB would fit in this directory.")
    print()


if __name__ == "__main__":
    anyio.run(main)
