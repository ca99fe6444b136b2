"""Measures handrail beside GitHub's Python SDK, and prints the table of docs/performance.md.

Usage: python -m tests.benchmarks.compare OFFICIAL_PYTHON [--chart FILE] [--repeats N] [--release PYTHON]
"""

import argparse
import statistics
import sys
from pathlib import Path

from tests.benchmarks import chart, release, runs

EVENTS = 50_000
CLIENTS = ("official", "asyncio", "trio")


def once(client, *scenario, **settings):
    python = arguments.official if client == "official" else sys.executable
    return runs.once(python, client, *scenario, **settings)


def medians(clients, *scenario, rounds=None, quick=1, middle=statistics.median, **settings):
    """Each client's medians. The clients take turns, so that a slow spell falls on all of them.

    All but the official SDK run `quick` times a round, for measures that they finish far sooner.
    """
    taken = {client: [] for client in clients}
    for _ in range(rounds or arguments.repeats):
        for client in (*clients, *[c for c in clients if c != "official"] * (quick - 1)):
            taken[client].append(once(client, *scenario, **settings))
    return {client: {key: middle(run[key] for run in its) for key in its[0]} for client, its in taken.items()}


def throughput(clients, measure, **settings):
    """All events over all CPU time. A median would jump between the machine's fast and slow spells."""
    found = medians(
        clients, measure, EVENTS, rounds=2 * arguments.repeats, quick=6, middle=statistics.mean, **settings
    )
    return {client: {"rate": its["events"] / its["cpu"]} for client, its in found.items()}


def row(title, found, key, form, scale=1):
    cells = [form.format(found[c][key] * scale) if c in found else "" for c in (*CLIENTS, "floor")]
    ratio = ""
    if "official" in found:
        theirs, mine = found["official"][key], found["asyncio"][key]
        ratio = f"{mine / theirs:.1f}x" if key == "rate" else f"{mine / theirs:.3f}"
    print("|", " | ".join([title, *cells, ratio]), "|", flush=True)


def beside():
    print("| Measure | Official | handrail, asyncio | handrail, trio | Floor | asyncio / official |")
    print("|---|--:|--:|--:|--:|--:|")
    rates = {}
    for title, measure in [("Text deltas", "deltas"), ("Realistic mix", "mix")]:
        found = throughput((*CLIENTS, "floor"), measure)
        rates[title] = {client: figures["rate"] for client, figures in found.items()}
        row(f"{title}, events per CPU second", found, "rate", "{:,.0f}")
    found = throughput(("asyncio", "trio", "floor"), "deltas", dialect="zeroclaw")
    row("ZeroClaw text chunks, events per CPU second", found, "rate", "{:,.0f}")
    found = medians(CLIENTS, "turns", 1, quick=10)
    row("CPU from interpreter start to the end of a first turn", found, "start_cpu", "{:.2f} s")
    row("Resident memory at that point", found, "start_mb", "{:.0f} MB")
    for kind in ("permission", "tool"):
        for measure, title in [(kind, "back to back"), (f"{kind} paced", "1 ms apart")]:
            found = medians((*CLIENTS, "floor"), measure, 500, rounds=4 * arguments.repeats)
            row(f"{kind.title()} round trip, {title}", found, "trip", "{:,.0f} µs", 1e6)
    row(
        "1,000 concurrent sessions of 25 events, CPU",
        medians(CLIENTS, "sessions", 1000, quick=10),
        "cpu",
        "{:.2f} s",
    )
    found = medians(CLIENTS, "slow", 200_000, rounds=1)
    row("Slow handler under 200,000 events, memory growth", found, "growth_mb", "{:.1f} MB")
    row(
        "One 50 MB message",
        medians(CLIENTS, "message", 50_000_000, rounds=2 * arguments.repeats, quick=3),
        "wall",
        "{:.2f} s",
    )
    found = medians(CLIENTS, "turns", 20, rounds=6 * arguments.repeats, real=True)
    row("Real runtime: interpreter start to first answer", found, "first", "{:.2f} s")
    row("Real runtime: 20 more turns", found, "wall", "{:.2f} s")
    if arguments.chart:
        arguments.chart.write_text(chart.draw(rates))


def growth(client, measure, size):
    """The two sizes take turns, so that a slow spell falls on both."""
    walls = {size: 0, 10 * size: 0}
    for _ in range(4 * arguments.repeats):
        for each in walls:
            walls[each] += once(client, measure, each)["wall"]
    return walls[10 * size] / walls[size]


def scaling():
    print("\n| Ten times the | From | Time on asyncio | Time on trio |\n|---|--:|--:|--:|")
    for title, measure, size in [
        ("events", "deltas", EVENTS),
        ("concurrent sessions", "sessions", 100),
        ("bytes in a message", "message", 10_000_000),
    ]:
        cells = [f"{growth(client, measure, size):.1f}x" for client in CLIENTS[1:]]
        print("|", " | ".join([title, f"{size:,}", *cells]), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("official", help="the Python of an environment that has github-copilot-sdk")
    parser.add_argument("--chart", type=Path, help="write the throughput chart here, as SVG")
    parser.add_argument("--release", help="the Python of an environment that has an earlier handrail")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    beside()
    scaling()
    if arguments.release:
        release.table(arguments.release)
