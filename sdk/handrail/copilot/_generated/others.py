"""Copilot's event payloads. Written by sdk/codegen/copilot_events.py from the schema: do not edit."""

from typing import Any

from handrail.copilot._generated.tools import (
    PermissionRecoveryAttempt,
    TaskBlocker,
)
from handrail.copilot._generated.turns import (
    AssistantUsageData,
    AssistantUsageQuotaSnapshot,
    Attachment,
    FusionAttribution,
    ModelProviderRef,
    ResponsesReasoning,
    SessionLimitsConfig,
    ShutdownCodeChanges,
    UsageGetMetricsResult,
    UsageMetricsProviderModelMetric,
    WorkingDirectoryContext,
)
from handrail.copilot._payload_parts import Payload


class AbortData(Payload, frozen=True, kw_only=True):
    reason: str


class AgentInterruptedData(Payload, frozen=True, kw_only=True):
    activity: str
    elapsed_ms: float
    turn: int
    model: str | None = None
    api_endpoint: str | None = None
    transport: str | None = None
    reasoning_effort: str | None = None
    cancel_phase: str | None = None
    output_ttft_ms: float | None = None
    tool_names: list[str] | None = None
    tool_call_ids: list[str] | None = None
    safe_tool_names: list[str] | None = None
    interrupted_agent_count: int | None = None


class AssistantFusionPhaseActivityData(Payload, frozen=True, kw_only=True):
    fusion_id: str
    phase_id: str
    phase_kind: str
    pattern: str
    role: str
    conversation_scope: str
    activity: str
    total_response_size_bytes: int | None = None
    tool_call_id: str | None = None


class FusionPhaseUsage(Payload, frozen=True, kw_only=True):
    request_count: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cache_write_tokens: int | None = None
    total_nano_aiu: float


class FusionStagedTerminal(Payload, frozen=True, kw_only=True):
    assistant_message: Any
    tool_name: str
    tool_call_id: str
    arguments: str
    phase_id: str


class AssistantFusionPhaseCompletedData(Payload, frozen=True, kw_only=True):
    fusion_id: str
    phase_id: str
    phase_kind: str
    role: str
    conversation_scope: str
    model: str
    reasoning_effort: str | None = None
    status: str
    content: str
    verdict: str | None
    duration_ms: float
    usage: FusionPhaseUsage
    projection_message: Any = None
    projection_mode: str | None = None
    staged_terminal: FusionStagedTerminal | None = None
    ended_with_background_work: bool | None = None


class AssistantFusionPhaseFailedData(Payload, frozen=True, kw_only=True):
    fusion_id: str
    phase_id: str
    phase_kind: str
    role: str
    conversation_scope: str
    model: str
    reasoning_effort: str | None = None
    status: str
    reason: str
    duration_ms: float
    usage: FusionPhaseUsage
    error_message: str | None = None
    degraded_to_phase_id: str | None = None


class AssistantFusionPhaseStartedData(Payload, frozen=True, kw_only=True):
    fusion_id: str
    phase_id: str
    phase_kind: str
    pattern: str
    role: str
    conversation_scope: str
    model: str
    reasoning_effort: str | None = None


class AssistantIntentData(Payload, frozen=True, kw_only=True):
    intent: str


class AssistantServerToolProgressData(Payload, frozen=True, kw_only=True):
    output_index: int
    kind: str
    status: str


class AssistantTurnRetryData(Payload, frozen=True, kw_only=True):
    turn_id: str
    model: str | None = None
    reason: str | None = None


class AutoModeSwitchCompletedData(Payload, frozen=True, kw_only=True):
    request_id: str
    response: str


class AutoModeSwitchRequestedData(Payload, frozen=True, kw_only=True):
    request_id: str
    error_code: str | None = None
    retry_after_seconds: int | None = None


class CanvasRegistryChangedCanvasAction(Payload, frozen=True, kw_only=True):
    name: str
    description: str | None = None
    input_schema: Any = None


class CanvasRegistryChangedCanvas(Payload, frozen=True, kw_only=True):
    extension_id: str
    extension_name: str | None = None
    canvas_id: str
    display_name: str
    description: str
    icon: str | None = None
    input_schema: Any = None
    actions: list[CanvasRegistryChangedCanvasAction] | None = None


class CapabilitiesChangedUI(Payload, frozen=True, kw_only=True):
    elicitation: bool | None = None
    mcp_apps: bool | None = None
    canvases: bool | None = None


class CapabilitiesChangedData(Payload, frozen=True, kw_only=True):
    ui: CapabilitiesChangedUI | None = None


class CommandCompletedData(Payload, frozen=True, kw_only=True):
    request_id: str


class CommandExecuteData(Payload, frozen=True, kw_only=True):
    request_id: str
    command: str
    command_name: str
    args: str


class CommandQueuedData(Payload, frozen=True, kw_only=True):
    request_id: str
    command: str


