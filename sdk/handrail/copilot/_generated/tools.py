"""Copilot's event payloads. Written by sdk/codegen/copilot_events.py from the schema: do not edit."""

from typing import Any

import msgspec

from handrail.copilot._generated.turns import (
    AssistantUsageCopilotUsage,
    FusionAttribution,
    ModelProviderRef,
    UsageAccountingIdentity,
)
from handrail.copilot._payload_parts import Payload


class AssistantToolCallDeltaData(Payload, frozen=True, kw_only=True):
    tool_call_id: str
    tool_name: str | None = None
    tool_type: str | None = None
    input_delta: str


class ExternalToolCompletedData(Payload, frozen=True, kw_only=True):
    request_id: str


class ExternalToolRequestedData(Payload, frozen=True, kw_only=True):
    request_id: str
    session_id: str
    tool_call_id: str
    tool_name: str
    provider_id: str | None = None
    arguments: Any = None
    working_directory: str | None = None
    traceparent: str | None = None
    tracestate: str | None = None


class HookEndError(Payload, frozen=True, kw_only=True):
    message: str
    stack: str | None = None
    source: str | None = None


class HookEndData(Payload, frozen=True, kw_only=True):
    hook_invocation_id: str
    hook_type: str
    output: Any = None
    success: bool
    error: HookEndError | None = None
    parent_tool_call_id: str | None = None


class HookProgressData(Payload, frozen=True, kw_only=True):
    message: str
    temporary: bool | None = None


class HookStartData(Payload, frozen=True, kw_only=True):
    hook_invocation_id: str
    hook_type: str
    input: Any = None
    parent_tool_call_id: str | None = None


class PermissionRecoveryAttempt(Payload, frozen=True, kw_only=True):
    attempt_id: str
    tool_call_id: str | None = None
    permission_kind: str
    request_fingerprint: str
    relation: str
    disposition: str
    reason: str
    ordinal: int


class PermissionRecoveryData(Payload, frozen=True, kw_only=True):
    episode_id: str
    owner_session_id: str | None = None
    owner_agent_id: str | None = None
    status: str
    on_blocked: str
    reason: str
    max_attempts: int
    attempts: list[PermissionRecoveryAttempt]


class TaskBlocker(Payload, frozen=True, kw_only=True):
    kind: str
    reason: str
    resumable: bool
    permission_recovery: PermissionRecoveryData


class UserToolSessionApproval(Payload, frozen=True, kw_only=True):
    kind: str
    command_identifiers: list[str] | None = None
    server_name: str | None = None
    tool_name: str | None = None
    operation: str | None = None
    approval_key: str | None = None
    extension_name: str | None = None
    environment_variables: list[str] | None = None


class PermissionRule(Payload, frozen=True, kw_only=True):
    kind: str
    argument: str | None


class PermissionResult(Payload, frozen=True, kw_only=True):
    kind: str
    managed_approval_handled: bool | None = None
    directories: list[str] | None = None
    approval: UserToolSessionApproval | None = None
    location_key: str | None = None
    reason: str | None = None
    rules: list[PermissionRule] | None = None
    feedback: str | None = None
    force_reject: bool | None = None
    path: str | None = None
    message: str | None = None
    interrupt: bool | None = None


class PermissionCompletedData(Payload, frozen=True, kw_only=True):
    request_id: str
    tool_call_id: str | None = None
    recovery_episode_id: str | None = None
    blocker: TaskBlocker | None = None
    result: PermissionResult
    decision_source: str | None = None


class PermissionRequestShellCommand(Payload, frozen=True, kw_only=True):
    identifier: str
    read_only: bool


class PermissionRequestShellCommandSegment(Payload, frozen=True, kw_only=True):
    identifier: str
    full_command_text: str


class PermissionRequestShellPossibleUrl(Payload, frozen=True, kw_only=True):
    url: str


class PermissionSandboxPathGrant(Payload, frozen=True, kw_only=True):
    path: str
    denied_path: str | None = None
    access: str
    removed_readonly_paths: list[str] | None = None


