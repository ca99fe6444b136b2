import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from handrail.copilot import _install, _runtime
from handrail.copilot._install import install
from handrail.copilot._runtime import VERSION, current_platform, executable, find_runtime, install_dir
from handrail.errors import AgentNotFoundError, UnsupportedError

TARGET = current_platform()

STUB_NPM = """
import json, os, pathlib, sys, time
here = pathlib.Path(__file__).parent
with open(here / "calls", "a") as calls:
    print(json.dumps({"pid": os.getpid(), "arguments": sys.argv[1:]}), file=calls)
mode = os.environ.get("STUB_NPM")
if mode == "fail":
    sys.exit("npm error code E404")
if mode == "empty":
    sys.exit()
name = sys.argv[-1].rpartition("@")[0]
prefix = pathlib.Path(sys.argv[sys.argv.index("--prefix") + 1])
folder = prefix / "node_modules" / name / "prebuilds" / name.partition("copilot-sdk-")[2]
folder.mkdir(parents=True)
(folder / "copilot-runtime").write_text("half")
(here / "started").touch()
while mode == "wait" and not (here / "go").exists():
    time.sleep(0.01)
(folder / "copilot-runtime").write_text("whole")
"""


def program(path, source=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!{sys.executable}\n{source}")
    path.chmod(0o755)
    return path


def quiet(line):
    pass


@pytest.fixture
def npm(tmp_path, monkeypatch):
    """The folder of a stub npm, which is all of PATH."""
    folder = program(tmp_path / "bin" / "npm", STUB_NPM).parent
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("HANDRAIL_CACHE_DIR", str(tmp_path / "my cache"))
    monkeypatch.delenv("COPILOT_CLI_PATH", raising=False)
    monkeypatch.setattr(_install, "_PROGRESS_SECONDS", 0.01)
    return folder


def calls(npm):
    return [json.loads(line) for line in (npm / "calls").read_text().splitlines()]


def cached():
    return sorted(path.name for path in install_dir(TARGET, os.environ).parent.iterdir())


def test_the_order_of_the_search(tmp_path):
    env = {"PATH": str(tmp_path / "bin"), "HANDRAIL_CACHE_DIR": str(tmp_path)}
    with pytest.raises(AgentNotFoundError, match="handrail install copilot"):
        find_runtime(None, env)
    on_path = program(tmp_path / "bin" / "copilot")
    assert find_runtime(None, env) == on_path
    installed = program(executable(install_dir(TARGET, env), TARGET))
    assert find_runtime(None, env | {"COPILOT_CLI_PATH": ""}) == installed
    env["COPILOT_CLI_PATH"] = str(program(tmp_path / "named"))
    assert find_runtime(None, env) == tmp_path / "named"
    assert find_runtime(program(tmp_path / "given"), env) == tmp_path / "given"
    assert find_runtime("copilot", env) == on_path


@pytest.mark.parametrize(
    ("name", "problem"),
    [("missing", "does not exist"), ("bin", "is a folder"), ("text", "is not executable")],
)
def test_a_wrong_path_does_not_fall_through(tmp_path, name, problem):
    env = {"PATH": str(program(tmp_path / "bin" / "copilot").parent)}
    (tmp_path / "text").touch()
    with pytest.raises(AgentNotFoundError, match=f"`path`.*{problem}.*handrail install copilot"):
        find_runtime(tmp_path / name, env)
    with pytest.raises(AgentNotFoundError, match=f"COPILOT_CLI_PATH.*{problem}"):
        find_runtime(None, env | {"COPILOT_CLI_PATH": str(tmp_path / name)})


@pytest.mark.parametrize("given", ["./copilot", Path("./copilot"), "~/copilot"])
def test_a_relative_path_is_that_file_and_not_a_command(tmp_path, monkeypatch, given):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    env = {"PATH": str(program(tmp_path / "bin" / "copilot").parent)}
    here = program(tmp_path / "copilot")
    assert find_runtime(given, env) == here


@pytest.mark.parametrize(
    ("system", "env", "expected"),
    [
        ("linux", {"HOME": "/h"}, "/h/.cache/handrail"),
        ("linux", {"HOME": "/h", "XDG_CACHE_HOME": "/x"}, "/x/handrail"),
        ("linux", {"HOME": "/h", "XDG_CACHE_HOME": "relative"}, "/h/.cache/handrail"),
        ("linux", {"XDG_CACHE_HOME": "/x", "HANDRAIL_CACHE_DIR": "/mine"}, "/mine"),
        ("darwin", {"HOME": "/h"}, "/h/Library/Caches/handrail"),
        ("win32", {"LOCALAPPDATA": "/local"}, "/local/handrail/Cache"),
    ],
)
def test_the_cache_follows_the_platform(monkeypatch, system, env, expected):
    monkeypatch.setattr(sys, "platform", system)
    assert install_dir("p", env) == Path(expected, "copilot", f"{VERSION}-p")


@pytest.mark.parametrize(
    ("system", "machine", "libc", "expected"),
    [
        ("linux", "x86_64", "glibc", "linux-x64"),
        ("linux", "aarch64", "", "linuxmusl-arm64"),
        ("darwin", "arm64", "", "darwin-arm64"),
        ("win32", "AMD64", "", "win32-x64"),
        ("linux", "riscv64", "glibc", None),
        ("freebsd14", "amd64", "", None),
    ],
)
def test_platform_names(monkeypatch, system, machine, libc, expected):
    monkeypatch.setattr(sys, "platform", system)
    monkeypatch.setattr(_runtime.platform, "machine", lambda: machine)
    monkeypatch.setattr(_runtime.platform, "libc_ver", lambda: (libc, ""))
    assert current_platform() == expected


def test_installs_once_and_is_then_found(npm):
    path = install(quiet)
    assert path.read_text() == "whole"
    assert os.access(path, os.X_OK)
    assert find_runtime(None, os.environ) == path

    lines = []
    assert install(lines.append) == path
    assert lines == []
    [call] = calls(npm)
    assert "--ignore-scripts" in call["arguments"]
    assert call["arguments"][-1] == f"@github/copilot-sdk-{TARGET}@{VERSION}"
    assert cached() == [f"{VERSION}-{TARGET}"]


def test_a_copy_that_lost_its_program_is_replaced(npm):
    install(quiet).unlink()
    assert install(quiet).read_text() == "whole"
    assert cached() == [f"{VERSION}-{TARGET}"]


@pytest.mark.parametrize(("mode", "message"), [("fail", "(?s)exit status 1.*E404"), ("empty", "no runtime")])
def test_npm_fails(npm, monkeypatch, mode, message):
    monkeypatch.setenv("STUB_NPM", mode)
    with pytest.raises(AgentNotFoundError, match=message):
        install(quiet)
    assert cached() == []


def test_npm_is_missing(npm):
    (npm / "npm").unlink()
    with pytest.raises(AgentNotFoundError, match="needs `npm`"):
        install(quiet)


def test_the_platform_has_no_build(npm, monkeypatch):
    monkeypatch.setattr(_runtime.platform, "machine", lambda: "riscv64")
    with pytest.raises(UnsupportedError, match="riscv64"):
        install(quiet)


def test_the_cache_cannot_be_written(npm):
    Path(os.environ["HANDRAIL_CACHE_DIR"]).touch()
    with pytest.raises(AgentNotFoundError, match="HANDRAIL_CACHE_DIR"):
        install(quiet)


def test_an_interrupt_stops_npm_and_leaves_nothing(npm, monkeypatch):
    def interrupt(line):
        if (npm / "started").exists():
            assert "waiting for npm" in line
            raise KeyboardInterrupt

    monkeypatch.setenv("STUB_NPM", "wait")
    with pytest.raises(KeyboardInterrupt):
        install(interrupt)
    assert cached() == []
    with pytest.raises(ProcessLookupError):
        os.kill(calls(npm)[0]["pid"], 0)


def test_a_killed_run_is_not_found_and_is_swept_by_the_next(npm):
    source = f"""
import os, signal
from handrail.copilot import _install
_install._PROGRESS_SECONDS = 0.01
_install.install(lambda line: os.path.exists({str(npm / "started")!r}) and os.killpg(0, signal.SIGKILL))
"""
    subprocess.run(
        [sys.executable, "-c", source], env=os.environ | {"STUB_NPM": "wait"}, start_new_session=True
    )
    [leftover] = cached()
    assert "staging" in leftover
    with pytest.raises(AgentNotFoundError):
        find_runtime(None, os.environ)
    assert install(quiet).read_text() == "whole"
    assert cached() == [f"{VERSION}-{TARGET}"]


def test_a_slow_run_stops_when_another_finishes(npm, monkeypatch):
    waiting = threading.Event()
    monkeypatch.setenv("STUB_NPM", "wait")
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(install, lambda line: (npm / "started").exists() and waiting.set())
        waiting.wait()
        monkeypatch.delenv("STUB_NPM")
        path = install(quiet)
        assert slow.result() == path
    assert path.read_text() == "whole"
    assert cached() == [f"{VERSION}-{TARGET}"]


def test_runs_that_finish_together(npm, monkeypatch):
    def release(line):
        if (npm / "started").exists() and (npm / "calls").read_text().count("\n") == 4:
            (npm / "go").touch()

    monkeypatch.setenv("STUB_NPM", "wait")
    with ThreadPoolExecutor(4) as pool:
        [path] = set(pool.map(install, [release] * 4))
    assert path.read_text() == "whole"
    assert cached() == [f"{VERSION}-{TARGET}"]
