"""Keeps an agent's text from acting on the terminal or hiding from its reader. Needs no extra."""

import json
import re
from collections.abc import Iterator
from typing import Any

from handrail import actions

_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NOT_ASCII = re.compile("[^ -~]")
# Python calls these printable, but they draw nothing: fillers, variation selectors, the empty braille cell.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
MARK = r"<U\+[0-9A-F]{4,6}>"


def _mark(match: re.Match[str]) -> str:
    return f"<U+{ord(match[0]):04X}>"


def prose(text: str) -> str:
    """For reading. Line breaks, tabs, and the joiners that emoji and many scripts need, stay as they are."""
    return _ACTIVE.sub(_mark, text.replace("\r\n", "\n"))


def exact(text: str) -> str:
    """For deciding. The result is one line, in which every character can be seen."""
    return _NOT_ASCII.sub(lambda m: m[0] if m[0].isprintable() and not _BLANK.match(m[0]) else _mark(m), text)


def as_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent, default=repr)


def tool_name(action: actions.ToolUse) -> str:
    return f"{action.server}/{action.name}" if action.server else action.name


def one_line(action: actions.Action) -> str:
    """An action's kind and its whole subject, such as `shell: ls -l`."""
    match action:
        case actions.Shell(command=subject) | actions.Fetch(url=subject) | actions.Other(kind=subject):
            pass
        case actions.Read(paths=paths) | actions.Write(paths=paths):
            subject = ", ".join(paths)
        case actions.ToolUse(arguments=arguments):
            subject = tool_name(action) + ("" if arguments is None else f" {as_json(arguments)}")
    return exact(f"{action.__struct_config__.tag}: {subject}")


def diff_lines(action: actions.Write) -> Iterator[tuple[str, str]]:
    """Each line of the diff with its colour. Git's header is left out where it only repeats the one path."""
    diff = (action.diff or "").strip("\n")
    in_header = len(action.paths) == 1 and "\n@@" in diff
    for line in diff.split("\n") if diff else ():
        in_header = in_header and not line.startswith("@@")
        if not (in_header and (not line or line.startswith(("diff --git ", "index ", "--- ", "+++ ")))):
            yield line.expandtabs(4), {"+": "green", "-": "red", "@": "cyan"}.get(line[:1], "")
