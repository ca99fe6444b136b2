"""One `match` over all seven kinds of event: have the agent make a plan, with nobody at the keyboard.

python match_events.py ["WHAT TO PLAN"]
"""

import sys
from datetime import date

import anyio

from handrail import (
    AutoModeSwitch,
    AutoModeSwitchResponse,
    Copilot,
    ElicitationRequest,
    ElicitationResponse,
    ExitPlanMode,
    ExitPlanModeResponse,
    ExternalTool,
    HandlerEvent,
    HandlerResponse,
    PermissionRequest,
    PermissionResponse,
    SessionEvent,
    Tool,
    ToolResponse,
    UserInput,
    UserInputResponse,
    actions,
    updates,
)

TODAY = Tool(name="today", description="Give today's date.")


async def handle(event: HandlerEvent) -> HandlerResponse | None:
    match event:
        case SessionEvent(update=updates.AgentMessageChunk(text=text)):
            print(text, end="", flush=True)
        case PermissionRequest(data=actions.Read()):
            return PermissionResponse.approve()
        case PermissionRequest():
            return PermissionResponse.deny("Only reading is allowed. Put the plan in your summary.")
        case UserInput(choices=[first, *_]):
            return UserInputResponse(answer=first)
        case ExternalTool(invocation=call) if call.tool_name == TODAY.name:
            return ToolResponse(text=date.today().isoformat())
        case ElicitationRequest():
            return ElicitationResponse.decline()
        case ExitPlanMode(data=plan):
            print(f"\nPlan: {plan.summary}")
            return ExitPlanModeResponse.approve()  # leaves plan mode, and starts no work
        case AutoModeSwitch():
            return AutoModeSwitchResponse.YES
    return None


async def main(goal: str) -> None:
    async with Copilot() as agent, agent.session(handle, tools=[TODAY]) as session:
        await session.set_mode("plan")
        await session.run(f"Plan {goal}.")
    print()


if __name__ == "__main__":
    anyio.run(main, " ".join(sys.argv[1:]) or "a better README for this directory")
