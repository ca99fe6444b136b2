"""One handler, one tool and one policy, on whichever agent you name.

    python examples/any_agent.py copilot
    python examples/any_agent.py opencode
    python examples/any_agent.py zeroclaw

It works in the current directory, and needs `handrail[policy]` and an agent that is logged in. For ZeroClaw,
a daemon must be running with an agent called `default`.
"""

import os
import sys

import anyio

from handrail import (
    ACP,
    Agent,
    Copilot,
    Handler,
    SessionEvent,
    Settlement,
    TurnResult,
    ZeroClaw,
    tool,
    updates,
)
from handrail.policy import Policy

AGENTS = {
    "copilot": lambda: Copilot(),
    # Unless it is told to ask, OpenCode runs commands and edits files without asking anyone.
    "opencode": lambda: ACP(["opencode", "acp"], env={"OPENCODE_PERMISSION": '{"*": "ask"}'}),
    "zeroclaw": lambda: ZeroClaw(agent="default"),
}
POLICY = Policy(allow=["read(**)", "write(NOTES.md)", "shell(echo *)"], deny=["shell(rm *)"])


class Narrator(Handler):
    async def on_session_event(self, event: SessionEvent) -> None:
        if isinstance(event.update, updates.ApprovalRequest):
            print(f"asks: {event.update.arguments_summary!r}")

    async def on_settled(self, settlement: Settlement) -> None:
        if (approved := getattr(settlement.response, "approved", None)) is not None:
            print("approved" if approved else f"denied: {settlement.response.reason}")


@tool
def codename(version: str) -> str:
    """Look up the code name of a release."""
    return {"1.0": "Banister", "2.0": "Newel"}.get(version, "unknown")


async def main(agent: Agent) -> TurnResult[None]:
    tools = [] if isinstance(agent, ZeroClaw) else [codename]  # ZeroClaw takes no tools from a client
    async with agent, agent.session(POLICY, Narrator(), cwd=os.getcwd(), tools=tools) as session:
        result = await session.run("Find the code name of release 2.0, and write it to NOTES.md.")
    print(f"{result.stop_reason}: {result.text!r}")
    return result


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in AGENTS:
        sys.exit(f"usage: any_agent.py {'|'.join(AGENTS)}")
    anyio.run(main, AGENTS[sys.argv[1]]())