class CommandsChangedCommand(Payload, frozen=True, kw_only=True):
    name: str
    description: str | None = None


class CommandsChangedData(Payload, frozen=True, kw_only=True):
    commands: list[CommandsChangedCommand]


class CompactionCompleteCompactionTokensUsedCopilotUsageTokenDetail(Payload, frozen=True, kw_only=True):
    batch_size: int
    cost_per_batch: int
    model: str | None = None
    token_count: int
    token_type: str


class CompactionCompleteCompactionTokensUsedCopilotUsage(Payload, frozen=True, kw_only=True):
    model: str | None = None
    token_details: list[CompactionCompleteCompactionTokensUsedCopilotUsageTokenDetail] | None = None
    total_nano_aiu: float


class CompactionCompleteCompactionTokensUsed(Payload, frozen=True, kw_only=True):
    request_count: int | None = None
    ai_credits_status: str | None = None
    provider: ModelProviderRef | None = None
    model_display_name: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    copilot_usage: CompactionCompleteCompactionTokensUsedCopilotUsage | None = None
    duration: int | None = None
    model: str | None = None


class CompletionReceiptEventRange(Payload, frozen=True, kw_only=True):
    start_event_id: str
    end_event_id: str


class CompletionReceiptFinalTool(Payload, frozen=True, kw_only=True):
    tool_call_id: str
    tool_name: str | None = None
    status: str
    exit_code: int | None = None


class CustomAgentsUpdatedAgent(Payload, frozen=True, kw_only=True):
    id: str
    name: str
    display_name: str
    description: str
    source: str
    tools: list[str] | None
    user_invocable: bool
    disable_model_invocation: bool | None = None
    model: str | None = None
    models: list[str] | None = None
    model_policy: str | None = None


class ElicitationCompletedData(Payload, frozen=True, kw_only=True):
    request_id: str
    action: str | None = None
    content: dict[str, Any] | None = None


class ElicitationRequestedSchema(Payload, frozen=True, kw_only=True):
    type: str
    properties: dict[str, Any]
    required: list[str] | None = None


class ElicitationRequestedData(Payload, frozen=True, kw_only=True):
    request_id: str
    tool_call_id: str | None = None
    elicitation_source: str | None = None
    message: str
    mode: str | None = None
    requested_schema: ElicitationRequestedSchema | None = None
    url: str | None = None


class ExitPlanModeCompletedData(Payload, frozen=True, kw_only=True):
    request_id: str
    approved: bool | None = None
    selected_action: str | None = None
    auto_approve_edits: bool | None = None
    feedback: str | None = None


class ExitPlanModeRequestedData(Payload, frozen=True, kw_only=True):
    request_id: str
    summary: str
    plan_content: str
    actions: list[str]
    recommended_action: str
    model: str | None = None


class ExtensionsLoadedExtension(Payload, frozen=True, kw_only=True):
    id: str
    name: str
    source: str
    status: str


class FusionCritic(Payload, frozen=True, kw_only=True):
    phase_id: str
    model: str
    reasoning_effort: str | None = None


class FusionFollowUpRecommendation(Payload, frozen=True, kw_only=True):
    user_turn: str
    compaction_turn: str


class FusionPhasePlanStep(Payload, frozen=True, kw_only=True):
    kind: str
    role: str
    scope: str
    conditional: bool


class FusionScores(Payload, frozen=True, kw_only=True):
    reasoning: float
    code_gen: float
    debugging: float
    tool_use: float


class HandoffRepository(Payload, frozen=True, kw_only=True):
    owner: str
    name: str
    branch: str | None = None


class HeaderEntry(Payload, frozen=True, kw_only=True):
    name: str
    value: str


class HumanResponseRecordedResponse(Payload, frozen=True, kw_only=True):
    content: dict[str, Any] | None = None
    message: str | None = None
    requested_schema: ElicitationRequestedSchema | None = None
    response_kind: str
    question: str | None = None
    choices: list[str] | None = None
    allow_freeform: bool | None = None
    answer: str | None = None
    was_freeform: bool | None = None
    summary: str | None = None
    plan_content: str | None = None
    actions: list[str] | None = None
    recommended_action: str | None = None
    approved: bool | None = None
    selected_action: str | None = None
    auto_approve_edits: bool | None = None
    feedback: str | None = None


class HumanResponseRecordedData(Payload, frozen=True, kw_only=True):
    request_id: str
    tool_call_id: str | None = None
    actor: str
    response: HumanResponseRecordedResponse


class McpAppToolCallCompleteError(Payload, frozen=True, kw_only=True):
    message: str


class McpAppToolCallCompleteToolMetaUI(Payload, frozen=True, kw_only=True):
    resource_uri: str | None = None
    visibility: list[str] | None = None


class McpAppToolCallCompleteToolMeta(Payload, frozen=True, kw_only=True):
    ui: McpAppToolCallCompleteToolMetaUI | None = None


