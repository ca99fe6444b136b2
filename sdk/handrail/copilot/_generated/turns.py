"""Copilot's event payloads. Written by sdk/codegen/copilot_events.py from the schema: do not edit."""

from typing import Any

from handrail.copilot._payload_parts import Payload


class AssistantIdleData(Payload, frozen=True, kw_only=True):
    aborted: bool | None = None


class AssistantMessageToolRequestCaller(Payload, frozen=True, kw_only=True):
    type: str
    caller_id: str


class AssistantMessageToolRequest(Payload, frozen=True, kw_only=True):
    tool_call_id: str
    name: str
    arguments: Any = None
    type: str | None = None
    tool_title: str | None = None
    mcp_server_name: str | None = None
    mcp_tool_name: str | None = None
    intention_summary: str | None = None
    caller: AssistantMessageToolRequestCaller | None = None


class AssistantMessageServerTools(Payload, frozen=True, kw_only=True):
    provider: str
    items: list[Any] | None = None
    function_call_namespaces: dict[str, str] | None = None
    raw_content_blocks: list[Any] | None = None
    advisor_model: str | None = None


class AssistantMessageReasoningBlocks(Payload, frozen=True, kw_only=True):
    provider: str
    blocks: list[Any] | None = None
    ordered_blocks: list[Any] | None = None


class CitationSource(Payload, frozen=True, kw_only=True):
    id: str
    provider: str
    title: str | None = None
    url: str | None = None
    path: str | None = None


class CitationLocation(Payload, frozen=True, kw_only=True):
    type: str
    start_index: int | None = None
    end_index: int | None = None
    start_page: int | None = None
    end_page: int | None = None
    start_block: int | None = None
    end_block: int | None = None


class CitationReference(Payload, frozen=True, kw_only=True):
    source_id: str
    cited_text: str | None = None
    location: CitationLocation | None = None
    provider_metadata: Any = None


class CitationSpan(Payload, frozen=True, kw_only=True):
    start_index: int
    end_index: int
    references: list[CitationReference]


class Citations(Payload, frozen=True, kw_only=True):
    sources: list[CitationSource]
    spans: list[CitationSpan]


class FusionAttribution(Payload, frozen=True, kw_only=True):
    has_user_steering: bool | None = None
    fusion_id: str
    commit_id: str | None = None
    synthetic_model: str
    policy: str
    pattern: str
    phase_id: str | None = None
    phase_kind: str | None = None
    role: str | None = None
    source_model: str | None = None
    conversation_scope: str | None = None
    source_phase_id: str | None = None


class AssistantMessageData(Payload, frozen=True, kw_only=True):
    message_id: str
    originating_message_id: str | None = None
    model: str | None = None
    provider_id: str | None = None
    content: str
    tool_requests: list[AssistantMessageToolRequest] | None = None
    reasoning_opaque: str | None = None
    reasoning_text: str | None = None
    reasoning_wire_field: str | None = None
    encrypted_content: str | None = None
    phase: str | None = None
    chunk_index: int | None = None
    chunk_count: int | None = None
    output_tokens: int | None = None
    interaction_id: str | None = None
    request_id: str | None = None
    client_request_id: str | None = None
    service_request_id: str | None = None
    rte: bool | None = None
    api_call_id: str | None = None
    server_tools: AssistantMessageServerTools | None = None
    reasoning_blocks: AssistantMessageReasoningBlocks | None = None
    turn_id: str | None = None
    parent_tool_call_id: str | None = None
    citations: Citations | None = None
    fusion: FusionAttribution | None = None


class AssistantMessageDeltaData(Payload, frozen=True, kw_only=True):
    message_id: str
    delta_content: str
    parent_tool_call_id: str | None = None


class AssistantMessageStartData(Payload, frozen=True, kw_only=True):
    message_id: str
    phase: str | None = None


class AssistantReasoningData(Payload, frozen=True, kw_only=True):
    reasoning_id: str
    content: str
    rte: bool | None = None


class AssistantReasoningDeltaData(Payload, frozen=True, kw_only=True):
    reasoning_id: str
    delta_content: str


