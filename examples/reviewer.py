"""A `Handler` subclass: review the current directory, and let the agent do nothing but read it.

python reviewer.py ["WHAT TO REVIEW"]
"""

import sys

import anyio

from handrail import Copilot, Handler, PermissionRequest, PermissionResponse, actions, current_session


class Reviewer(Handler):
    async def on_permission_request(self, event: PermissionRequest) -> PermissionResponse:
        root = current_session().cwd.resolve()
        match event.data:
            case actions.Read(paths=paths) if all((root / p).resolve().is_relative_to(root) for p in paths):
                return PermissionResponse.approve()
        return PermissionResponse.deny("This review may only read files in the working directory.")


async def main(subject: str) -> None:
    async with Copilot() as agent, agent.session(Reviewer()) as session:
        result = await session.run(f"Review {subject}. List its three most serious faults.")
    print(result.text)
    print(f"\n{len(result.tool_calls)} tool calls, {len(result.denials)} denied")


if __name__ == "__main__":
    anyio.run(main, " ".join(sys.argv[1:]) or "the code in this directory")
