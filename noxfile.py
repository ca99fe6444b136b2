"""The whole check, the same locally and in CI. docs/development.md lists the sessions."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nox
import nox.command

nox.needs_version = ">=2026.10"
nox.options.default_venv_backend = "uv|virtualenv"
nox.options.error_on_missing_interpreters = True

PROJECT = nox.project.load_toml("pyproject.toml")
PYTHONS = ["3.11", "3.12", "3.13"]
EVERYTHING = ".[cli,otel,prices,ws]"
AGENTS = Path(".nox/agents").absolute()
NPM_OPTIONS = [
    "--ignore-scripts",
    "--no-audit",
    "--no-fund",
    "--no-package-lock",
    "--save-exact",
    "--loglevel=error",
]
NPM_AGENTS = ["@github/copilot@1.0.102", "opencode-ai@1.18.33"]
NODE_ACP_AGENTS = ["@google/gemini-cli@0.72.0", "@qwen-code/qwen-code@0.24.4"]
VIBE = "mistral-vibe==3.0.2"
ZEROCLAW, RUST = "0.8.7", "1.96"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "handrail-dev")
OFFICIAL_SDK = "github-copilot-sdk==1.0.28"
CODEX_SDK = "openai-codex==0.167.0"
PARALLEL = ["-n", "auto", "--maxprocesses", "4", "--dist", "worksteal"]
APART = "acp_agents or browser or fleet or packaging"
"""The marks of the tests that have sessions of their own."""


def group(*names):
    return nox.project.dependency_groups(PROJECT, *names)


def install(session, *groups):
    """The package as users get it, built into a wheel, and the tools of these dependency groups."""
    rebuild = ["--reinstall-package=handrail"] if session.venv_backend == "uv" else []
    session.install(*rebuild, EVERYTHING, *group(*groups))


def install_agents(session):
    """Fetch the real agents with npm, and tell the tests where they are."""
    if not session.run("npm", "install", "--prefix", str(AGENTS), *NPM_OPTIONS, *NPM_AGENTS, external=True):
        return  # with --install-only
    cache = {"HANDRAIL_CACHE_DIR": str(AGENTS)}
    for agent, variable in {"copilot": "RUNTIME", "claude": "CLAUDE", "codex": "CODEX"}.items():
        output = session.run("handrail", "install", agent, env=cache, silent=True)
        session.env[f"HANDRAIL_TEST_{variable}"] = output.splitlines()[-1]
    modules = AGENTS / "node_modules"
    session.env.update(
        {
            "HANDRAIL_TEST_CLI": str(modules / ".bin" / "copilot"),
            "HANDRAIL_TEST_OPENCODE": str(
                min(modules.glob("opencode-*-*/bin/opencode*"), key=lambda p: len(str(p)))
            ),
        }
    )


def install_acp_agents(session):
    """Fetch Gemini CLI, Qwen Code and Mistral Vibe, with the Node 22 and the Python 3.12 that they need."""
    root = AGENTS / "acp"
    tools, vibe = root / "tools/bin", root / "vibe/bin"
    if not (tools / "node").exists():
        create = ["create", "--yes", "--quiet", "--prefix", str(tools.parent), "--channel", "conda-forge"]
        session.run("micromamba", *create, "nodejs=22", "python=3.12", "uv", external=True)
    session.env["PATH"] = os.pathsep.join([str(tools), os.environ["PATH"]])
    session.run("npm", "install", "--prefix", str(root), *NPM_OPTIONS, *NODE_ACP_AGENTS, external=True)
    if not vibe.exists():
        session.run(tools / "uv", "venv", "--quiet", "--python", tools / "python", vibe.parent, external=True)
    session.run(tools / "uv", "pip", "install", "--quiet", "--python", vibe / "python", VIBE, external=True)
    session.env["HANDRAIL_TEST_VIBE"] = str(vibe / "vibe-acp")
    for name in ("gemini", "qwen"):
        session.env[f"HANDRAIL_TEST_{name.upper()}"] = str(root / "node_modules/.bin" / name)


def cargo(session):
    """The command for a cargo that is new enough. If the one on PATH is not, another is installed."""
    if shutil.which("cargo"):
        said = subprocess.run(["cargo", "--version"], capture_output=True, text=True).stdout
        version = re.match(r"cargo (\d+)\.(\d+)", said)
        if version and [*map(int, version.groups())] >= [*map(int, RUST.split("."))]:
            return ["cargo"]
    if not shutil.which("micromamba"):
        session.error(f"ZeroClaw needs Rust {RUST} or later. Put its cargo, or micromamba, on PATH.")
    prefix = CACHE / "rust"
    if not any(prefix.glob(f"conda-meta/rust-{RUST}.*")):
        create = ["create", "--yes", "--quiet", "--prefix", str(prefix), "--channel", "conda-forge"]
        session.run_install("micromamba", *create, f"rust={RUST}", external=True)
    return ["micromamba", "run", "--prefix", str(prefix), "cargo"]


def install_zeroclaw(session):
    """Install the makers' crate once, outside the checkout. Unoptimised and bare, it compiles fastest."""
    root = CACHE / f"zeroclaw-{ZEROCLAW}"
    program = root / "bin" / "zeroclaw"
    if not program.exists():
        crate = ["zeroclaw", "--version", ZEROCLAW, "--locked", "--bin", "zeroclaw", "--root", str(root)]
        bare = ["--debug", "--no-default-features", "--features", "agent-runtime"]
        env = {"CARGO_PROFILE_DEV_DEBUG": "0", "CARGO_INCREMENTAL": "0"}
        session.run_install(*cargo(session), "install", "--force", *crate, *bare, env=env, external=True)
    return str(program)


