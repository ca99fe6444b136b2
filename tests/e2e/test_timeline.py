"""The real runtime's events, translated into `updates`; and what a session passes on to it."""

import json
import threading

import anyio
import pytest

from handrail import (
    Blob,
    Callbacks,
    Handler,
    HandlerError,
    PermissionRequest,
    PermissionResponse,
    RpcError,
    StateError,
    Tool,
    current_session,
    tool,
    updates,
)
from handrail.copilot import payloads
from handrail.testing import Call, HttpError, Reply
from tests.e2e.samples import PIXEL

pytestmark = pytest.mark.anyio

LOOKUP = Tool(name="lookup", description="Look a key up.")


@pytest.fixture(scope="module")
def anyio_backend():
    return "trio"


async def approve(event):
    return PermissionResponse.approve() if isinstance(event, PermissionRequest) else None


async def test_a_turns_updates_in_order(stage):
    echo = Call("bash", command="echo hello", description="Greet")
    stage.script(
        Reply("First this. ", reasoning="A shell will do.", calls=[echo], input_tokens=100, output_tokens=20),
        Reply(["It said ", "hello."], input_tokens=130, output_tokens=3),
        Reply("Again.", input_tokens=150, output_tokens=1),
    )
    async with stage.session(approve) as session:
        async with session.turn("Greet me") as turn:
            seen = [update async for update in turn]
        assert seen == stage.spy.updates()
        second = await session.run("Once more")

    thought, first, call, notice, ended, *rest, complete = (
        update for update in seen if not isinstance(update, updates.ContextUsage)
    )
    assert thought == updates.AgentThoughtChunk(session_id=session.id, text="A shell will do.")
    assert [chunk.text for chunk in (first, *rest)] == ["First this. ", "It said ", "hello."]
    assert (call.name, call.raw_input) == ("bash", echo.arguments)
    assert (notice.tool_name, notice.arguments_summary) == ("bash", "echo hello")
    assert (ended.tool_call_id, ended.name, ended.failed) == (call.tool_call_id, "bash", False)
    assert ended.raw_output.startswith("hello\n")
    assert complete.content == turn.result.text == "It said hello."

    context = [update for update in seen if isinstance(update, updates.ContextUsage)]
    assert [c.input_tokens for c in context if c.input_tokens_source == "provider"] == [100, 130]
    assert {c.input_tokens_source for c in context} == {"estimate", "provider"}
    usage = complete.usage
    assert usage == turn.result.usage
    assert (usage.input_tokens, usage.output_tokens, usage.tokens_used) == (230, 23, 253)
    assert (usage.last_input_tokens, usage.model, usage.cost_usd) == (130, "scripted", None)
    assert usage.max_context_tokens == context[-1].max_context_tokens > 0
    assert second.usage.tokens_used == 151


async def test_every_event_arrives_once_with_its_payload(stage):
    app, messages = Callbacks(), []

    @app.on("assistant.message")
    async def note(event):
        messages.append(event.event.data)

    stage.script("Hello.")
    async with stage.session(app) as session:
        await session.run("Hi")
        stored = (await session.call("session.getMessages"))["events"]
    [message] = messages
    assert isinstance(message, payloads.AssistantMessageData)
    assert message.content == "Hello."
    ids = [json.loads(event.event.raw)["id"] for event in stage.spy.events]
    assert len(ids) == len(set(ids))
    stored_ids = [event["id"] for event in stored]
    assert [each for each in ids if each in stored_ids] == stored_ids


async def test_the_to_do_list_becomes_a_plan(stage):
    insert = (
        "INSERT INTO todos (id, title, status) VALUES ('a', 'Read', 'in_progress'), ('b', 'Write', 'pending')"
    )
    finish = "UPDATE todos SET status = 'done' WHERE id = 'a'"
    async with stage.session() as session:
        for query in insert, finish:
            stage.script(Call("sql", description="Track", query=query), "Noted.")
            await session.run("Keep a list")
    plans = [[(e.content, e.status) for e in plan.entries] for plan in stage.spy.updates(updates.Plan)]
    assert plans == [
        [("Read", "in_progress"), ("Write", "pending")],
        [("Read", "completed"), ("Write", "pending")],
    ]


async def test_compaction_is_history_trimmed(stage):
    stage.script("A long answer. " * 500, "<overview>We chatted.</overview>", "Go on.")
    async with stage.session() as session:
        await session.run("Chat")
        await session.call("session.history.compact")
        assert (await session.run("And now?")).text == "Go on."
    [trimmed], [native] = (
        stage.spy.updates(updates.HistoryTrimmed),
        stage.spy.native("session.compaction_complete"),
    )
    assert (trimmed.reason, trimmed.dropped_turns) == ("compaction", None)
    assert trimmed.dropped_messages == native.data.messages_removed > 0
    assert trimmed.tokens_before == native.data.pre_compaction_tokens > 0
    assert trimmed.tokens_after == native.data.post_compaction_tokens > 0
    assert "A long answer." not in stage.requests[-1].text
    assert not any("We chatted" in chunk.text for chunk in stage.spy.updates(updates.AgentMessageChunk))


