"""Runs the lines that a policy allows in real bash, where every program is a stub that logs its call."""

import os
import random
import shutil
import subprocess

import pytest

from handrail import actions
from handrail.policy import Policy

LINES = int(os.environ.get("HANDRAIL_POLICY_LINES", "1500"))
STUB = """#!/bin/sh
printf '%s\\037' "${0##*/}" "$@" > "$CALLS/$$"
for word; do [ "$word" -ef "$SECRET" ] && echo leak > "$CALLS/leak"; done
[ /dev/stdin -ef "$SECRET" ] && echo leak > "$CALLS/leak"
[ "$1" != fail ]
"""
COMMANDS = [
    "ok",
    "ok fail",
    "vcs look",
    "exact one",
    "cd out",
    "cd out/sub",
    "cd docs",
    "cd ..",
    "cd jump",
    "cd none",
]
ARGUMENTS = [
    "a",
    "'a; bad'",
    '"a b"',
    "-x",
    "*",
    ".s*",
    "{a,b}",
    "out/*",
    "\\;",
    "''",
    "a#b",
    "2",
    "../.secret",
    "out/key",
]
TARGETS = [
    "out/f",
    "out/f",
    "out/sub/f",
    "f",
    "../f",
    "sub/f",
    "out/up/f",
    "jump/../f",
    "/dev/null",
    "'out'/g",
    "out/top",
]
JOINS = [" && ", " || ", "; ", "\n", " | ", " & ", ";", "&&", " |& ", " &&\n", " # c\n", " \\\n&& "]
WRAPS = [
    "( % )",
    "{ %; }",
    "! %",
    "ok $( % )",
    "ok `%`",
    'ok "$(%)"',
    "ok <(%)",
    "ok <<'E'\n%\nE\n ok",
    "ok <<E\n%\nE\n ok",
    "ok <<-\\E 2>&1 | ok\n%\n\tE\n ok",
    "ok <<'E'; %\nEbad\nE\n ok",
]
NOISE = [
    *"\\'\"`$#(){}<>&|;!*=~ \t\r\n",
    "\\\n",
    "\\ ",
    "bad",
    " bad ",
    "\nbad\n",
    "$(bad)",
    "`bad`",
    "${a:-",
    "E\n",
    "2>&1",
]


def generate(rng, depth=0):
    parts = []
    for _ in range(rng.choice([1, 1, 2, 2, 3, 4])):
        if depth < 2 and rng.random() < 0.2:
            part = rng.choice(WRAPS).replace("%", generate(rng, depth + 1))
        else:
            part = rng.choice(COMMANDS[:4] if rng.random() < 0.7 else COMMANDS)
            part += "".join(" " + rng.choice(ARGUMENTS) for _ in range(rng.choice([0, 0, 0, 1, 2])))
        if rng.random() < 0.25:
            part += (
                rng.choice([" > ", ">>", " 2>", " &>", " < "])
                + rng.choice(TARGETS)
                + rng.choice(["", "", " a"])
            )
        parts += [part, rng.choice(JOINS)]
    if not depth and rng.random() < 0.2:  # Left to chance, a write seldom follows a change of directory.
        parts[-2:] = [rng.choice(COMMANDS[4:]), rng.choice(JOINS), f"ok > {rng.choice(TARGETS)}", ""]
    line = "".join(parts[:-1])
    for _ in range(0 if depth else rng.choice([0, 1, 1, 2])):
        cut = rng.randint(0, len(line))
        line = line[:cut] + rng.choice(NOISE) + line[cut:]
    return line


def snapshot(top):
    paths = (os.path.join(folder, name) for folder, _, names in os.walk(top) for name in names)
    return {path: os.lstat(path).st_mtime_ns for path in paths}


@pytest.mark.parametrize("deny", [[], ["read(.secret)"]], ids=["no-deny", "deny"])
def test_what_is_allowed_runs_and_writes_only_what_is_allowed(tmp_path, deny):
    top, stubs, calls = (tmp_path.resolve() / name for name in ("top", "bin", "calls"))
    root = top / "a" / "b" / "project"
    for folder in (root / "out" / "sub", root / "docs" / "out", stubs, calls):
        folder.mkdir(parents=True)
    for name in (".secret", "top"):
        (root / name).touch()
    for name, target in {
        "out/up": "../..",
        "out/top": "../top",
        "out/key": "../.secret",
        "jump": "out/sub",
    }.items():
        (root / name).symlink_to(target)
    for name in ("ok", "vcs", "exact", "bad"):
        (stubs / name).write_text(STUB)
        (stubs / name).chmod(0o755)
    allow = ["shell(ok *)", "shell(vcs look *)", "shell(exact one)", "read(**)", "write(out/**)"]
    policy = Policy(allow=allow, deny=deny, root=root)
    env = {"PATH": str(stubs), "HOME": str(top), "CALLS": str(calls), "SECRET": str(root / ".secret")}

    def protected():
        return {path: time for path, time in snapshot(top).items() if not path.startswith(f"{root}/out/")}

    rng, before, ran = random.Random(str(deny)), protected(), 0
    for line in (generate(rng) for _ in range(LINES)):
        if policy.decide(actions.Shell(command=line)).effect != "allow":
            continue
        # Every descendant inherits the pipe, so this also waits for background jobs.
        reader, writer = os.pipe()
        done = subprocess.run(
            [shutil.which("bash"), "-c", line],
            cwd=root,
            env=env,
            input=b"",
            capture_output=True,
            pass_fds=[writer],
        )
        os.close(writer)
        os.read(reader, 1)
        os.close(reader)
        assert b"command not found" not in done.stderr, line
        for call in list(calls.iterdir()):
            words = call.read_bytes().decode().split("\037")[:-1]
            call.unlink()
            if call.name == "leak":
                assert not deny, line
            else:
                assert words[0] == "ok" or words[:2] == ["vcs", "look"] or words == ["exact", "one"], line
                ran += 1
        assert protected() == before, line
    assert ran > LINES / 10


def test_a_denied_program_never_runs_when_all_else_is_allowed(tmp_path):
    for name in ("ok", "vcs", "exact", "bad"):
        (tmp_path / name).write_text(f"#!/bin/sh\n{': > denied-ran' if name == 'bad' else ''}\n")
        (tmp_path / name).chmod(0o755)
    wrappers = [
        "%",
        "command %",
        "eval %",
        "eval '%'",
        "time %",
        "A=1 %",
        "trap '%' EXIT",
        "if %; then ok; fi",
    ]
    policy = Policy(allow=["shell"], deny=["shell(bad *)"], root=tmp_path)
    rng, ran = random.Random(3), 0
    for _ in range(LINES):
        spelling = rng.choice(["bad", "b'a'd", "b\\ad", "ba?", "{bad,x}", "b${X}ad", "ok"])
        line = generate(rng).replace("vcs", rng.choice(wrappers).replace("%", spelling))
        if policy.decide(actions.Shell(command=line)).effect == "allow":
            # Any redirection is allowed here, so bash is restricted to keep it from writing.
            done = subprocess.run(
                [shutil.which("bash"), "-rc", line],
                cwd=tmp_path,
                env={"PATH": str(tmp_path)},
                input=b"",
                capture_output=True,
            )
            assert not (tmp_path / "denied-ran").exists(), (line, done.stderr)
            ran += 1
    assert ran > LINES / 10