class AssistantStreamingDeltaData(Payload, frozen=True, kw_only=True):
    total_response_size_bytes: int


class AssistantTurnEndData(Payload, frozen=True, kw_only=True):
    turn_id: str
    model: str | None = None
    parent_tool_call_id: str | None = None


class AssistantTurnStartData(Payload, frozen=True, kw_only=True):
    turn_id: str
    model: str | None = None
    interaction_id: str | None = None
    parent_tool_call_id: str | None = None


class ModelProviderRef(Payload, frozen=True, kw_only=True):
    id: str
    label: str
    kind: str


class UsageAccountingIdentity(Payload, frozen=True, kw_only=True):
    source_session_id: str
    sequence: int
    usage_id: str


class AssistantUsageQuotaSnapshot(Payload, frozen=True, kw_only=True):
    is_unlimited_entitlement: bool
    entitlement_requests: int
    used_requests: int
    usage_allowed_with_exhausted_quota: bool
    overage: float
    overage_allowed_with_exhausted_quota: bool
    remaining_percentage: float
    reset_date: str | None = None
    has_quota: bool | None = None
    token_based_billing: bool | None = None
    overage_entitlement: float | None = None


class AssistantUsageCopilotUsageTokenDetail(Payload, frozen=True, kw_only=True):
    batch_size: int
    cost_per_batch: int
    model: str | None = None
    token_count: int
    token_type: str


class AssistantUsageCopilotUsage(Payload, frozen=True, kw_only=True):
    model: str | None = None
    token_details: list[AssistantUsageCopilotUsageTokenDetail] | None = None
    total_nano_aiu: float


class AssistantUsageData(Payload, frozen=True, kw_only=True):
    ai_credits_status: str | None = None
    model: str
    provider: ModelProviderRef | None = None
    model_display_name: str | None = None
    accounting: UsageAccountingIdentity | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_expires_at: str | None = None
    reasoning_tokens: int | None = None
    thinking_dropped_blocks: int | None = None
    thinking_dropped_reasons: list[str] | None = None
    cost: float | None = None
    duration: int | None = None
    time_to_first_token_ms: float | None = None
    output_ttft_ms: float | None = None
    inter_token_latency_ms: float | None = None
    initiator: str | None = None
    interaction_type: str | None = None
    is_byok: bool | None = None
    byok_kind: str | None = None
    model_provider: str | None = None
    provider_type: str | None = None
    is_auto: bool | None = None
    max_prompt_tokens: int | None = None
    max_output_tokens: int | None = None
    accepted_prediction_tokens: int | None = None
    rejected_prediction_tokens: int | None = None
    transport: str | None = None
    request_body_bytes: int | None = None
    request_body_wire_bytes: int | None = None
    request_body_encoding: str | None = None
    request_body_compression_fallback: str | None = None
    request_body_compression_fallback_from: str | None = None
    request_body_compression_rejected_status: int | None = None
    websocket_fallback_reason: str | None = None
    websocket_fallback_after_ms: int | None = None
    websocket_fallback_error_kind: str | None = None
    websocket_fallback_status_code: int | None = None
    websocket_fallback_close_code: int | None = None
    websocket_fallback_reconnect_attempted: bool | None = None
    websocket_fallback_started_this_call: bool | None = None
    api_call_id: str | None = None
    provider_call_id: str | None = None
    service_request_id: str | None = None
    rte: bool | None = None
    api_endpoint: str | None = None
    parent_tool_call_id: str | None = None
    quota_snapshots: dict[str, AssistantUsageQuotaSnapshot] | None = None
    copilot_usage: AssistantUsageCopilotUsage | None = None
    reasoning_effort: str | None = None
    reasoning_summary: str | None = None
    available_tool_count: int | None = None
    tool_token_count: int | None = None
    custom_tool_call_count: int | None = None
    unmatched_tool_result_count: int | None = None
    orphan_tool_call_count: int | None = None
    frontier_source: str | None = None
    cache_ttl_seconds: int | None = None
    cache_details_reported: bool | None = None
    num_tool_calls: int | None = None
    tool_counts: dict[str, int] | None = None
    finish_reason: str | None = None
    content_filter_triggered: bool | None = None
    fusion: FusionAttribution | None = None


