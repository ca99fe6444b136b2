"""Measures this handrail beside an earlier one, finely enough to show a loss of a few percent.

Usage: python -m tests.benchmarks.release RELEASE_PYTHON

The machine's speed swings by far more than that. So the two take turns in pairs, as short as each measure
allows, and a figure is the geometric mean of the pairs' ratios, with its standard error.
"""

import math
import statistics
import sys
from functools import partial

from tests.benchmarks import runs

PROCESSES, BURSTS = 12, 30


def pairs(count, ours, theirs):
    """Each goes first in half of them."""
    return [(ours(), theirs()) if number % 2 else (theirs(), ours())[::-1] for number in range(count)]


def log_ratios(found, key):
    return [math.log(ours[key] / theirs[key]) for ours, theirs in found]


def row(title, logs):
    error = statistics.stdev(logs) / math.sqrt(len(logs))
    print(f"| {title} | {math.exp(statistics.mean(logs)):.3f} ± {error:.3f} |", flush=True)


def fresh(release, count, titles, *scenario, **settings):
    """For what a process does only once."""
    sides = [
        partial(runs.once, python, "asyncio", *scenario, **settings) for python in (sys.executable, release)
    ]
    found = pairs(count, *sides)
    for key, title in titles.items():
        row(title, log_ratios(found, key))


def bursts(release, title, key, *scenario, **settings):
    """Two processes stay alive, and take turns every few milliseconds. Each such couple gives one sample."""
    logs = []
    for _ in range(PROCESSES):
        with (
            runs.repeating(sys.executable, "asyncio", *scenario, **settings) as ours,
            runs.repeating(release, "asyncio", *scenario, **settings) as theirs,
        ):
            logs.append(statistics.median(log_ratios(pairs(BURSTS, ours, theirs), key)))
    row(title, logs)


def table(release):
    print("\n| Cost, on asyncio | This handrail / the earlier one |\n|---|--:|")
    bursts(release, "Text deltas, CPU", "cpu", "deltas", 5000)
    bursts(release, "Realistic mix, CPU", "cpu", "mix", 5000)
    bursts(release, "ZeroClaw text chunks, CPU", "cpu", "deltas", 5000, dialect="zeroclaw")
    start = {"start_cpu": "CPU to the end of a first turn", "start_mb": "Resident memory at that point"}
    fresh(release, 150, start, "turns", 1)
    for kind in ("permission", "tool"):
        bursts(release, f"{kind.title()} round trip, back to back", "trip", kind, 50)
        bursts(release, f"{kind.title()} round trip, 1 ms apart", "trip", f"{kind} paced", 20)
    fresh(release, 150, {"cpu": "1,000 concurrent sessions, CPU"}, "sessions", 1000)
    fresh(release, 3, {"growth_mb": "Slow handler, memory growth"}, "slow", 200_000)
    fresh(release, 30, {"wall": "One 50 MB message"}, "message", 50_000_000)
    real = {"first": "Real runtime: first answer", "wall": "Real runtime: 20 more turns"}
    fresh(release, 100, real, "turns", 20, real=True)


if __name__ == "__main__":
    table(sys.argv[1])
