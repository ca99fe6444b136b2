"""Reads a policy file."""

import difflib
import tomllib
from pathlib import Path
from typing import Any

from handrail.errors import PolicyError
from handrail.policy._paths import expand_home

_VERSION = 1
_LISTS = ("allow", "ask", "deny")
_KEYS = (*_LISTS, "audit", "version")


def read_settings(path: Path) -> dict[str, Any]:
    """The file's settings, as arguments for `Policy`."""
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise PolicyError(f"Cannot read the file: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise PolicyError("The file is not in UTF-8. Save it with that encoding.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise PolicyError(f'Not valid TOML: {error}. A line looks like: allow = ["shell(ls *)"]') from None
    if (version := settings.pop("version", _VERSION)) != _VERSION:
        raise PolicyError(f"version = {version!r}, but this handrail reads only version = {_VERSION}.")
    for key, value in settings.items():
        if key not in _KEYS:
            close = difflib.get_close_matches(key.lower(), _KEYS, 1)
            hint = (
                f"Did you mean {close[0]!r}?"
                if close and not isinstance(value, dict)
                else f"The keys, all at the top level, are {', '.join(_KEYS)}."
            )
            raise PolicyError(f"Unknown key {key!r}. {hint}")
        if key in _LISTS and not isinstance(value, list):
            raise PolicyError(f'{key} must be a list of rules, such as {key} = ["shell(ls *)"].')
    if "audit" in settings:
        if not isinstance(settings["audit"], str) or not settings["audit"]:
            raise PolicyError('audit must be a path, such as audit = "audit.jsonl".')
        settings["audit"] = path.parent / expand_home(settings["audit"])
    return settings
