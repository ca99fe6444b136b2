"""What Copilot's tool calls and permission requests do, as actions.

The keys that are harmless are listed here. Any other may widen what an approval grants, so a call or a
request that has one is only named after its family, and no pattern matches it.
"""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NamedTuple

from handrail import actions
from handrail._transport.codec import pick
from handrail._util import _regex

if TYPE_CHECKING:
    from handrail.copilot._generated import ToolExecutionStartData as Start

log = logging.getLogger("handrail")


class _Builtin(NamedTuple):
    family: str
    subject: str
    """The argument that holds the command, the paths or the URL."""


# The runtime drops an argument that its tool lacks. So only a request's keys can widen an action, and the
# model cannot get a call past a rule or a callback for its kind by making an argument up.
_SHELL = _Builtin("shell", "command")
_SEARCH = _Builtin("read", "paths")
_BUILTINS = {
    "bash": _SHELL,
    "powershell": _SHELL,
    "view": _Builtin("read", "path"),
    "grep": _SEARCH,
    "rg": _SEARCH,
    "glob": _SEARCH,
    "create": _Builtin("write", "path"),
    "edit": _Builtin("write", "path"),
    "apply_patch": _Builtin("write", "input"),
    "web_fetch": _Builtin("fetch", "url"),
}

_NEEDS_HUMAN = (
    "managedApprovalRequired",
    "requestSandboxBypass",
    "requestSandboxPermissive",
    "sandboxPathGrant",
)


def _keys(harmless: str) -> frozenset[str]:
    """With those that any request may have, and those of the question about a path that may come first."""
    return frozenset(
        (
            *("kind", "toolCallId", "intention", "warning", "canOfferSessionApproval", "assistedApproval"),
            *("requestSandboxBypassReason", *_NEEDS_HUMAN, "accessKind", "paths", "readOnlyDirectories"),
            *("_permissionRequestSessionId", *harmless.split()),
        )
    )


_REQUEST_KEYS = {
    actions.Shell: _keys(
        "fullCommandText shellType resolvedWorkingDirectory commands commandSegments commandIdentifiers "
        "possiblePaths resolvedPaths possibleUrls hasWriteFileRedirection workingDirectory "
        "possiblePathOccurrences shellPathEffects"
    ),
    actions.Read: _keys("path resolvedPath"),
    actions.Write: _keys("fileName resolvedPath diff newFileContents fileEdits"),
    actions.Fetch: _keys("url redirectedFrom"),
    actions.ToolUse: _keys(
        "serverName toolName toolTitle toolDescription args toolArgs hookMessage readOnly skipPermission "
        "permissionRecommendation canOfferServerWideApproval"
    ),
}
_FAMILIES = {actions.Shell: "shell", actions.Read: "read", actions.Write: "write", actions.Fetch: "fetch"}

_PATCHED = _regex.lazy(r"^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to):(.+)", re.M)
_DIFF_ENDS = _regex.lazy(r"^--- a/(.+)\n\+\+\+ b/(.+)", re.M)


def _unknown(fields: Any, known: frozenset[str]) -> list[str]:
    if type(fields) is not dict or fields.keys() <= known:
        return []
    return [key for key, value in fields.items() if key not in known and value is not None]


def call_action(call: Start, cwd: str, own_tools: Collection[str]) -> actions.Action:
    """The action of a call as the model made it. One of `own_tools` may have a built-in one's name."""
    name, given, call_id = call.tool_name or "", call.arguments, call.tool_call_id
    if call.mcp_server_name or name in own_tools:
        return actions.ToolUse(
            name=call.mcp_tool_name or name,
            server=call.mcp_server_name,
            arguments={} if given is None else given,
            tool_call_id=call_id,
        )
    if tool := _BUILTINS.get(name):
        if action := _builtin_action(tool, call, cwd):
            return action
        name = tool.family
    return actions.ToolUse(name=name, arguments=given, builtin=True, tool_call_id=call_id)


def _builtin_action(tool: _Builtin, call: Start, cwd: str) -> actions.Action | None:
    given, call_id = call.arguments, call.tool_call_id
    subject = given.get(tool.subject) if type(given) is dict else given
    if tool is _SEARCH:
        subject = subject or pick(given, Any, "path") or cwd
        paths = [subject] if type(subject) is str else pick(subject, list[str])
        return actions.Read(paths=_within(cwd, paths), tool_call_id=call_id) if paths else None
    if type(subject) is not str or not subject:
        return None
    if tool is _SHELL:
        summary = pick(given, str, "description") or ""
        return actions.Shell(command=subject, shell=call.tool_name, summary=summary, tool_call_id=call_id)
    if tool.family == "fetch":
        return actions.Fetch(url=subject, tool_call_id=call_id)
    if call.tool_name == "apply_patch":
        paths = _within(cwd, [path.strip() for path in _PATCHED.findall(subject)])
        return actions.Write(paths=paths, diff=subject, tool_call_id=call_id) if paths else None
    kind = actions.Read if tool.family == "read" else actions.Write
    return kind(paths=_within(cwd, [subject]), tool_call_id=call_id)


