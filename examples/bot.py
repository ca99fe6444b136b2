# An unattended bot: it may inspect, run pytest and write under src/. Usage: python bot.py PROMPT
import asyncio
import sys

from handrail import Copilot
from handrail.policy import Policy


async def main() -> None:
    policy = Policy(allow=["read-only", "shell(pytest *)", "write(src/**)"], audit="audit.jsonl")
    async with Copilot() as agent, agent.session(policy) as session:
        print((await session.run(sys.argv[1], timeout=600)).text)


asyncio.run(main())