class McpAppToolCallCompleteData(Payload, frozen=True, kw_only=True):
    server_name: str
    tool_name: str
    arguments: dict[str, Any] | None = None
    success: bool
    duration_ms: float
    result: dict[str, Any] | None = None
    error: McpAppToolCallCompleteError | None = None
    tool_meta: McpAppToolCallCompleteToolMeta | None = None


class McpHeadersRefreshCompletedData(Payload, frozen=True, kw_only=True):
    request_id: str
    outcome: str


class McpHeadersRefreshRequiredData(Payload, frozen=True, kw_only=True):
    request_id: str
    server_name: str
    server_url: str
    reason: str


class McpOauthCompletedData(Payload, frozen=True, kw_only=True):
    request_id: str
    outcome: str


class McpOauthHttpResponse(Payload, frozen=True, kw_only=True):
    status_code: int
    headers: list[HeaderEntry]
    body: str | None = None


class McpOauthRecoveryCompletedData(Payload, frozen=True, kw_only=True):
    request_id: str
    server_name: str
    outcome: str


class McpOauthRequiredStaticClientConfig(Payload, frozen=True, kw_only=True):
    client_id: str
    client_secret: str | None = None
    public_client: bool | None = None
    grant_type: str | None = None
    scope: str | None = None


class McpOauthWWWAuthenticateParams(Payload, frozen=True, kw_only=True):
    resource_metadata_url: str | None = None
    scope: str | None = None
    error: str | None = None


class McpOauthRequiredData(Payload, frozen=True, kw_only=True):
    request_id: str
    server_name: str
    server_url: str
    static_client_config: McpOauthRequiredStaticClientConfig | None = None
    www_authenticate_params: McpOauthWWWAuthenticateParams | None = None
    http_response: McpOauthHttpResponse | None = None
    resource_metadata: str | None = None
    reason: str
    runtime_refresh_supported: bool | None = None


class McpPromptsListChangedData(Payload, frozen=True, kw_only=True):
    server_name: str


class McpResourcesListChangedData(Payload, frozen=True, kw_only=True):
    server_name: str


class McpToolsListChangedData(Payload, frozen=True, kw_only=True):
    server_name: str


class ModelCallFailureRequestFingerprint(Payload, frozen=True, kw_only=True):
    message_count: int
    tool_result_message_count: int
    tool_call_count: int
    nameless_tool_call_count: int
    custom_tool_call_count: int | None = None
    unmatched_tool_result_count: int | None = None
    orphan_tool_call_count: int | None = None
    image_part_count: int
    image_parts_missing_media_type: int
    image_bytes: int | None = None
    reasoning_item_count: int | None = None
    encrypted_content_bytes: int | None = None
    last_message_role: str | None = None


class ModelCallFailureData(Payload, frozen=True, kw_only=True):
    model: str | None = None
    parent_tool_call_id: str | None = None
    initiator: str | None = None
    api_call_id: str | None = None
    provider_call_id: str | None = None
    service_request_id: str | None = None
    rte: bool | None = None
    status_code: int | None = None
    duration_ms: int | None = None
    api_endpoint: str | None = None
    transport: str | None = None
    failure_kind: str | None = None
    request_body_bytes: int | None = None
    request_body_wire_bytes: int | None = None
    request_body_encoding: str | None = None
    request_body_compression_fallback: str | None = None
    request_body_compression_fallback_from: str | None = None
    request_body_compression_rejected_status: int | None = None
    retry_attempt: int | None = None
    websocket_fallback_reason: str | None = None
    websocket_fallback_after_ms: int | None = None
    websocket_fallback_error_kind: str | None = None
    websocket_fallback_status_code: int | None = None
    websocket_fallback_close_code: int | None = None
    websocket_fallback_reconnect_attempted: bool | None = None
    websocket_fallback_started_this_call: bool | None = None
    max_prompt_tokens: int | None = None
    max_output_tokens: int | None = None
    is_byok: bool | None = None
    byok_kind: str | None = None
    model_provider: str | None = None
    provider_type: str | None = None
    is_auto: bool | None = None
    reasoning_effort: str | None = None
    interaction_type: str | None = None
    source: str
    error_message: str | None = None
    bad_request_kind: str | None = None
    error_code: str | None = None
    error_type: str | None = None
    quota_snapshots: dict[str, AssistantUsageQuotaSnapshot] | None = None
    request_fingerprint: ModelCallFailureRequestFingerprint | None = None
    fusion: FusionAttribution | None = None


class PermissionAssentDetectedData(Payload, frozen=True, kw_only=True):
    request_id: str
    turn_index: int


class PermissionCarriedForwardData(Payload, frozen=True, kw_only=True):
    request_id: str
    tool_call_id: str
    record_id: str
    decision_source: str


class PermissionContextualAuthorizationData(Payload, frozen=True, kw_only=True):
    record_id: str
    request_id: str
    turn_index: int
    polarity: str
    span_start: int
    span_end: int