class PermissionWriteFileContent(Payload, frozen=True, kw_only=True):
    path: str
    content: str


class PermissionWriteFileEdit(Payload, frozen=True, kw_only=True):
    before: PermissionWriteFileContent | None = None
    after: PermissionWriteFileContent | None = None


class PermissionApprovalEvaluation(Payload, frozen=True, kw_only=True):
    reason_code: str
    judge_status: str
    evaluation_stage: str
    judge_attempted: bool | None = None


class PermissionAssistedApproval(Payload, frozen=True, kw_only=True):
    evaluation_id: str | None = None
    evaluation: PermissionApprovalEvaluation | None = None
    recommendation: str
    reason: str | None = None
    model: str | None = None
    failure_reason: str | None = None


class WorkflowPermissionPhase(Payload, frozen=True, kw_only=True):
    title: str
    detail: str | None = None


class PermissionRequest(Payload, frozen=True, kw_only=True):
    kind: str
    tool_call_id: str | None = None
    managed_approval_required: bool | None = None
    full_command_text: str | None = None
    intention: str | None = None
    commands: list[PermissionRequestShellCommand] | None = None
    command_segments: list[PermissionRequestShellCommandSegment] | None = None
    possible_paths: list[str] | None = None
    resolved_working_directory: str | None = None
    resolved_paths: dict[str, str] | None = None
    possible_urls: list[PermissionRequestShellPossibleUrl] | None = None
    has_write_file_redirection: bool | None = None
    can_offer_session_approval: bool | None = None
    warning: str | None = None
    request_sandbox_bypass: bool | None = None
    request_sandbox_permissive: bool | None = None
    request_sandbox_bypass_reason: str | None = None
    sandbox_path_grant: PermissionSandboxPathGrant | None = None
    file_name: str | None = None
    resolved_path: str | None = None
    diff: str | None = None
    new_file_contents: str | None = None
    file_edits: list[PermissionWriteFileEdit] | None = None
    path: str | None = None
    server_name: str | None = None
    tool_name: str | None = None
    tool_title: str | None = None
    args: Any = None
    read_only: bool | None = None
    permission_recommendation: str | None = None
    url: str | None = None
    redirected_from: str | None = None
    action: str | None = None
    subject: str | None = None
    fact: str | None = None
    citations: str | None = None
    direction: str | None = None
    reason: str | None = None
    scope: str | None = None
    repo_nwo: str | None = None
    assisted_approval: PermissionAssistedApproval | None = None
    tool_description: str | None = None
    skip_permission: bool | None = None
    tool_args: Any = None
    hook_message: str | None = None
    operation: str | None = None
    extension_name: str | None = None
    name: str | None = None
    description: str | None = None
    phases: list[WorkflowPermissionPhase] | None = None
    max_concurrent_subagents: int | None = None
    max_total_subagents: int | None = None
    timeout_seconds: float | None = None
    max_ai_credits: float | None = None
    declared_max_concurrent_subagents: int | None = None
    declared_max_total_subagents: int | None = None
    declared_timeout_seconds: float | None = None
    declared_max_ai_credits: float | None = None
    approval_key: str | None = None
    can_persist_approval: bool | None = None
    capabilities: list[str] | None = None
    environment_variables: list[str] | None = None