async def test_truncation_is_history_trimmed(stage):
    def talk_but_never_summarise(request):
        if "More, please" not in request.last:
            return HttpError(400)
        tokens = 9000 + request.text.count("word ")  # the full CLI goes by the provider's count
        return Reply("word " * 12_000, input_tokens=tokens, output_tokens=12_000)

    stage.script(*[talk_but_never_summarise] * 4)
    async with stage.session(
        extra={"modelCapabilities": {"limits": {"max_prompt_tokens": 30_000}}}
    ) as session:
        for _ in range(3):
            await session.run("More, please")
    [trimmed] = stage.spy.updates(updates.HistoryTrimmed)
    assert (trimmed.reason, trimmed.token_budget) == ("truncation", 30_000)
    assert trimmed.dropped_messages > 0
    assert trimmed.tokens_before > trimmed.tokens_after


async def test_model_instructions_and_attachments_reach_the_model(stage):
    (stage.work / "notes.txt").write_text("Some notes")
    stage.script("Seen.")
    async with stage.session(model="other", instructions="Answer like a pirate.") as session:
        with pytest.raises(FileNotFoundError, match=r"missing\.txt"):
            await session.run("Look", ["missing.txt"])
        await session.run("Look", ["notes.txt", Blob(data=PIXEL, mime_type="image/png")])
    [request] = stage.requests
    assert request.model == "other"
    assert "Answer like a pirate." in request.system
    assert str(stage.work / "notes.txt") in request.text
    assert "data:image/png;base64," in json.dumps(request.messages)


async def test_set_mode(stage):
    async with stage.session() as session:
        for mode in "plan", "interactive":
            await session.set_mode(mode)
            assert await session.call("session.mode.get") == mode
        with pytest.raises(RpcError):
            await session.set_mode("no such mode")


async def test_a_resume_finds_its_directory_and_takes_new_handlers_and_tools(stage):
    stage.script("Noted: 4711.", Call("bash", command="touch here", description="Make"), "Done.")
    async with stage.session() as first:
        await first.run("Remember")
    async with stage.agent.session(approve, resume=first.id, tools=[LOOKUP]) as session:
        assert (session.id, session.cwd) == (first.id, stage.work)
        assert (await session.wait()).stop_reason == "idle"
        await session.run("Make a file")
    assert "Noted: 4711." in stage.requests[1].text
    assert "lookup" in stage.requests[1].tools
    assert (stage.work / "here").exists()


async def test_turns_queue_and_cancelling_the_caller_cancels_its_turn(stage):
    stage.script(Reply("Stuck", hold=threading.Event()), "Second.")
    async with stage.session() as session, anyio.create_task_group() as caller:
        caller.start_soon(session.run, "First")
        await stage.spy.until(lambda: stage.spy.updates(updates.AgentMessageChunk))
        with anyio.CancelScope(shield=True):
            caller.cancel_scope.cancel()
            assert (await session.run("Second")).text == "Second."
    assert [done.outcome for done in stage.spy.updates(updates.TurnComplete)] == ["cancelled", "completed"]


async def test_a_turn_cancelled_as_it_starts_does_not_leak_into_the_next(stage):
    async with stage.session() as session:
        for number in range(5):
            stage.script(*[lambda request: f"Re: {request.last.split('#')[1]}"] * 2)
            async with session.turn("#Dropped#"):
                pass
            result = await session.run(f"#{number}#")
            assert (result.outcome, result.text) == ("completed", f"Re: {number}")
    assert len(stage.spy.updates(updates.TurnComplete)) == 10


async def test_a_handler_may_cancel_its_turn_but_not_start_one(stage):
    app = Callbacks()

    @app.on(PermissionRequest)
    async def cancel_then_approve(event):
        with pytest.raises(StateError, match="its own session"):
            await current_session().run("Nested")
        await current_session().cancel()
        return PermissionResponse.approve()

    stage.script(Call("bash", command="touch made", description="Make"))
    async with stage.session(app) as session:
        assert (await session.run("Go")).outcome == "cancelled"
    assert not (stage.work / "made").exists()


async def test_a_failing_observer_cancels_the_turn(stage):
    app = Callbacks()

    @app.on(updates.ToolCall)
    async def crash(call):
        raise KeyError("A bug")

    stage.script(Call("bash", command="touch made", description="Make"))
    async with stage.session(app, approve) as session:
        with pytest.raises(HandlerError) as caught:
            await session.run("Go")
    assert isinstance(caught.value.__cause__, KeyError)
    assert not (stage.work / "made").exists()


async def test_a_tool_knows_its_session_and_can_be_vetoed_or_stopped(stage):
    class Desk(Handler):
        @tool
        def whoami(self, secret: bool) -> str:
            return current_session().id

        @tool(needs_approval=True)
        async def deploy(self):
            pytest.fail("The tool ran")

        async def veto(self, request):
            return "No secrets." if request.invocation.arguments["secret"] else None

        async def on_permission_request(self, event):
            return PermissionResponse.deny("Enough.", stop=True)

    stalls = Reply(hold=threading.Event())
    stage.script(Call("whoami", secret=False), Call("whoami", secret=True), Call("deploy"), stalls)
    async with stage.session(Desk()) as session:
        result = await session.run("Go")
    assert stage.requests[1].last == session.id
    assert "No secrets." in stage.requests[2].last
    assert (result.outcome, result.stop_reason, len(result.denials)) == ("cancelled", "denied", 2)