def pytest(session, *arguments):
    install_agents(session)
    # Compiled once rather than in each of the many interpreters that the tests start.
    session.env["PYTHONDONTWRITEBYTECODE"] = None
    command = ["python", "-m", "pytest", "-q", *arguments, *session.posargs]
    try:
        session.run(*command)
    except nox.command.CommandFailed as failure:
        if not os.environ.get("CI") or failure.return_code != 1:
            raise
        again = [*command, "-n", "0", "--last-failed"]
        listing = [*again, "--collect-only", "-m", "not agent_race"]
        if "::" in session.run(*listing, silent=True, success_codes=[0, 5]):
            raise
        session.warn("Only tests marked agent_race failed. Running these once more:")
        session.run(*again, "-vv")


def without_agents(session, *arguments):
    install(session, "test")
    session.env["PYTHONDONTWRITEBYTECODE"] = None
    # Many of these wait for a timeout, so more workers than cores pay.
    chosen = [*PARALLEL, "-n", "3", "-m", f"not (real_agent or repeat or {APART})"]
    session.run("python", "-m", "pytest", "-q", *chosen, *arguments, *session.posargs)


@nox.session
def lint(session):
    """Ruff on all code; strict mypy on the source, for three platforms; the layering."""
    session.install("--editable", EVERYTHING, *group("lint"))
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    for platform in ("linux", "darwin", "win32"):
        session.run("mypy", "--platform", platform)
    session.run("lint-imports")


@nox.session
def tests(session):
    """The tests, on the built package and the real agents, with recordings in place of ZeroClaw."""
    install(session, "test")
    pytest(session, *PARALLEL, "-m", f"not (repeat or {APART})")
    session.log("Left out: the same tests on a second program or on trio. Run `nox -s repeats`.")


@nox.session(default=False)
def repeats(session):
    """The slow tests over again: on the full Copilot CLI, on OpenCode, and on trio."""
    install(session, "test")
    pytest(session, *PARALLEL, "-m", f"repeat and not ({APART})")


@nox.session(default=False)
def quick(session):
    """The tests that need nothing but Python packages, on asyncio, with faults in three of the protocols."""
    shell_tools = "against_bash or for_real or real_program"
    over_again = "trio or 500_sessions or (faults and (zeroclaw or codex))"
    without_agents(session, "-k", f"not ({shell_tools} or {over_again})")


