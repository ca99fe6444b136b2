"""A session's settings, and a prompt, in their form on the wire."""

import errno
import os
import uuid
from pathlib import Path
from typing import Any

from handrail._core.seam import Setup
from handrail._util._options import given
from handrail.copilot import _hook_calls, _mcp
from handrail.copilot._options import CustomAgent, Sandbox, SessionOptions, Sources, SystemMessage
from handrail.copilot._provider import Provider
from handrail.events import ElicitationRequest
from handrail.tools import Tool

_ISOLATED = {
    "enableSessionTelemetry": False,
    "enableOnDemandInstructionDiscovery": False,
    "enableHostGitOperations": False,
    "enableSessionStore": False,
    "skipEmbeddingRetrieval": True,
    "embeddingCacheStorage": "in-memory",
    "mcpOAuthTokenStorage": "in-memory",
    "customAgentsLocalOnly": True,
    "isExperimentalMode": False,
    "memory": {"enabled": False},
}
ISOLATED_UPDATE = {
    "skipCustomInstructions": True,
    "coauthorEnabled": False,
    "manageScheduleEnabled": False,
    "installedPlugins": [],
    "includedBuiltinSkills": [],
}
"""The part of isolation that only `session.options.update` takes."""
_ISOLATED_TOOLS = ("custom:*", "mcp:*", "builtin:ask_user", "builtin:exit_plan_mode", "builtin:skill")
_UNCHANGED = SystemMessage()


def create_params(
    setup: Setup, options: SessionOptions, provider: Provider | None, model: str | None
) -> dict[str, Any]:
    if options.provider or options.github_token or options.github_token_provider:
        provider = options.provider
    if setup.resume and options.session_id not in (None, setup.resume):
        raise ValueError(f"session_id is {options.session_id!r}, but resume is {setup.resume!r}")
    available = options.available_tools
    tools = [
        _tool(t)
        for t in setup.tools
        # Runtime 1.0.89 does not apply its filters to a client's tools.
        if (available is None or _lists(available, t.name)) and not _lists(options.excluded_tools, t.name)
    ]
    params = given(
        model=setup.model or (options.provider and options.provider.model_id) or model,
        provider=provider._wire() if provider else None,
        requestElicitation=ElicitationRequest in setup.kinds,
        hooks=not setup.kinds.isdisjoint(_hook_calls.KINDS.values()) or None,
        tools=tools or None,
        systemMessage=_system_message(options, setup.instructions),
        mcpServers=_mcp.wire(setup.mcp_servers),
    )
    return params | (_OF_DEFAULTS if setup.options is None else _of_options(options))


def of_guest(params: dict[str, Any]) -> dict[str, Any]:
    """What belongs to one client. Any other option would change the session for its owner."""
    return {key: params[key] for key in ("tools", "commands", "hooks") if key in params}


def add_directories(params: dict[str, Any], cwd: Path, options: SessionOptions) -> None:
    """These come last, since a resume may have to ask for its `cwd`."""
    params.setdefault("workingDirectory", str(cwd))
    if folders := options.additional_directories:
        params["additionalDirectories"] = [_folder(cwd / it, "additional_directories") for it in folders]


def _of_options(options: SessionOptions) -> dict[str, Any]:
    """The parameters that depend on nothing else."""
    available = options.available_tools
    params = given(
        clientName="handrail",
        sessionId=options.session_id,
        gitHubToken=options.github_token,
        gitHubTokenProviderRegistrationId=str(uuid.uuid4()) if options.github_token_provider else None,
        reasoningEffort=options.reasoning_effort,
        streaming=True,
        includeSubAgentStreamingEvents=True,
        requestPermission=True,
        commands=[{"name": c.name, "description": c.description} for c in options.commands] or None,
        availableTools=_ISOLATED_TOOLS if available is None and options.isolated else available,
        excludedTools=options.excluded_tools,
        toolFilterPrecedence="excluded",
        disabledMcpServers=options.disabled_mcp_servers or None,
        envValueMode="direct",
        customAgents=[_custom_agent(agent) for agent in options.agents] or None,
        agent=options.agent,
        sandboxConfig=_sandbox(options.sandbox) if options.sandbox else None,
        enableFileChangeTracking=options.track_file_changes or None,
        **_sources(options.sources),
    )
    if not _can_view(params.get("availableTools"), options):
        params["largeOutput"] = {"enabled": False}  # or a long result is replaced by the path of a file
    if options.max_ai_credits is not None:
        params["sessionLimits"] = {"maxAiCredits": options.max_ai_credits}
    if compaction := options.compaction:
        params["infiniteSessions"] = given(
            enabled=True,
            backgroundCompactionThreshold=compaction.start_at,
            bufferExhaustionThreshold=compaction.block_at,
        )
    if managed := options.managed_settings:
        rules = given(allow=managed.allow or None, ask=managed.ask or None, deny=managed.deny or None)
        params["managedSettings"] = {"permissions": rules}
    if options.isolated:
        params |= _ISOLATED | {"enableSkills": bool(options.sources.skills or options.sources.plugins)}
    return params | dict(options.extra)