class PermissionMessageAuthorizationData(Payload, frozen=True, kw_only=True):
    record_id: str
    turn_index: int
    polarity: str
    action_class: str
    span_start: int
    span_end: int
    target_members: list[str] | None = None
    task: str | None = None
    world: Any = None


class PermissionMessageAuthorizationDegradedData(Payload, frozen=True, kw_only=True):
    turn_index: int


class PermissionMessageAuthorizationReadData(Payload, frozen=True, kw_only=True):
    turn_index: int
    activates_extraction: bool | None = None


class PromptCacheBreakData(Payload, frozen=True, kw_only=True):
    primary_reason: str
    contributing_reasons: list[str]
    before_request: Any = None
    after_request: Any = None
    survived_tokens: int
    frontier_tokens: int
    shortfall_tokens: int
    retention_ratio: float
    model_from: str | None = None
    model_to: str | None = None
    tools_added: list[str] | None = None
    tools_removed: list[str] | None = None
    tools_redefined: list[str] | None = None
    tools_added_raw: list[str] | None = None
    tools_removed_raw: list[str] | None = None
    tools_redefined_raw: list[str] | None = None
    tools_redefined_parts: list[str] | None = None
    tools_reordered: bool | None = None
    system_segments_changed: list[str] | None = None
    cache_config_changed_fields: list[str] | None = None
    rewrite_message_index: int | None = None
    rewrite_shape: str | None = None
    rewrite_source: list[str] | None = None
    agent_name: str | None = None


class ProviderMonthlyUsage(Payload, frozen=True, kw_only=True):
    state: str
    unit: str
    scope: str
    consumed_quantity: float | None = None
    queried_at: str | None = None
    cycle_start: str | None = None
    reset_on: str | None = None


class ProviderQuotaBudgetMetadata(Payload, frozen=True, kw_only=True):
    unlimited: bool
    entitlement: float
    consumed: float
    remaining_percentage: float
    usage_allowed_when_exhausted: bool
    overage: float
    overage_allowed_when_exhausted: bool
    reset_at_epoch_ms: float | None = None
    reset_estimated: bool | None = None
    token_based_billing: bool | None = None
    overage_limit: float | None = None


class ProviderQuotaState(Payload, frozen=True, kw_only=True):
    provider: ModelProviderRef
    quota_id: str
    unit: str
    access_state: str
    capacity_state: str
    observation_kind: str | None = None
    quantity_kind: str | None = None
    acquisition_status: str | None = None
    observed_at: str | None = None
    http_status: int | None = None
    acquisition_error: str | None = None
    budget_metadata: ProviderQuotaBudgetMetadata | None = None
    monthly_usage: ProviderMonthlyUsage | None = None
    compatibility_key: str | None = None
    has_quota: bool | None = None
    entitled_quantity: int | None = None
    available_quantity: int | None = None
    reason: str | None = None
    source: str | None = None
    service: str | None = None


class SamplingCompletedData(Payload, frozen=True, kw_only=True):
    request_id: str


class SamplingRequestedData(Payload, frozen=True, kw_only=True):
    request_id: str
    server_name: str
    mcp_request_id: Any


class SessionAutoModeResolvedData(Payload, frozen=True, kw_only=True):
    chosen_model: str
    reasoning_bucket: str | None = None
    category_scores: dict[str, float] | None = None
    predicted_label: str | None = None
    confidence: float | None = None
    candidate_models: list[str] | None = None
    routing_method: str | None = None
    available_models: list[str] | None = None
    fallback: bool | None = None
    fallback_reason: str | None = None
    selection_reason: str | None = None
    sticky_override: bool | None = None
    router_latency_ms: float | None = None
    end_to_end_latency_ms: float | None = None
    chosen_shortfall: float | None = None
    has_image: bool | None = None


class SessionAutoTierRecommendationData(Payload, frozen=True, kw_only=True):
    recommended_auto_tier: str


class SessionAutoTierSwitchFailedData(Payload, frozen=True, kw_only=True):
    effective_auto_tier: str | None = None
    requested_auto_tier: str | None
    reason: str


class SessionAutopilotObjectiveChangedData(Payload, frozen=True, kw_only=True):
    operation: str
    id: int | None = None
    status: str | None = None


class SessionAutopilotStoppedData(Payload, frozen=True, kw_only=True):
    reason: str
    request_id: str | None = None


class SessionBinaryAssetData(Payload, frozen=True, kw_only=True):
    asset_id: str
    type: str
    mime_type: str
    byte_length: int
    data: str
    description: str | None = None
    metadata: dict[str, Any] | None = None


class SessionCanvasClosedData(Payload, frozen=True, kw_only=True):
    instance_id: str
    extension_id: str
    canvas_id: str


class SessionCanvasOpenedData(Payload, frozen=True, kw_only=True):
    instance_id: str
    extension_id: str
    extension_name: str | None = None
    canvas_id: str
    icon: str | None = None
    title: str | None = None
    status: str | None = None
    url: str | None = None
    input: Any = None