@nox.session(default=False)
def coverage(session):
    """Branch coverage of the core, from its tests that need no agent."""
    report = ["--cov=handrail._core", "--cov-branch", "--cov-report=term-missing:skip-covered"]
    slow = "policy or console or zeroclaw or codex or 500_sessions"
    wanted = "test_unasked or (zeroclaw and (test_exchanges or test_sessions))"
    without_agents(session, *report, "-k", f"not ({slow}) or {wanted}")


@nox.session
def packaging(session):
    """The demo from a wheel and from a git URL, on the base install."""
    install(session, "test")
    pytest(session, "-m", "packaging")


@nox.session
def docs(session):
    """Build the manual into site/, failing on any warning."""
    session.install(*group("docs"))
    session.run("zensical", "build", "--clean", "--strict", "--config-file", ".zensical.toml")


@nox.session(default=False)
def zeroclaw(session):
    """ZeroClaw's tests and the conformance suite on the real daemon: ZEROCLAW_BIN, or else the pinned one."""
    install(session, "test")
    session.env["ZEROCLAW_BIN"] = os.environ.get("ZEROCLAW_BIN") or install_zeroclaw(session)
    pytest(session, *PARALLEL, "-k", "zeroclaw", "--ignore", "tests/faults")


@nox.session(default=False)
def acp_agents(session):
    """The ACP presets on OpenCode, Gemini CLI, Qwen Code and Mistral Vibe. It needs micromamba."""
    install(session, "test")
    install_acp_agents(session)
    pytest(session, "-n", "2", "-m", "acp_agents", "tests/acp")


@nox.session(default=False)
def browser(session):
    """The web example in Chromium, which must be on PATH."""
    install(session, "test", "browser")
    pytest(session, "-m", "browser")


@nox.session(default=False)
def fleet(session):
    """The fleet example on a Temporal server: `temporal` from PATH, or else through micromamba."""
    install(session, "test", "fleet")
    if not shutil.which("temporal"):
        prefix = Path(session.cache_dir, "temporal").absolute()
        if not prefix.exists():
            create = ["create", "--yes", "--quiet", "--prefix", str(prefix), "--channel", "conda-forge"]
            session.run("micromamba", *create, "temporalio-cli", external=True)
        session.env["PATH"] = os.pathsep.join([os.environ["PATH"], str(prefix / "bin")])
    pytest(session, "-m", "fleet")


@nox.session(default=False, venv_backend="uv")
def windows(session):
    """The tests that bear on the platform, on Windows' Python under Wine. Needs `wine` and `micromamba`."""
    scratch = Path(session.create_tmp()).absolute()
    prefix = scratch / "python"
    if not (prefix / "python.exe").exists():
        create = ["create", "--yes", "--quiet", "--prefix", str(prefix), "--channel", "conda-forge"]
        programs = [f"python={PYTHONS[0]}", "nodejs=22"]
        session.run("micromamba", *create, "--platform", "win-64", *programs, external=True)
    platform = ["--python-platform", "windows", "--python-version", PYTHONS[0]]
    target = ["--target", str(prefix / "Lib" / "site-packages"), "--reinstall-package=handrail"]
    session.install(*platform, *target, EVERYTHING, *group("windows"))
    session.env.update(
        WINEPREFIX=str(scratch / "wine"),
        WINEPATH=f"Z:{prefix};Z:{prefix}/Library/bin".replace("/", "\\"),
        WINEDEBUG="-all",
        WINEDLLOVERRIDES="mscoree,mshtml,winemenubuilder.exe=",  # no offer to download .NET or a browser
        LC_ALL="C.UTF-8",  # or Wine cannot store every file name
        PYTHONDONTWRITEBYTECODE=None,
        PYTHONPATH=None,
    )
    session.run("wine", "winecfg", "-v", "win10", external=True)  # Node.js refuses an older one
    # Under Wine, Python does not start if its output is a file.
    piped = ["bash", "-o", "pipefail", "-c", 'wine python -m pytest "$@" </dev/null 2>&1 | cat', "-"]
    chosen = ["-p", "tests.windows.wine", "@tests/windows/files.txt"]
    session.run(*piped, "-q", "-rsfE", *chosen, *session.posargs, external=True)


