"""Takes one measure of one client in a fresh interpreter, and prints it as JSON.

Usage: measure.py CLIENT DIALECT MEASURE SIZE AGENT_PATH ENV_JSON [again]
With `again`, it takes the measure once more for each line of its input.
CPU time is this process's alone, on all its threads; the agent's is not counted.
"""

import gc
import json
import sys
import time

import clients

client, dialect, measure, size, path, env, *again = sys.argv[1:]
size, env, tally = int(size), json.loads(env), clients.Tally()
kind, _, paced = measure.partition(" ")
if kind in ("permission", "tool"):
    script = f"!round_trips({kind!r}, {size}, {0.001 if paced else 0})"
else:
    script = f"!flood({size}, mix={measure == 'mix'})"


def megabytes(key):
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(key)) / 1024


async def together(function, count):
    if client == "trio":
        async with trio.open_nursery() as tasks:
            for _ in range(count):
                tasks.start_soon(function)
    else:
        await asyncio.gather(*(function() for _ in range(count)))


async def take(open_session, run, found):
    tally.events = tally.letters = 0
    cpu, wall = time.process_time(), time.perf_counter()
    if measure in ("deltas", "slow", "mix"):
        await run(script)
        assert tally.events >= size
    elif kind in ("permission", "tool"):
        await run(script)
        found["trip"] = float(tally.last)
    elif measure == "sessions":

        async def one():
            await (await open_session())("!flood(23)")  # and the two that start and end the turn

        await together(one, size)
        assert tally.events == 25 * size
    elif measure == "message":
        await run(f"!giant({size})")
        assert tally.letters == size
    elif measure == "turns":
        for _ in range(size):
            await run("hello")
    found |= {
        "cpu": time.process_time() - cpu,
        "wall": time.perf_counter() - wall,
        "events": tally.events,
    }
    print(json.dumps(found | {"growth_mb": megabytes("VmHWM") - found["start_mb"]}), flush=True)


async def main():
    connect = clients.official if client == "official" else clients.ours
    async with connect(dialect, path, env, tally) as open_session:
        run = await open_session()
        await run("hello")
        assert tally.letters
        found = {"start_cpu": time.process_time(), "start_mb": megabytes("VmRSS"), "answered": time.time()}
        tally.slow = measure == "slow"
        gc.collect()  # or what a client imports decides how many full collections fall within the measure
        await take(open_session, run, found)
        for _ in sys.stdin if again else ():
            await take(open_session, run, found)


if client == "floor":
    import floor

    print(json.dumps(floor.measure(dialect, path, env["HOME"], script)))
elif client == "trio":
    import trio

    trio.run(main)
else:
    import asyncio

    asyncio.run(main())