def _tool(tool: Tool) -> dict[str, Any]:
    return {
        "name": tool.name,
        "description": tool.description,
        "parameters": dict(tool.schema),
        "skipPermission": True,  # which is the loop's business, the same on every agent
        "overridesBuiltInTool": True,  # or a clash fails every turn, even with a built-in that is excluded
    }


def _lists(patterns: tuple[str, ...] | None, name: str, source: str = "custom") -> bool:
    return patterns is not None and not {name, f"{source}:{name}", f"{source}:*"}.isdisjoint(patterns)


def _can_view(available: tuple[str, ...] | None, options: SessionOptions) -> bool:
    """Whether every agent of the session is offered the tool that opens a file."""
    offers = (available, *(agent.tools for agent in options.agents))
    offered = all(names is None or _lists(names, "view", "builtin") for names in offers)
    return offered and not _lists(options.excluded_tools, "view", "builtin")


def _system_message(options: SessionOptions, instructions: str | None) -> dict[str, Any] | None:
    message = options.system_message or _UNCHANGED
    if message.replace is not None:
        return {"mode": "replace", "content": "\n\n".join(filter(None, [message.replace, instructions]))}
    sections: dict[str, Any] = {"environment_context": {"action": "remove"}} if options.isolated else {}
    for name, change in message.sections.items():
        if isinstance(change, str):
            sections[name] = {"action": "replace", "content": change}
        else:
            sections[name] = {"action": "transform" if change else "remove"}
    if sections:
        return given(mode="customize", sections=sections, content=instructions)
    return {"mode": "append", "content": instructions} if instructions else None


def _folder(path: str | Path, option: str) -> str:
    """The runtime passes over one that is missing."""
    if not os.path.isdir(path):
        raise FileNotFoundError(errno.ENOENT, f"No such folder for {option}", str(path))
    return os.path.abspath(path)


def _sources(sources: Sources) -> dict[str, Any]:
    for path in (*sources.skills, *sources.instructions, *sources.plugins):
        _folder(path, "Sources")
    return {
        "skillDirectories": sources.skills or None,
        "instructionDirectories": sources.instructions or None,
        "pluginDirectories": sources.plugins or None,
        "disabledSkills": sources.disabled_skills or None,
        "enableConfigDiscovery": sources.discover,
        "enableFileHooks": sources.file_hooks,  # left out, a repository's own commands run unasked
    }


def _custom_agent(agent: CustomAgent) -> dict[str, Any]:
    return given(
        name=agent.name,
        prompt=agent.prompt,
        description=agent.description,
        tools=agent.tools,
        model=agent.model,
        skills=agent.skills or None,
        mcpServers=_mcp.wire(agent.mcp_servers),
    )


def _sandbox(sandbox: Sandbox) -> dict[str, Any]:
    files = {
        "readwritePaths": sandbox.writable,
        "readonlyPaths": sandbox.readable,
        "deniedPaths": sandbox.denied,
    }
    network = {"allowOutbound": sandbox.network, "allowLocalNetwork": sandbox.network}
    return {
        "enabled": True,
        "addCurrentWorkingDirectory": True,
        "allowBypass": False,
        "userPolicy": {"filesystem": files, "network": network},
    }


def response_format(schema: dict[str, Any] | None) -> dict[str, Any] | None:
    """Providers take only an object as the root, and `strict` only a subset of JSON Schema."""
    if schema is None or schema.get("type") != "object":
        return None
    return {"type": "json_schema", "jsonSchema": {"name": "answer", "schema": schema, "strict": False}}


_OF_DEFAULTS = _of_options(SessionOptions())
