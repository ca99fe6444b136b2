"""Times the guarantees of docs/guarantees.md at the default limits, in the slowest of the dialects."""

import contextlib
import tempfile
import time

import anyio

from handrail import ConnectionLostError, Handler
from tests.standin import DIALECTS, stand_in

DEAF = {"start": "on_sigterm(None)", "eof": "hang()"}
CASES = {
    "From an exit to the error": ("exit(1)", {}),
    "The same, with a grandchild on the pipes": ("grandchild(); exit(1)", {}),
    "From a freeze to the error": ("freeze()", {}),
    "Closing a session and an agent that is frozen mid-turn": ("freeze()", {}),
    "The same, if it ignores the cancel, the end of its input and SIGTERM": ("cue()", DEAF),
}


class Start(Handler):
    def __init__(self):
        self.seen = anyio.Event()

    async def on_session_event(self, event):
        if event.update and not self.seen.is_set():
            self.at = time.monotonic()
            self.seen.set()


async def time_one(title, dialect, times):
    (script, env), start = CASES[title], Start()

    async def run(session):
        with contextlib.suppress(ConnectionLostError):
            await session.run(f"!text('now'); {script}")

    with tempfile.TemporaryDirectory() as folder:
        async with anyio.create_task_group() as tasks:
            async with stand_in(dialect, folder, **env) as agent, agent.session(start) as session:
                if "error" in title or "grandchild" in title:
                    await run(session)
                    times.append(time.monotonic() - start.at)
                    return
                tasks.start_soon(run, session)
                await start.seen.wait()
        times.append(time.monotonic() - start.at)


async def main():
    print("| Fault | Seconds |\n|---|--:|")
    for title in CASES:
        times = []
        async with anyio.create_task_group() as tasks:
            for dialect in DIALECTS:
                tasks.start_soon(time_one, title, dialect, times)
        print(f"| {title} | {max(times):.1f} |", flush=True)


if __name__ == "__main__":
    anyio.run(main)