class PermissionPromptRequest(Payload, frozen=True, kw_only=True):
    kind: str
    tool_call_id: str | None = None
    full_command_text: str | None = None
    intention: str | None = None
    command_identifiers: list[str] | None = None
    can_offer_session_approval: bool | None = None
    warning: str | None = None
    assisted_approval: PermissionAssistedApproval | None = None
    managed_approval_required: bool | None = None
    request_sandbox_bypass: bool | None = None
    request_sandbox_permissive: bool | None = None
    request_sandbox_bypass_reason: str | None = None
    sandbox_path_grant: PermissionSandboxPathGrant | None = None
    file_name: str | None = None
    resolved_path: str | None = None
    diff: str | None = None
    new_file_contents: str | None = None
    file_edits: list[PermissionWriteFileEdit] | None = None
    path: str | None = None
    server_name: str | None = None
    tool_name: str | None = None
    tool_title: str | None = None
    args: Any = None
    permission_recommendation: str | None = None
    can_offer_server_wide_approval: bool | None = None
    url: str | None = None
    redirected_from: str | None = None
    action: str | None = None
    subject: str | None = None
    fact: str | None = None
    citations: str | None = None
    direction: str | None = None
    reason: str | None = None
    tool_description: str | None = None
    access_kind: str | None = None
    paths: list[str] | None = None
    read_only_directories: list[str] | None = None
    tool_args: Any = None
    hook_message: str | None = None
    operation: str | None = None
    extension_name: str | None = None
    name: str | None = None
    description: str | None = None
    phases: list[WorkflowPermissionPhase] | None = None
    max_concurrent_subagents: int | None = None
    max_total_subagents: int | None = None
    timeout_seconds: float | None = None
    max_ai_credits: float | None = None
    declared_max_concurrent_subagents: int | None = None
    declared_max_total_subagents: int | None = None
    declared_timeout_seconds: float | None = None
    declared_max_ai_credits: float | None = None
    approval_key: str | None = None
    can_persist_approval: bool | None = None
    capabilities: list[str] | None = None
    environment_variables: list[str] | None = None


class PermissionRequestedData(Payload, frozen=True, kw_only=True):
    request_id: str
    permission_request: PermissionRequest
    prompt_request: PermissionPromptRequest | None = None
    permission_mode: str | None = None
    agent_mode: str | None = None
    owner_session_id: str | None = None
    owner_agent_id: str | None = None
    risk_assessment: Any = None
    resolved_by_hook: bool | None = None
    recovery_episode_id: str | None = None
    fusion: FusionAttribution | None = None


class SandboxFilesystemPolicyDetails(Payload, frozen=True, kw_only=True):
    readwrite_paths: list[str]
    readonly_paths: list[str]
    denied_paths: list[str]


class SandboxDecisionData(Payload, frozen=True, kw_only=True):
    control: str | None = None
    outcome: str | None = None
    tool_call_id: str | None = None
    platform: str | None = None
    backend: str | None = None
    policy_source: str | None = None
    enforcement_point: str | None = None
    readwrite_paths_count: int | None = None
    readonly_paths_count: int | None = None
    denied_paths_count: int | None = None
    add_current_working_directory: bool | None = None
    allow_outbound: bool | None = None
    allow_local_network: bool | None = None
    proxy_mode: str | None = None
    allow_bypass: bool | None = None
    git_auth: bool | None = None
    gh_auth: bool | None = None
    keychain_access: bool | None = None
    effective_filesystem_policy: SandboxFilesystemPolicyDetails | None = None
    degradation_reason: str | None = None
    kind: str
    duration_ms: float | None = None
    attestation: str | None = None
    command: str | None = None
    denial_class: str | None = None
    confidence: str | None = None
    denied_resource: str | None = None
    process_name: str | None = None
    permissive_source: str | None = None
    source: str | None = None


class SessionBackgroundTasksChangedData(Payload, frozen=True, kw_only=True):
    pass


class ToolExecutionUsageTokenDetails(Payload, frozen=True, kw_only=True):
    image_tokens: int
    text_tokens: int


class ToolExecutionUsage(Payload, frozen=True, kw_only=True):
    request_id: str
    model: str
    provider: ModelProviderRef | None = None
    accounting: UsageAccountingIdentity | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    input_tokens_details: ToolExecutionUsageTokenDetails | None = None
    output_tokens_details: ToolExecutionUsageTokenDetails | None = None
    copilot_usage: AssistantUsageCopilotUsage | None = None
    quota_snapshots: dict[str, Any] | None = None