@nox.session(default=False, python=PYTHONS)
def matrix(session):
    """The tests on each supported Python."""
    tests(session)


@nox.session(default=False, venv_backend="micromamba", python=PYTHONS[-1])
def newest(session):
    """The core and the event loops on the newest Python, whose asyncio has more ways to run a task."""
    without_agents(session, "tests/core", "tests/faults/test_event_loops.py")


@nox.session(default=False, python=PYTHONS[0])
def lowest(session):
    """The tests at the lowest versions that the package declares."""
    project = PROJECT["project"]
    declared = project["dependencies"] + [
        d for extra in project["optional-dependencies"].values() for d in extra
    ]
    floors = [
        requirement.split(",")[0].replace(">=", "==") for requirement in declared if ">=" in requirement
    ]
    session.install(EVERYTHING, *floors, *group("test"))
    pytest(session, *PARALLEL, "-m", f"not (repeat or {APART})")


@nox.session(default=False)
def bench(session):
    """handrail beside GitHub's SDK, a policy verdict, and the time to notice faults. Use a quiet machine."""
    install(session, "test")
    install_agents(session)
    session.env["PYTHONDONTWRITEBYTECODE"] = None
    with tempfile.TemporaryDirectory() as official:
        python = str(Path(official, "bin", "python"))
        session.run("python", "-m", "venv", official)
        session.run(python, "-m", "pip", "install", "--quiet", OFFICIAL_SDK, external=True)
        session.run("python", "-m", "tests.benchmarks.compare", python, *session.posargs)
    session.run("python", "tests/benchmarks/policy.py")
    session.run("python", "-m", "tests.benchmarks.faults")
    session.run("python", "-m", "tests.benchmarks.inbox")
    session.notify("bench_claude")
    session.notify("bench_codex")


@nox.session(default=False)
def bench_claude(session):
    """handrail beside Anthropic's SDK. `bench` runs it too."""
    install(session, "test")
    session.run("python", "-m", "tests.benchmarks.claude")


@nox.session(default=False)
def bench_codex(session):
    """handrail beside OpenAI's SDK. `bench` runs it too."""
    install(session, "test")
    with tempfile.TemporaryDirectory() as official:
        python = str(Path(official, "bin", "python"))
        session.run("python", "-m", "venv", official)
        session.run(python, "-m", "pip", "install", "--quiet", CODEX_SDK, external=True)
        session.run("python", "-m", "tests.benchmarks.codex", python)


@nox.session(default=False)
def soak(session):
    """Ten minutes of faults with flat memory; 2,000 disturbed turns on Copilot; 300 kills of a service."""
    install(session, "test")
    session.run("python", "-m", "tests.benchmarks.soak", *session.posargs)
    install_agents(session)
    session.run("python", "-m", "tests.benchmarks.soak_copilot")
    session.run("python", "-m", "tests.benchmarks.kills")


@nox.session(default=False)
def codegen(session):
    """Write the classes of Copilot's payloads again, from the schema of the pinned CLI."""
    session.install(".", *group("lint"))
    install_agents(session)
    with tempfile.TemporaryDirectory() as home:
        # The CLI unpacks itself, schemas included, on its first start.
        env = {"HOME": home, "PATH": os.environ["PATH"], "COPILOT_AUTO_UPDATE": "false"}
        subprocess.run([session.env["HANDRAIL_TEST_CLI"], "--help"], env=env, check=True, capture_output=True)
        schema = next(Path(home).rglob("session-events.schema.json"))
        session.run("python", "sdk/codegen/copilot_events.py", str(schema), "sdk/handrail/copilot/_generated")


if __name__ == "__main__":
    sys.exit(nox.main())
