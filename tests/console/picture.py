"""Remakes docs/console.svg from a run on the real runtime: `python -m tests.console.picture`."""

import html
import itertools
import os
import re
import shlex
import sys
import tempfile
from pathlib import Path

import pexpect

from handrail.copilot._runtime import find_runtime
from handrail.testing import Call, Reply, ScriptedModel
from tests.console.terminal import Display

ARGUMENTS = ["run", "--allow", "read-only", "--allow", "write(src/**)", "Fix the discount, then push"]
COLUMNS, CELL, LINE = 88, 8.4, 18
COLOURS = {
    "red": "#ff7b72",
    "green": "#7ee787",
    "brown": "#e3b341",
    "cyan": "#79c0ff",
    "brightblack": "#9198a1",
}


def record(scratch):
    (source := scratch / "shop/src/price.py").parent.mkdir(parents=True)
    source.write_text("def discounted(price, percent):\n    return price - percent\n")
    search = Call("bash", command="grep -rn percent src", description="Find the discount")
    fix = Call("edit", path=str(source), old_str="- percent", new_str="* (1 - percent / 100)")
    push = Call(
        "bash", command="git commit -am 'Fix the discount' && git push -f", description="Save the fix"
    )
    steps = [
        Reply("I'll find where the discount is worked out.", calls=[search]),
        Reply("It subtracts the percentage as if it were an amount.", calls=[fix]),
        Reply("Now to publish it.", calls=[push]),
    ]
    display = Display(40, COLUMNS)
    display.write(f"$ \x1b[1mhandrail {shlex.join(ARGUMENTS)}\x1b[0m\r\n".encode())
    with ScriptedModel(*steps) as model:
        env = model.copilot_env(scratch / "home")
        env |= {"COPILOT_CLI_PATH": str(find_runtime(None, os.environ)), "TERM": "xterm", "PYTHONUTF8": "1"}
        options = {"env": env, "cwd": scratch / "shop", "dimensions": (40, COLUMNS)}
        with pexpect.spawn(sys.executable, ["-m", "handrail", *ARGUMENTS], **options) as child:
            for wait, keys in [("Allow?", "n never force"), ("n never force", "")]:
                while wait not in display.text:  # pyte has no "dim", so it gets grey
                    data = child.read_nonblocking(65536, 30)
                    display.write(re.sub(rb"\x1b\[2(;3)?m", b"\x1b[90m", data))
                child.send(keys)
    return display


def draw(display):
    rows = len(display.text.splitlines())
    width, height = round(COLUMNS * CELL + 32), rows * LINE + 32
    yield f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-size="14"'
    yield ' font-family="Menlo, Consolas, DejaVu Sans Mono, monospace">'
    yield f'<rect width="{width}" height="{height}" rx="8" fill="#0d1117"/>'
    for row in range(rows):
        cells, column = [display.screen.buffer[row][x] for x in range(COLUMNS)], 0
        for (colour, bold), run in itertools.groupby(cells, lambda cell: (cell.fg, cell.bold)):
            text = "".join(cell.data for cell in run)
            if shown := text.rstrip():
                yield (
                    f'<text x="{16 + column * CELL:.1f}" y="{29 + row * LINE}" xml:space="preserve" '
                    f'textLength="{len(shown) * CELL:.1f}" fill="{COLOURS.get(colour, "#e6edf3")}" '
                    f'font-weight="{700 if bold else 400}">{html.escape(shown, quote=False)}</text>'
                )
            column += len(text)
    yield "</svg>\n"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        picture = "\n".join(draw(record(Path(scratch).resolve())))
    (Path(__file__).parents[2] / "docs/console.svg").write_text(picture, encoding="utf-8")