class ToolExecutionCompleteContentResourceLinkIcon(Payload, frozen=True, kw_only=True):
    src: str
    mime_type: str | None = None
    sizes: list[str] | None = None
    theme: str | None = None


class ToolExecutionCompleteContentResourceDetails(Payload, frozen=True, kw_only=True):
    uri: str | None = None
    mime_type: str | None = None
    text: str | None = None
    blob: str | None = None


class ToolExecutionCompleteContent(Payload, frozen=True, kw_only=True):
    type: str
    text: str | None = None
    exit_code: int | None = None
    cwd: str | None = None
    shell_id: str | None = None
    output_preview: str | None = None
    output_truncated: bool | None = None
    output_file_path: str | None = None
    data: str | None = None
    mime_type: str | None = None
    icons: list[ToolExecutionCompleteContentResourceLinkIcon] | None = None
    name: str | None = None
    title: str | None = None
    uri: str | None = None
    description: str | None = None
    size: int | None = None
    resource: ToolExecutionCompleteContentResourceDetails | None = None


class PersistedBinaryResult(Payload, frozen=True, kw_only=True):
    type: str | None = None
    data: str | None = None
    mime_type: str | None = None
    description: str | None = None
    metadata: dict[str, Any] | None = None
    byte_length: int | None = None
    omitted_reason: str | None = None
    asset_id: str | None = None


class ToolExecutionCompleteUIResourceMetaUICsp(Payload, frozen=True, kw_only=True):
    connect_domains: list[str] | None = None
    resource_domains: list[str] | None = None
    frame_domains: list[str] | None = None
    base_uri_domains: list[str] | None = None


class ToolExecutionCompleteUIResourceMetaUIPermissionsCamera(Payload, frozen=True, kw_only=True):
    pass


class ToolExecutionCompleteUIResourceMetaUIPermissionsMicrophone(Payload, frozen=True, kw_only=True):
    pass


class ToolExecutionCompleteUIResourceMetaUIPermissionsGeolocation(Payload, frozen=True, kw_only=True):
    pass


class ToolExecutionCompleteUIResourceMetaUIPermissionsClipboardWrite(Payload, frozen=True, kw_only=True):
    pass


class ToolExecutionCompleteUIResourceMetaUIPermissions(Payload, frozen=True, kw_only=True):
    camera: ToolExecutionCompleteUIResourceMetaUIPermissionsCamera | None = None
    microphone: ToolExecutionCompleteUIResourceMetaUIPermissionsMicrophone | None = None
    geolocation: ToolExecutionCompleteUIResourceMetaUIPermissionsGeolocation | None = None
    clipboard_write: ToolExecutionCompleteUIResourceMetaUIPermissionsClipboardWrite | None = None


class ToolExecutionCompleteUIResourceMetaUI(Payload, frozen=True, kw_only=True):
    csp: ToolExecutionCompleteUIResourceMetaUICsp | None = None
    permissions: ToolExecutionCompleteUIResourceMetaUIPermissions | None = None
    domain: str | None = None
    prefers_border: bool | None = None


class ToolExecutionCompleteUIResourceMeta(Payload, frozen=True, kw_only=True):
    ui: ToolExecutionCompleteUIResourceMetaUI | None = None


class ToolExecutionCompleteUIResource(Payload, frozen=True, kw_only=True):
    uri: str
    mime_type: str
    text: str | None = None
    blob: str | None = None
    meta: ToolExecutionCompleteUIResourceMeta | None = msgspec.field(name="_meta", default=None)


class CitableSource(Payload, frozen=True, kw_only=True):
    id: str
    title: str | None = None
    content: str
    url: str | None = None
    path: str | None = None


class ToolExecutionCompleteResult(Payload, frozen=True, kw_only=True):
    content: str
    detailed_content: str | None = None
    contents: list[ToolExecutionCompleteContent] | None = None
    binary_results_for_llm: list[PersistedBinaryResult] | None = None
    ui_resource: ToolExecutionCompleteUIResource | None = None
    structured_content: Any = None
    citable_sources: list[CitableSource] | None = None
    mcp_meta: Any = None


