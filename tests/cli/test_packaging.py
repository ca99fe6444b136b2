"""The base install, in a fresh environment outside the checkout. It needs the package index."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(600)]

ROOT = Path(__file__).parents[2]


def call(*command, **options):
    subprocess.run(command, check=True, **options)


def wheel(python, scratch):
    call(python, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", scratch, ROOT)
    [built] = scratch.glob("handrail-*.whl")
    return built


def git_url(_python, scratch):
    """A repository of the files as they are now, committed or not."""
    listed = subprocess.check_output(["git", "ls-files", "-zco", "--exclude-standard"], cwd=ROOT, text=True)
    for name in filter(lambda name: (ROOT / name).is_file(), listed.split("\0")):
        (scratch / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, scratch / name)
    git = ["git", "-C", scratch, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Snapshot"]):
        call(*git, *step, env={"PATH": os.environ["PATH"]})
    return f"git+{scratch.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_demo_runs_and_a_missing_extra_is_named(source, tmp_path, env, work):
    call(sys.executable, "-m", "venv", tmp_path / "venv")
    python, handrail = tmp_path / "venv/bin/python", tmp_path / "venv/bin/handrail"
    (tmp_path / "source").mkdir()
    call(python, "-m", "pip", "install", "--quiet", source(python, tmp_path / "source"), cwd=work)

    def run(*command):
        return subprocess.run(command, capture_output=True, encoding="utf-8", env=env, cwd=work)

    assert "No module named 'rich'" in run(python, "-c", "import rich").stderr
    demo = run(handrail, "demo")
    assert demo.returncode == 0, demo.stdout + demo.stderr
    assert "All 8 effects checked" in demo.stdout

    for arguments, extra in [
        (["run", "Go"], "cli"),
        (["policy", "check", "--allow", "shell", "ls"], "policy"),
    ]:
        done = run(handrail, *arguments)
        assert done.returncode == 2
        assert done.stderr.startswith(f"handrail: This needs handrail's {extra!r} extra")
    assert "'cli' extra" in run(python, "-c", "from handrail.console import Console").stderr