class ModelCallFinalResultData(Payload, frozen=True, kw_only=True):
    model: str
    is_byok: bool | None = None
    result: str


class ModelCallFinishedData(Payload, frozen=True, kw_only=True):
    turn_id: str
    interaction_id: str | None = None
    dispatch_duration_ms: float
    outcome: str
    contains_built_in_file_edit_request: bool | None = None
    edit_classifier_version: int


class ModelCallStartData(Payload, frozen=True, kw_only=True):
    turn_id: str
    model: str | None = None
    previous_response_id: str | None = None
    fusion: FusionAttribution | None = None
    parent_tool_call_id: str | None = None


class PendingMessagesModifiedData(Payload, frozen=True, kw_only=True):
    pass


class SessionIdleData(Payload, frozen=True, kw_only=True):
    aborted: bool | None = None
    mode: str | None = None


class ManagedPermissionsContext(Payload, frozen=True, kw_only=True):
    permissions: Any = None
    fail_closed: bool


class SessionManagedSettingsResolvedData(Payload, frozen=True, kw_only=True):
    permissions_context: ManagedPermissionsContext | None = None
    source: str
    server_managed: bool
    device_managed: bool
    client_managed: bool | None = None
    policy_helper_managed: bool | None = None
    fail_closed: bool
    sandbox_enabled_by_undetermined_policy: bool | None = None
    bypass_permissions_disabled: bool
    permissions_allow_intersected: bool | None = None
    managed_keys: list[str]
    settings: Any = None


class McpServerMetadata(Payload, frozen=True, kw_only=True):
    instructions: str | None


class McpServersLoadedServer(Payload, frozen=True, kw_only=True):
    name: str
    status: str
    source: str | None = None
    display_name: str | None = None
    error: str | None = None
    server_metadata: McpServerMetadata | None = None
    transport: str | None = None
    plugin_name: str | None = None
    plugin_version: str | None = None


class SessionMcpServersLoadedData(Payload, frozen=True, kw_only=True):
    servers: list[McpServersLoadedServer]


class UsageMetricsTokenDetail(Payload, frozen=True, kw_only=True):
    token_count: int


class UsageMetricsCodeChanges(Payload, frozen=True, kw_only=True):
    lines_added: int
    lines_removed: int
    files_modified_count: int
    files_modified: list[str]


class UsageMetricsModelMetricRequests(Payload, frozen=True, kw_only=True):
    count: int
    cost: float


class UsageMetricsModelMetricUsage(Payload, frozen=True, kw_only=True):
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    reasoning_tokens: int | None = None


class UsageMetricsModelMetricTokenDetail(Payload, frozen=True, kw_only=True):
    token_count: int


class UsageMetricsModelMetric(Payload, frozen=True, kw_only=True):
    ai_credits_status: str | None = None
    requests: UsageMetricsModelMetricRequests
    usage: UsageMetricsModelMetricUsage
    cache_expires_at: str | None = None
    total_nano_aiu: float | None = None
    token_details: dict[str, UsageMetricsModelMetricTokenDetail] | None = None


class UsageMetricsProviderModelMetric(Payload, frozen=True, kw_only=True):
    provider: ModelProviderRef | None
    model_id: str | None
    model_display_name: str | None = None
    metrics: UsageMetricsModelMetric


class UsageMetricsAgentMetric(Payload, frozen=True, kw_only=True):
    agent_name: str | None = None
    agent_display_name: str | None = None
    total_api_duration_ms: int
    total_nano_aiu: float
    model_metrics: dict[str, UsageMetricsModelMetric]


class UsageGetMetricsResult(Payload, frozen=True, kw_only=True):
    ai_credits_status: str | None = None
    total_premium_request_cost: float
    total_user_requests: int
    total_nano_aiu: float | None = None
    token_details: dict[str, UsageMetricsTokenDetail] | None = None
    total_api_duration_ms: int
    session_start_time: str
    code_changes: UsageMetricsCodeChanges
    model_metrics: dict[str, UsageMetricsModelMetric]
    provider_model_metrics: list[UsageMetricsProviderModelMetric] | None = None
    agent_metrics: dict[str, UsageMetricsAgentMetric] | None = None
    current_model: str | None = None
    last_call_input_tokens: int
    last_call_output_tokens: int