class SessionCanvasRecordedData(Payload, frozen=True, kw_only=True):
    instance_id: str
    extension_id: str
    canvas_id: str
    title: str | None = None
    input: Any = None


class SessionCanvasRegistryChangedData(Payload, frozen=True, kw_only=True):
    canvases: list[CanvasRegistryChangedCanvas]


class SessionCanvasRemovedData(Payload, frozen=True, kw_only=True):
    instance_id: str
    extension_id: str
    canvas_id: str


class SessionCanvasUnavailableData(Payload, frozen=True, kw_only=True):
    instance_id: str
    extension_id: str
    canvas_id: str


class SessionCompactionCompleteData(Payload, frozen=True, kw_only=True):
    success: bool
    outcome: str | None = None
    outcome_reason: str | None = None
    failure_reason: str | None = None
    compaction_attempt_id: str | None = None
    model: str | None = None
    initial_model: str | None = None
    error: str | None = None
    pre_compaction_tokens: int | None = None
    post_compaction_tokens: int | None = None
    pre_compaction_messages_length: int | None = None
    messages_removed: int | None = None
    tokens_removed: int | None = None
    token_accounting_basis: str | None = None
    custom_instructions: str | None = None
    summary_content: str | None = None
    responses_reasoning: ResponsesReasoning | None = None
    active_workflow_summary: str | None = None
    behavior_model_id: str | None = None
    checkpoint_number: int | None = None
    checkpoint_path: str | None = None
    compaction_tokens_used: CompactionCompleteCompactionTokensUsed | None = None
    request_id: str | None = None
    service_request_id: str | None = None
    system_tokens: int | None = None
    conversation_tokens: int | None = None
    tool_definitions_tokens: int | None = None
    status_code: int | None = None
    token_limit: int | None = None
    target_prompt_token_limit: int | None = None
    switch_target_model: str | None = None
    trigger: str | None = None


class SessionCompactionStartData(Payload, frozen=True, kw_only=True):
    compaction_attempt_id: str | None = None
    model: str | None = None
    system_tokens: int | None = None
    conversation_tokens: int | None = None
    tool_definitions_tokens: int | None = None
    current_tokens: int | None = None
    token_limit: int | None = None
    target_prompt_token_limit: int | None = None
    switch_target_model: str | None = None
    trigger: str | None = None


class SessionCompletionReceiptData(Payload, frozen=True, kw_only=True):
    schema_version: int
    attempt: int
    source_event_id: str
    event_range: CompletionReceiptEventRange
    stop_reason: str
    final_tool: CompletionReceiptFinalTool | None = None
    successful_tool_count: int
    failed_tool_count: int


class SessionContextChangedData(Payload, frozen=True, kw_only=True):
    cwd: str
    git_root: str | None = None
    repository: str | None = None
    host_type: str | None = None
    repository_host: str | None = None
    branch: str | None = None
    head_commit: str | None = None
    base_commit: str | None = None
    pending_git_context: bool | None = None


class SessionContextClearedData(Payload, frozen=True, kw_only=True):
    initial_message: str | None = None
    messages_cleared: int


class SessionCustomAgentsUpdatedData(Payload, frozen=True, kw_only=True):
    agents: list[CustomAgentsUpdatedAgent]
    warnings: list[str]
    errors: list[str]


class SessionCustomNotificationData(Payload, frozen=True, kw_only=True):
    source: str
    name: str
    version: int | None = None
    subject: dict[str, str] | None = None
    payload: Any


class SessionErrorData(Payload, frozen=True, kw_only=True):
    originating_message_id: str | None = None
    error_type: str
    error_code: str | None = None
    provider_error_type: str | None = None
    provider_error_param: str | None = None
    eligible_for_auto_switch: bool | None = None
    message: str
    remediation: str | None = None
    stack: str | None = None
    status_code: int | None = None
    provider_call_id: str | None = None
    service_request_id: str | None = None
    url: str | None = None


class SessionExtensionsAttachmentsPushedData(Payload, frozen=True, kw_only=True):
    attachments: list[Attachment]


class SessionExtensionsLoadedData(Payload, frozen=True, kw_only=True):
    extensions: list[ExtensionsLoadedExtension]


class SessionFusionChangeCheckpointData(Payload, frozen=True, kw_only=True):
    code_changes: ShutdownCodeChanges


class SessionFusionCommitStartedData(Payload, frozen=True, kw_only=True):
    fusion_id: str
    commit_id: str
    source_phase_id: str
    source_model: str
    kind: str
    tool_call_id: str | None


class SessionFusionCompletedData(Payload, frozen=True, kw_only=True):
    fusion_id: str
    commit_id: str
    turn_id: str
    synthetic_model: str
    pattern: str
    outcome: str
    final_source_phase_id: str | None
    final_source_model: str | None
    follow_up_model: str
    degraded_reason: str | None
    phase_count: int
    request_count: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cache_write_tokens: int | None = None
    total_nano_aiu: float
    duration_ms: float
    awaiting_background_work: bool | None = None