class ToolExecutionCompleteError(Payload, frozen=True, kw_only=True):
    message: str
    code: str | None = None
    remediation: str | None = None


class ToolExecutionCompleteToolDescriptionMetaUI(Payload, frozen=True, kw_only=True):
    resource_uri: str | None = None
    visibility: list[str] | None = None


class ToolExecutionCompleteToolDescriptionMeta(Payload, frozen=True, kw_only=True):
    ui: ToolExecutionCompleteToolDescriptionMetaUI | None = None


class ToolExecutionCompleteToolDescription(Payload, frozen=True, kw_only=True):
    name: str
    description: str | None = None
    meta: ToolExecutionCompleteToolDescriptionMeta | None = msgspec.field(name="_meta", default=None)


class ToolExecutionCompleteShellExecution(Payload, frozen=True, kw_only=True):
    exit_code: int


class ToolExecutionCompleteFileEdit(Payload, frozen=True, kw_only=True):
    path: str
    kind: str


class ToolExecutionCompleteData(Payload, frozen=True, kw_only=True):
    tool_call_id: str
    success: bool
    model: str | None = None
    tool_usage: ToolExecutionUsage | None = None
    mcp_meta: Any = None
    interaction_id: str | None = None
    rte: bool | None = None
    is_user_requested: bool | None = None
    result: ToolExecutionCompleteResult | None = None
    error: ToolExecutionCompleteError | None = None
    tool_telemetry: dict[str, Any] | None = None
    turn_id: str | None = None
    tool_description: ToolExecutionCompleteToolDescription | None = None
    sandboxed: bool | None = None
    shell_execution: ToolExecutionCompleteShellExecution | None = None
    file_edits: list[ToolExecutionCompleteFileEdit] | None = None
    parent_tool_call_id: str | None = None
    fusion: FusionAttribution | None = None


class ToolExecutionPartialResultData(Payload, frozen=True, kw_only=True):
    tool_call_id: str
    partial_output: str


class ToolExecutionProgressData(Payload, frozen=True, kw_only=True):
    tool_call_id: str
    progress_message: str
    structured_content: Any = None


class ToolExecutionStartShellToolInfo(Payload, frozen=True, kw_only=True):
    possible_paths: list[str]
    has_write_file_redirection: bool
    display_command: str | None = None


class ToolExecutionStartToolDescriptionMetaUI(Payload, frozen=True, kw_only=True):
    resource_uri: str | None = None
    visibility: list[str] | None = None


class ToolExecutionStartToolDescriptionMeta(Payload, frozen=True, kw_only=True):
    ui: ToolExecutionStartToolDescriptionMetaUI | None = None


class ToolExecutionStartToolDescription(Payload, frozen=True, kw_only=True):
    name: str
    description: str | None = None
    meta: ToolExecutionStartToolDescriptionMeta | None = msgspec.field(name="_meta", default=None)


class ToolExecutionStartData(Payload, frozen=True, kw_only=True):
    tool_call_id: str
    tool_name: str
    tool_title: str | None = None
    arguments: Any = None
    shell_tool_info: ToolExecutionStartShellToolInfo | None = None
    model: str | None = None
    rte: bool | None = None
    mcp_server_name: str | None = None
    mcp_config_server_name: str | None = None
    mcp_tool_name: str | None = None
    mcp_transport: str | None = None
    mcp_config_source: str | None = None
    turn_id: str | None = None
    display_verbatim: bool | None = None
    tool_description: ToolExecutionStartToolDescription | None = None
    parent_tool_call_id: str | None = None
    fusion: FusionAttribution | None = None


class ToolShellOutputData(Payload, frozen=True, kw_only=True):
    tool_call_id: str
    stream: str | None = None
    text: str
    sequence: int
    fusion: FusionAttribution | None = None


class ToolUserRequestedData(Payload, frozen=True, kw_only=True):
    tool_call_id: str
    tool_name: str
    arguments: Any = None