class ShutdownTokenDetail(Payload, frozen=True, kw_only=True):
    token_count: int


class ShutdownCodeChanges(Payload, frozen=True, kw_only=True):
    lines_added: int
    lines_removed: int
    files_modified: list[str]


class ShutdownModelMetricRequests(Payload, frozen=True, kw_only=True):
    count: int | None = None
    cost: float | None = None


class ShutdownModelMetricUsage(Payload, frozen=True, kw_only=True):
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    reasoning_tokens: int | None = None


class ShutdownModelMetricTokenDetail(Payload, frozen=True, kw_only=True):
    token_count: int


class ShutdownModelMetric(Payload, frozen=True, kw_only=True):
    requests: ShutdownModelMetricRequests
    usage: ShutdownModelMetricUsage
    total_nano_aiu: float | None = None
    token_details: dict[str, ShutdownModelMetricTokenDetail] | None = None


class ShutdownAgentMetric(Payload, frozen=True, kw_only=True):
    agent_name: str | None = None
    agent_display_name: str | None = None
    total_api_duration_ms: int
    total_nano_aiu: float
    model_metrics: dict[str, ShutdownModelMetric]


class SessionShutdownData(Payload, frozen=True, kw_only=True):
    tool_usage_request_ids: list[str] | None = None
    accounting_snapshot: UsageGetMetricsResult | None = None
    provider_model_metrics: list[UsageMetricsProviderModelMetric] | None = None
    usage_accounting_watermarks: dict[str, int] | None = None
    shutdown_type: str
    error_reason: str | None = None
    total_premium_requests: float | None = None
    total_nano_aiu: float | None = None
    token_details: dict[str, ShutdownTokenDetail] | None = None
    total_api_duration_ms: int
    session_start_time: int
    events_file_size_bytes: int | None = None
    code_changes: ShutdownCodeChanges
    model_metrics: dict[str, ShutdownModelMetric]
    agent_metrics: dict[str, ShutdownAgentMetric] | None = None
    current_model: str | None = None
    current_tokens: int | None = None
    system_tokens: int | None = None
    conversation_tokens: int | None = None
    tool_definitions_tokens: int | None = None


class SkillsLoadedSkill(Payload, frozen=True, kw_only=True):
    name: str
    command_name: str | None = None
    description: str
    source: str
    user_invocable: bool
    enabled: bool
    path: str | None = None
    argument_hint: str | None = None


class SessionSkillsLoadedData(Payload, frozen=True, kw_only=True):
    skills: list[SkillsLoadedSkill]


class SessionLimitsConfig(Payload, frozen=True, kw_only=True):
    max_ai_credits: float | None = None


class WorkingDirectoryContext(Payload, frozen=True, kw_only=True):
    cwd: str
    git_root: str | None = None
    repository: str | None = None
    host_type: str | None = None
    repository_host: str | None = None
    branch: str | None = None
    head_commit: str | None = None
    base_commit: str | None = None
    pending_git_context: bool | None = None


class GitHubMcpToolConfig(Payload, frozen=True, kw_only=True):
    enable_all_tools: bool | None = None
    additional_toolsets: list[str] | None = None
    additional_tools: list[str] | None = None
    enable_insiders_mode: bool | None = None


class SessionStartData(Payload, frozen=True, kw_only=True):
    session_id: str
    version: int
    producer: str
    copilot_version: str
    start_time: str
    selected_model: str | None = None
    provider_id: str | None = None
    reasoning_effort: str | None = None
    reasoning_effort_model: str | None = None
    reasoning_effort_managed: bool | None = None
    reasoning_summary: str | None = None
    verbosity: str | None = None
    context_tier: str | None = None
    context_tier_managed: bool | None = None
    auto_tier: str | None = None
    auto_tier_managed: bool | None = None
    session_limits: SessionLimitsConfig | None = None
    context: WorkingDirectoryContext | None = None
    github_mcp_tool_config: GitHubMcpToolConfig | None = None
    already_in_use: bool | None = None
    remote_steerable: bool | None = None
    detached_from_spawning_parent_session_id: str | None = None


