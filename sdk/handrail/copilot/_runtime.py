"""Where the Copilot runtime is. Nothing here downloads; `_install` does, when the user asks."""

from __future__ import annotations

import os
import platform
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from handrail.errors import AgentNotFoundError

VERSION = "1.0.15"
"""The pinned version of the npm package `@github/copilot-sdk-<platform>`."""

_ARCHITECTURES = {"x86_64": "x64", "amd64": "x64", "aarch64": "arm64", "arm64": "arm64"}
_HOW_TO_INSTALL = "run `handrail install copilot`"


def find_runtime(path: str | os.PathLike[str] | None, environ: Mapping[str, str]) -> Path:
    """The program to start: `path`, else `COPILOT_CLI_PATH`, else our installed copy, else `copilot` on PATH.

    The result is absolute, so it holds in any working directory.

    Raises:
        AgentNotFoundError: There is none, or the one that was named is not a program.
    """
    if path is not None:
        # A bare string may be a command on PATH. A `Path` is always a file: it drops a leading `./`.
        return _named(
            path if isinstance(path, str) else os.path.abspath(os.path.expanduser(path)), "`path`", environ
        )
    if named := environ.get("COPILOT_CLI_PATH"):
        return _named(named, "COPILOT_CLI_PATH", environ)
    if target := current_platform():
        installed = executable(install_dir(target, environ), target)
        if os.path.isfile(installed):
            return installed
    if found := _which("copilot", environ):
        return found
    raise AgentNotFoundError(
        f"The Copilot runtime was not found. To get it, {_HOW_TO_INSTALL}. "
        "To use a copy of your own, put `copilot` on PATH or set COPILOT_CLI_PATH."
    )


def current_platform() -> str | None:
    """GitHub's name for this platform, such as `linux-x64`, or `None` if it has no build."""
    system: str = sys.platform
    architecture = _ARCHITECTURES.get(platform.machine().lower())
    if architecture is None or system not in ("linux", "darwin", "win32"):
        return None
    if system == "linux" and platform.libc_ver()[0] != "glibc":
        system = "linuxmusl"
    return f"{system}-{architecture}"


def install_dir(target: str, environ: Mapping[str, str]) -> Path:
    """The folder of our copy of the package. It exists only once it is complete."""
    return _cache_dir(environ).absolute() / "copilot" / f"{VERSION}-{target}"


def executable(package: Path, target: str) -> Path:
    """The runtime inside an unpacked package."""
    return package / "prebuilds" / target / f"copilot-runtime{'.exe' if target.startswith('win32') else ''}"


def _cache_dir(environ: Mapping[str, str]) -> Path:
    if chosen := environ.get("HANDRAIL_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    system: str = sys.platform
    home = Path(environ.get("USERPROFILE" if system == "win32" else "HOME") or os.path.expanduser("~"))
    if system == "win32":
        return Path(environ.get("LOCALAPPDATA") or home / "AppData" / "Local") / "handrail" / "Cache"
    # The XDG specification says to ignore a relative path.
    if os.path.isabs(xdg := environ.get("XDG_CACHE_HOME", "")):
        return Path(xdg) / "handrail"
    return home / ("Library/Caches" if system == "darwin" else ".cache") / "handrail"


def _named(name: str, source: str, environ: Mapping[str, str]) -> Path:
    expanded = os.path.expanduser(name)
    if found := _which(expanded, environ):
        return found
    if not os.path.dirname(expanded):
        problem = "is not a command on PATH"
    elif os.path.isdir(expanded):
        problem = "is a folder, not a program"
    else:
        problem = "is not executable" if os.path.exists(expanded) else "does not exist"
    raise AgentNotFoundError(
        f"{source} names {name!r} as the Copilot runtime, but that {problem}. "
        f"Correct it, or leave it out and {_HOW_TO_INSTALL}."
    )


def _which(command: str, environ: Mapping[str, str]) -> Path | None:
    found = shutil.which(command, path=environ.get("PATH", os.defpath))
    return Path(found).absolute() if found else None
