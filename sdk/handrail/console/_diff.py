"""A change to files, as the timeline and the questions both show it."""

from collections.abc import Iterator

from handrail import actions


def diff_lines(action: actions.Write) -> Iterator[tuple[str, str]]:
    """Each line of the diff with its colour. Git's header is left out where it only repeats the one path."""
    diff = (action.diff or "").strip("\n")
    in_header = len(action.paths) == 1 and "\n@@" in diff
    for line in diff.split("\n") if diff else ():
        in_header = in_header and not line.startswith("@@")
        if not (in_header and (not line or line.startswith(("diff --git ", "index ", "--- ", "+++ ")))):
            yield line.expandtabs(4), {"+": "green", "-": "red", "@": "cyan"}.get(line[:1], "")