class SessionTitleChangedData(Payload, frozen=True, kw_only=True):
    title: str


class SessionToolsUpdatedData(Payload, frozen=True, kw_only=True):
    model: str


class SessionUsageInfoData(Payload, frozen=True, kw_only=True):
    token_limit: int
    current_tokens: int
    messages_length: int
    system_tokens: int | None = None
    conversation_tokens: int | None = None
    tool_definitions_tokens: int | None = None
    is_initial: bool | None = None


class SystemMessageContentBlock(Payload, frozen=True, kw_only=True):
    content: str
    is_static: bool | None = None
    cache_breakpoint: bool | None = None


class SystemMessageMetadata(Payload, frozen=True, kw_only=True):
    prompt_version: str | None = None
    variables: dict[str, Any] | None = None


class SystemMessageData(Payload, frozen=True, kw_only=True):
    content: str
    content_blocks: list[SystemMessageContentBlock] | None = None
    interaction_id: str | None = None
    role: str
    name: str | None = None
    metadata: SystemMessageMetadata | None = None


class ResponsesReasoning(Payload, frozen=True, kw_only=True):
    model: str
    initial_effort: str
    effort: str


class AttachmentFileLineRange(Payload, frozen=True, kw_only=True):
    start: int
    end: int


class AttachmentSelectionDetailsStart(Payload, frozen=True, kw_only=True):
    line: int
    character: int


class AttachmentSelectionDetailsEnd(Payload, frozen=True, kw_only=True):
    line: int
    character: int


class AttachmentSelectionDetails(Payload, frozen=True, kw_only=True):
    start: AttachmentSelectionDetailsStart
    end: AttachmentSelectionDetailsEnd


class GitHubRepoRef(Payload, frozen=True, kw_only=True):
    id: int | None = None
    name: str
    owner: str


class AttachmentHead(Payload, frozen=True, kw_only=True):
    repo: GitHubRepoRef | None = None
    ref: str | None = None
    path: str | None = None
    revision: str | None = None


class AttachmentBase(Payload, frozen=True, kw_only=True):
    repo: GitHubRepoRef | None = None
    ref: str | None = None
    path: str | None = None
    revision: str | None = None


class Attachment(Payload, frozen=True, kw_only=True):
    type: str
    path: str | None = None
    display_name: str | None = None
    line_range: AttachmentFileLineRange | None = None
    mime_type: str | None = None
    asset_id: str | None = None
    byte_length: int | None = None
    omitted_reason: str | None = None
    tagged_files_entry: str | None = None
    file_path: str | None = None
    text: str | None = None
    selection: AttachmentSelectionDetails | None = None
    number: int | None = None
    title: str | None = None
    reference_type: str | None = None
    state: str | None = None
    url: str | None = None
    repo: GitHubRepoRef | None = None
    oid: str | None = None
    message: str | None = None
    tag_name: str | None = None
    name: str | None = None
    job_id: int | None = None
    job_name: str | None = None
    workflow_name: str | None = None
    conclusion: str | None = None
    description: str | None = None
    ref: str | None = None
    head: AttachmentHead | None = None
    base: AttachmentBase | None = None
    data: str | None = None
    extension_id: str | None = None
    canvas_id: str | None = None
    instance_id: str | None = None
    payload: Any = None
    captured_at: str | None = None


class UserMessageData(Payload, frozen=True, kw_only=True):
    content: str
    responses_reasoning: ResponsesReasoning | None = None
    message_id: str | None = None
    transformed_content: str | None = None
    attachments: list[Attachment] | None = None
    supported_native_document_mime_types: list[str] | None = None
    native_document_path_fallback_paths: list[str] | None = None
    source: str | None = None
    delivery: str | None = None
    agent_mode: str | None = None
    is_autopilot_continuation: bool | None = None
    interaction_id: str | None = None
    turn_id: str | None = None
    parent_agent_task_id: str | None = None