class SessionFusionHandoffData(Payload, frozen=True, kw_only=True):
    fusion_id: str
    source_phase_id: str
    target_phase_id: str
    target_model: str
    message: Any


class SessionFusionResolvedData(Payload, frozen=True, kw_only=True):
    fusion_id: str
    turn_id: str
    contract_version: int
    synthetic_model: str
    policy: str
    route_source: str | None = None
    plan_version: str | None = None
    policy_version: str | None = None
    model_universe_version: str | None = None
    rule_id: str | None = None
    selected_rule_id: str | None = None
    rule_index: int | None = None
    rule_name: str | None = None
    scores: FusionScores | None = None
    pattern: str
    hint: str | None = None
    phase_plan: list[FusionPhasePlanStep] | None = None
    primary_model: str
    secondary_model: str | None
    judge_model: str | None = None
    repair_model: str | None = None
    critics: list[FusionCritic] | None = None
    fallback_model: str
    follow_up_model: str
    follow_up: FusionFollowUpRecommendation | None = None
    routing_latency_ms: float | None = None


class SessionFusionRouteFailedData(Payload, frozen=True, kw_only=True):
    attempt_id: str
    synthetic_model: str
    policy: str
    reason: str
    error_message: str | None = None
    fallback_model: str
    routing_latency_ms: float | None = None


class SessionFusionRouteStartedData(Payload, frozen=True, kw_only=True):
    attempt_id: str
    turn_kind: str
    synthetic_model: str | None = None
    policy: str | None = None


class SessionHandoffData(Payload, frozen=True, kw_only=True):
    handoff_time: str
    source_type: str
    repository: HandoffRepository | None = None
    context: str | None = None
    summary: str | None = None
    remote_session_id: str | None = None
    host: str | None = None


class SessionIndexedSearchData(Payload, frozen=True, kw_only=True):
    state: str | None = None
    kind: str
    outcome: str | None = None
    file_count: float | None = None
    startup_duration_ms: float | None = None
    forced_by_env: bool | None = None
    warm_start: bool | None = None
    disabled_reason: str | None = None
    error_message: str | None = None
    eligible: bool | None = None
    error_type: str | None = None
    exit_code: float | None = None
    phase: str | None = None
    changed_file_count: float | None = None
    added_file_count: float | None = None
    deleted_file_count: float | None = None
    total_change_count: float | None = None
    walk_duration_ms: float | None = None
    update_duration_ms: float | None = None
    total_duration_ms: float | None = None


class SessionInfoData(Payload, frozen=True, kw_only=True):
    info_type: str
    message: str
    url: str | None = None
    tip: str | None = None


class SessionLimitsExhaustedResponse(Payload, frozen=True, kw_only=True):
    action: str
    additional_ai_credits: float | None = None
    max_ai_credits: float | None = None


class SessionLimitsExhaustedCompletedData(Payload, frozen=True, kw_only=True):
    request_id: str
    response: SessionLimitsExhaustedResponse


class SessionLimitsExhaustedRequestedData(Payload, frozen=True, kw_only=True):
    request_id: str
    used_ai_credits: float
    max_ai_credits: float


class SessionManagedPluginProgressData(Payload, frozen=True, kw_only=True):
    phase: str
    plugin_specs: list[str]


class SessionManagedSettingsEnforcedData(Payload, frozen=True, kw_only=True):
    action: str
    escalation: str | None = None
    setting: str
    fail_closed: bool
    message: str


class SessionMcpServerNeedsReconnectData(Payload, frozen=True, kw_only=True):
    server_name: str


class SessionMcpServerRemovedData(Payload, frozen=True, kw_only=True):
    server_name: str


class SessionMcpServerStatusChangedData(Payload, frozen=True, kw_only=True):
    server_name: str
    status: str
    error: str | None = None
    error_classification: str | None = None
    config_source: str | None = None


class SessionMcpServerToolsLoadedData(Payload, frozen=True, kw_only=True):
    server_name: str
    tool_count: int


class SessionMemoryChangedData(Payload, frozen=True, kw_only=True):
    pass


class SessionModeChangedData(Payload, frozen=True, kw_only=True):
    previous_mode: str
    new_mode: str


class SessionModeNoticeDeliveredData(Payload, frozen=True, kw_only=True):
    mode: str
    content: str | None = None


class SessionModelChangeData(Payload, frozen=True, kw_only=True):
    previous_model: str | None = None
    new_model: str
    provider_id: str | None = None
    previous_provider_id: str | None = None
    previous_reasoning_effort: str | None = None
    reasoning_effort: str | None = None
    reasoning_effort_model: str | None = None
    reasoning_effort_managed: bool | None = None
    previous_reasoning_summary: str | None = None
    reasoning_summary: str | None = None
    previous_verbosity: str | None = None
    verbosity: str | None = None
    context_tier: str | None = None
    context_tier_managed: bool | None = None
    cause: str | None = None
    source: str | None = None
    previous_auto_tier: str | None = None
    auto_tier: str | None = None
    auto_tier_managed: bool | None = None