def _within(cwd: str, paths: list[str]) -> tuple[str, ...]:
    """Absolute, as in a request. What `~` stands for is left to whoever judges the path."""
    return tuple(dict.fromkeys(path if path[:1] == "~" else os.path.join(cwd, path) for path in paths))


def action_of(request: Any, prompt: Any = None, call: Start | None = None) -> actions.Action:
    """The action of a permission.

    Args:
        request: Its `permissionRequest`.
        prompt: Its `promptRequest`.
        call: The start of the tool call that it is for, which tells what the request leaves out.
    """
    fields = request if isinstance(request, dict) else {}
    text = {key: value for key, value in fields.items() if type(value) is str}
    needs_human = any(map(fields.get, _NEEDS_HUMAN)) or (
        isinstance(prompt, dict) and any(map(prompt.get, _NEEDS_HUMAN))
    )
    common: dict[str, Any] = {
        "summary": text.get("intention") or text.get("toolDescription") or text.get("hookMessage") or "",
        "tool_call_id": text.get("toolCallId"),
        "needs_human": needs_human,
        "raw": request,
    }
    if action := _requested(request, text, prompt, call, common):
        known = _REQUEST_KEYS[type(action)]
        if not (unknown := _unknown(request, known) or (prompt and _unknown(prompt, known))):
            return action
        log.warning("No pattern matches a request of Copilot's with the unknown key %.80r", unknown[0])
        if family := _FAMILIES.get(type(action)):
            shown = {"request": request, "prompt": prompt, "arguments": call.arguments if call else None}
            return actions.ToolUse(name=family, arguments=shown, builtin=True, **common)
    return actions.Other(kind=text.get("kind") or "unknown", **common)


def _requested(
    request: Any, texts: dict[str, str], prompt: Any, call: Start | None, common: dict[str, Any]
) -> actions.Action | None:
    text = texts.get
    kind = text("kind")
    if kind == "path":
        paths = pick(request, tuple[str, ...], "paths")
        if paths and text("accessKind") == "read":
            return actions.Read(paths=paths, **common)
        if paths and text("accessKind") == "write":
            return actions.Write(paths=paths, **common)
    elif kind in ("shell", "commands") and (command := text("fullCommandText")):
        cwd = text("resolvedWorkingDirectory") or text("workingDirectory")
        return actions.Shell(command=command, cwd=cwd, shell=text("shellType"), **common)
    elif kind == "read" and (path := text("path")):
        return actions.Read(paths=_distinct(path, text("resolvedPath"), *_asked_paths(prompt)), **common)
    elif kind == "write" and (path := text("fileName")):
        if (others := _also_written(request, path)) is not None:
            paths = _distinct(path, *others, text("resolvedPath"), *_asked_paths(prompt))
            return actions.Write(paths=paths, diff=text("diff"), **common)
    elif kind == "url" and (url := text("url")):
        return actions.Fetch(url=url, **common)
    elif kind == "mcp" and (server := text("serverName")) and (name := text("toolName")):
        # Only the call has the server's own name for the tool. The request has the one that the model sees.
        if call and call.mcp_tool_name and call.tool_name == name:
            name = call.mcp_tool_name
        elif prompt is not request:
            name = pick(prompt, str, "toolName") or name.removeprefix(f"{server}-")
        return actions.ToolUse(name=name, server=server, arguments=pick(request, Any, "args") or {}, **common)
    elif kind == "custom-tool" and (name := text("toolName")):
        return actions.ToolUse(name=name, arguments=pick(request, Any, "args") or {}, **common)
    elif kind == "hook" and (name := text("toolName")):
        return actions.ToolUse(name=name, arguments=pick(request, Any, "toolArgs"), builtin=True, **common)
    return None


def _distinct(*paths: str | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, paths)))


def _asked_paths(prompt: Any) -> tuple[str, ...]:
    return pick(prompt, tuple[str, ...], "paths") or ()


def _also_written(request: Any, path: str) -> list[str | None] | None:
    """Where a moved file comes from, or `None` if that cannot be told. Runtime 1.0.89 says it in the diff."""
    if edits := pick(request, list, "fileEdits"):
        return [pick(edit, str, side, "path") for edit in edits for side in ("before", "after")]
    ends = _DIFF_ENDS.search(pick(request, str, "diff") or "")
    says_so = (pick(request, str, "intention") or "").startswith("Move")
    if ends and (says_so or (ends[1] != ends[2] and "dev/null" not in ends.groups())):
        return [f"/{ends[1]}" if path[0] == "/" else ends[1]]
    return None if says_so else []