class SessionModelDeselectedData(Payload, frozen=True, kw_only=True):
    previous_model: str
    reason: str


class SessionPermissionRecoveryData(Payload, frozen=True, kw_only=True):
    episode_id: str
    owner_session_id: str | None = None
    owner_agent_id: str | None = None
    status: str
    on_blocked: str
    reason: str
    max_attempts: int
    attempts: list[PermissionRecoveryAttempt]


class SessionPermissionsChangedData(Payload, frozen=True, kw_only=True):
    previous_mode: str | None = None
    mode: str | None = None
    assisted_approval_model: str | None = None


class SessionPlanChangedData(Payload, frozen=True, kw_only=True):
    operation: str


class SessionQuotaObservationData(Payload, frozen=True, kw_only=True):
    observation: ProviderQuotaState


class SessionRemoteSteerableChangedData(Payload, frozen=True, kw_only=True):
    remote_steerable: bool


class SessionRequestBodyCompressionDisabledData(Payload, frozen=True, kw_only=True):
    encoding: str | None = None


class SessionResumeData(Payload, frozen=True, kw_only=True):
    resume_time: str
    event_count: int
    events_file_size_bytes: int | None = None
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
    already_in_use: bool | None = None
    session_was_active: bool | None = None
    remote_steerable: bool | None = None
    continue_pending_work: bool | None = None


class SessionScheduleCancelledData(Payload, frozen=True, kw_only=True):
    id: int


class SessionScheduleCreatedData(Payload, frozen=True, kw_only=True):
    id: int
    interval_ms: int | None = None
    cron: str | None = None
    tz: str | None = None
    at: int | None = None
    prompt: str
    recurring: bool | None = None
    self_paced: bool | None = None
    display_prompt: str | None = None
    origin: str | None = None


class SessionScheduleRearmedData(Payload, frozen=True, kw_only=True):
    id: int
    next_run_at: int


class SessionSessionLimitsChangedData(Payload, frozen=True, kw_only=True):
    session_limits: SessionLimitsConfig | None


class SessionSnapshotRewindData(Payload, frozen=True, kw_only=True):
    up_to_event_id: str
    events_removed: int
    event_ids: list[str] | None = None


class SessionTaskCompleteData(Payload, frozen=True, kw_only=True):
    summary: str | None = None
    success: bool | None = None
    outcome: str | None = None
    reason: str | None = None
    objective_id: int | None = None
    blocker: TaskBlocker | None = None


class SessionTodosChangedData(Payload, frozen=True, kw_only=True):
    pass


class SessionTruncationData(Payload, frozen=True, kw_only=True):
    token_limit: int
    pre_truncation_tokens_in_messages: int
    pre_truncation_messages_length: int
    post_truncation_tokens_in_messages: int
    post_truncation_messages_length: int
    tokens_removed_during_truncation: int
    messages_removed_during_truncation: int
    performed_by: str


class UsageCheckpointModelCacheState(Payload, frozen=True, kw_only=True):
    model_id: str
    cache_expires_at: str
    cache_ttl_seconds: int


class SessionUsageCheckpointData(Payload, frozen=True, kw_only=True):
    tool_usage_request_ids: list[str] | None = None
    total_nano_aiu: float
    accounting_snapshot: UsageGetMetricsResult | None = None
    provider_model_metrics: list[UsageMetricsProviderModelMetric] | None = None
    usage_accounting_watermarks: dict[str, int] | None = None
    total_premium_requests: float | None = None
    model_cache_state: list[UsageCheckpointModelCacheState] | None = None
    prompt_cache_break_state: list[Any] | None = None


class SessionUsageRecordData(Payload, frozen=True, kw_only=True):
    usage: AssistantUsageData


class SessionWarningData(Payload, frozen=True, kw_only=True):
    warning_type: str
    message: str
    originating_message_id: str | None = None
    url: str | None = None
    remediation: str | None = None


class SessionWorkspaceFileChangedData(Payload, frozen=True, kw_only=True):
    path: str
    operation: str


class SkillContextDeliveredData(Payload, frozen=True, kw_only=True):
    content: str
    source: str
    interaction_id: str | None = None


class SkillContextDeliveredRefData(Payload, frozen=True, kw_only=True):
    content_id: str
    prefix: str | None = None
    suffix: str | None = None
    source: str
    interaction_id: str | None = None


class SkillInvokedData(Payload, frozen=True, kw_only=True):
    name: str
    invoked_at_turn: int | None = None
    model: str | None = None
    path: str
    content: str
    allowed_tools: list[str] | None = None
    disable_model_invocation: bool | None = None
    source: str | None = None
    plugin_name: str | None = None
    plugin_version: str | None = None
    description: str | None = None
    trigger: str | None = None


class SkillInvokedRefData(Payload, frozen=True, kw_only=True):
    name: str
    invoked_at_turn: int | None = None
    model: str | None = None
    path: str
    content_id: str
    content_length: int
    allowed_tools: list[str] | None = None
    disable_model_invocation: bool | None = None
    source: str | None = None
    plugin_name: str | None = None
    plugin_version: str | None = None
    description: str | None = None
    trigger: str | None = None


class SubagentCompletedData(Payload, frozen=True, kw_only=True):
    tool_call_id: str
    agent_name: str
    agent_display_name: str
    model: str | None = None
    first_dispatched_model: str | None = None
    configured_model_preference: str | None = None
    explicit_model_override: str | None = None
    explicit_model_matches_preference: bool | None = None
    model_override_reason: str | None = None
    model_selection_source: str | None = None
    configured_model_matches_actual: bool | None = None
    total_tool_calls: int | None = None
    total_tokens: int | None = None
    duration_ms: int | None = None
    cancelled: bool | None = None


class SubagentConfiguredData(Payload, frozen=True, kw_only=True):
    model: str
    reasoning_effort: str | None = None
    context_tier: str | None = None
    multi_turn: bool


class SubagentDeselectedData(Payload, frozen=True, kw_only=True):
    pass


class SubagentFailedData(Payload, frozen=True, kw_only=True):
    tool_call_id: str
    agent_name: str
    agent_display_name: str
    error: str
    model: str | None = None
    first_dispatched_model: str | None = None
    configured_model_preference: str | None = None
    explicit_model_override: str | None = None
    explicit_model_matches_preference: bool | None = None
    model_override_reason: str | None = None
    model_selection_source: str | None = None
    configured_model_matches_actual: bool | None = None
    total_tool_calls: int | None = None
    total_tokens: int | None = None
    duration_ms: int | None = None


class SubagentSelectedData(Payload, frozen=True, kw_only=True):
    agent_name: str
    agent_display_name: str
    tools: list[str] | None


class SubagentStartedData(Payload, frozen=True, kw_only=True):
    tool_call_id: str
    agent_name: str
    agent_display_name: str
    agent_description: str
    model: str | None = None
    task_model_source: str | None = None
    model_selection_source: str | None = None
    workflow_run_id: str | None = None
    parent_id: str | None = None
    resumable: bool | None = None
    agent_type: str | None = None
    execution_mode: str | None = None


class SystemNotificationWorkflowPauseInfo(Payload, frozen=True, kw_only=True):
    type: str
    key: str | None = None


class SystemNotification(Payload, frozen=True, kw_only=True):
    type: str
    agent_id: str | None = None
    display_name: str | None = None
    agent_type: str | None = None
    status: str | None = None
    description: str | None = None
    prompt: str | None = None
    entry_id: str | None = None
    sender_name: str | None = None
    sender_type: str | None = None
    summary: str | None = None
    shell_id: str | None = None
    exit_code: int | None = None
    source_path: str | None = None
    trigger_file: str | None = None
    trigger_tool: str | None = None
    run_id: str | None = None
    workflow_name: str | None = None
    consumed_subagents: int | None = None
    elapsed_ms: int | None = None
    consumed_nano_aiu: int | None = None
    attempt: int | None = None
    result_preview: str | None = None
    failure: Any = None
    retry_guidance: str | None = None
    pause_info: SystemNotificationWorkflowPauseInfo | None = None
    metadata: Any = None


class SystemNotificationData(Payload, frozen=True, kw_only=True):
    content: str
    kind: SystemNotification
    responses_reasoning: ResponsesReasoning | None = None


class ToolSearchActivatedData(Payload, frozen=True, kw_only=True):
    strategy: str
    tool_names: list[str]


class UiEphemeralQueryData(Payload, frozen=True, kw_only=True):
    request_id: str
    phase: str
    chunk: str | None = None
    answer: str | None = None
    error: str | None = None


class UserInputCompletedData(Payload, frozen=True, kw_only=True):
    request_id: str
    answer: str | None = None
    was_freeform: bool | None = None


class UserInputRequestedData(Payload, frozen=True, kw_only=True):
    request_id: str
    question: str
    choices: list[str] | None = None
    allow_freeform: bool | None = None
    tool_call_id: str | None = None


class WorkflowRunSettledData(Payload, frozen=True, kw_only=True):
    run_id: str
    status: str
    consumed_subagents: int
    consumed_nano_aiu: int
    elapsed_ms: int
    failure_type: str | None = None


class WorkflowRunStartedData(Payload, frozen=True, kw_only=True):
    run_id: str
    workflow_name: str
    attempt: int


class WorkflowRunUpdatedData(Payload, frozen=True, kw_only=True):
    run_id: str
    revision: int
