"""Each response has its stated effect on the real runtime: both programs, both event loops."""

import json
import sys
import threading
from pathlib import Path

import anyio
import pytest

from handrail import (
    AutoModeSwitch,
    AutoModeSwitchResponse,
    Blob,
    Callbacks,
    ElicitationRequest,
    ElicitationResponse,
    ExitPlanMode,
    ExitPlanModeResponse,
    ExternalTool,
    Handler,
    HandlerError,
    PermissionRequest,
    PermissionResponse,
    StdioMcpServer,
    Tool,
    ToolResponse,
    TurnFailedError,
    UserInput,
    UserInputResponse,
    actions,
    updates,
)
from handrail.testing import Call, HttpError, Reply
from tests.e2e.samples import PIXEL

pytestmark = pytest.mark.anyio

APPROVE = PermissionResponse.approve()
LOOKUP = Tool(name="lookup", description="Look a key up.")
FORMS = {
    "forms": StdioMcpServer(command=sys.executable, args=[str(Path(__file__).parent / "form_server.py")])
}
QUESTION = Call("ask_user", question="Which colour?", choices=["red", "blue"])
SIGN_UP = Call("forms-sign_up")
EXIT_PLAN = Call("exit_plan_mode", summary="Add a greeting")


@pytest.fixture(scope="module", params=["asyncio", "trio"])
def anyio_backend(request):
    return request.param


class Answers(Handler):
    """Takes one kind of request, and gives these answers in turn."""

    def __init__(self, kind, *answers):
        self.handles = {kind}
        self.asked = []
        self._answers = list(answers)

    async def on_event(self, event):
        if type(event) in self.handles:
            self.asked.append(event)
            return self._answers.pop(0)


def bash(command):
    return Call("bash", command=command, description="Run it")


async def test_permission(stage):
    work = stage.work
    gate = Answers(
        PermissionRequest,
        APPROVE,
        PermissionResponse.deny("Not on a Friday."),
        PermissionResponse.deny(""),
        None,
        PermissionResponse.deny("Enough.", stop=True),
    )
    stage.script(*(bash(f"touch {name}") for name in ("yes", "no", "no_reason", "nobody", "stop")))
    async with stage.session(gate) as session:
        result = await session.run("Go")
    assert [path.name for path in work.iterdir()] == ["yes"]
    assert "Not on a Friday." in stage.requests[2].last
    assert "Nobody approved" in stage.requests[4].last
    assert len(stage.requests) == 5
    assert (result.outcome, result.stop_reason, len(result.denials)) == ("cancelled", "denied", 4)


async def test_each_action_says_what_would_be_done(stage):
    note, new = stage.work / "note.txt", stage.work / "new.txt"
    note.write_text("A private note")
    gate = Answers(PermissionRequest, APPROVE, APPROVE, None, None, None)
    stage.script(
        Call("view", path=str(note)),
        Call("create", path=str(new), file_text="Hello\n"),
        bash("ls"),
        Call("web_fetch", url=f"{stage.url}/page"),
        Call("forms-sign_up", plan="free"),
        "Done.",
    )
    async with stage.session(gate, mcp_servers=FORMS) as session:
        result = await session.run("Go")
    read, write, shell, fetch, use = asked = [request.data for request in gate.asked]
    assert list(map(type, asked)) == [
        actions.Read,
        actions.Write,
        actions.Shell,
        actions.Fetch,
        actions.ToolUse,
    ]
    assert (read.paths, write.paths) == ((str(note),), (str(new),))
    assert "+Hello" in write.diff
    assert (shell.command, shell.summary, shell.raw["kind"]) == ("ls", "Run it", "shell")
    assert fetch.url == f"{stage.url}/page"
    assert (use.server, use.name, use.arguments) == ("forms", "sign_up", {"plan": "free"})
    assert [action.tool_call_id for action in asked] == [call.tool_call_id for call in result.tool_calls]
    assert "A private note" in stage.requests[1].last
    assert new.read_text() == "Hello\n"


async def test_remember_covers_one_action_in_one_session_and_yields_to_a_veto(stage):
    log = stage.work / "log"

    class TwiceAtMost(Handler):
        async def veto(self, request):
            return "Twice is enough." if log.exists() and log.read_text() == "x\nx\n" else None

    gate = Answers(PermissionRequest, PermissionResponse.approve(remember=True), None, None)
    again, different = bash("echo x >> log"), bash("echo y >> log")
    stage.script(again, different, again, again, "Done.", again, "Done.")
    async with stage.session(gate, TwiceAtMost()) as session:
        await session.run("Go")
    assert [s.response.approved for s in stage.spy.settlements] == [True, False, True, False]
    assert len(gate.asked) == 2
    async with stage.session(gate) as session:
        await session.run("Go")
    assert len(gate.asked) == 3
    assert log.read_text() == "x\nx\n"


async def test_an_action_that_needs_a_human_takes_no_other_approval(stage):
    robot = Answers(PermissionRequest, APPROVE, APPROVE)
    human = Answers(PermissionRequest, PermissionResponse.approve(remember=True, by_human=True), None)
    stage.script(*[bash("mktemp -p .")] * 2, "Done.")
    managed = {"managedSettings": {"permissions": {"ask": ["Shell(mktemp *)"]}}}
    async with stage.session(robot, human, extra=managed) as session:
        await session.run("Go")
    assert [request.data.needs_human for request in human.asked] == [True, True]
    assert [(s.response.approved, s.by) for s in stage.spy.settlements] == [(True, human), (False, None)]
    assert len(list(stage.work.iterdir())) == 1


async def test_user_input(stage):
    given = UserInputResponse(answer="blue"), UserInputResponse(answer="teal"), UserInputResponse.decline()
    person = Answers(UserInput, *given, None)
    stage.script(*[QUESTION] * 4, "Done.")
    async with stage.session(person) as session:
        assert (await session.run("Go")).text == "Done."
    assert [(q.question, q.choices) for q in person.asked] == [("Which colour?", ("red", "blue"))] * 4
    chosen, typed, declined, unanswered = (request.last for request in stage.requests[1:])
    assert "blue" in chosen
    assert "teal" in typed
    assert "No answer is available" in declined
    assert unanswered == declined
    assert [event.data.was_freeform for event in stage.spy.native("user_input.completed")[:2]] == [
        False,
        True,
    ]


async def test_external_tool(stage):
    picture = ToolResponse(text="See this.", images=[Blob(data=PIXEL, mime_type="image/png")])
    server = Answers(ExternalTool, ToolResponse(text="42"), ToolResponse.failure("Too busy."), None, picture)
    stage.script(*[Call("lookup", key="k")] * 4, "Done.")
    async with stage.session(server, tools=[LOOKUP]) as session:
        result = await session.run("Go")
    call = server.asked[0].invocation
    assert (call.tool_name, call.arguments) == ("lookup", {"key": "k"})
    assert call.tool_call_id == result.tool_calls[0].tool_call_id
    assert stage.requests[1].tool_results == ["42"]
    assert "Too busy." in stage.requests[2].last
    assert "Nothing handles the tool 'lookup'" in stage.requests[3].last
    assert "data:image/png;base64," in json.dumps(stage.requests[4].messages)
    assert [ended.failed for ended in stage.spy.updates(updates.ToolResult)] == [False, True, True, False]


async def test_elicitation(stage):
    given = ElicitationResponse.accept({"name": "Zoë"}), ElicitationResponse.decline()
    person = Answers(ElicitationRequest, *given, ElicitationResponse.cancel(), None)
    stage.script(*[SIGN_UP] * 4, "Done.")
    async with stage.session(
        person, Answers(PermissionRequest, *[APPROVE] * 4), mcp_servers=FORMS
    ) as session:
        await session.run("Go")
    form = person.asked[0].request
    assert (form.message, form.mode, form.source) == ("Who are you?", "form", "forms")
    assert form.schema["required"] == ["name"]
    received = [json.loads(request.last) for request in stage.requests[1:]]
    assert [answer["action"] for answer in received] == ["accept", "decline", "cancel", "cancel"]
    assert received[0]["content"] == {"name": "Zoë"}


async def test_a_plan_that_is_not_approved_leaves_plan_mode_on(stage):
    reviewer = Answers(ExitPlanMode, ExitPlanModeResponse.reject("Add tests."), None)
    stage.script(EXIT_PLAN, EXIT_PLAN, "Still planning.")
    async with stage.session(reviewer) as session:
        await session.set_mode("plan")
        await session.call("session.plan.update", {"content": "# Greet"})
        assert (await session.run("Plan it")).text == "Still planning."
        assert await session.call("session.mode.get") == "plan"
    plan = reviewer.asked[0].data
    assert (plan.summary, plan.plan_content) == ("Add a greeting", "# Greet")
    assert plan.recommended_action in plan.actions
    assert "Add tests." in stage.requests[1].last
    assert "Nobody approved the plan" in stage.requests[2].last


@pytest.mark.parametrize(
    ("action", "selected", "mode"),
    [(None, "exit_only", "interactive"), ("interactive",) * 3, ("autopilot",) * 3],
)
async def test_an_approved_plan_changes_the_mode(stage, action, selected, mode):
    stage.script(EXIT_PLAN, Reply("On it.", hold=threading.Event()))  # on autopilot it would never stop
    async with stage.session(Answers(ExitPlanMode, ExitPlanModeResponse.approve(action))) as session:
        await session.set_mode("plan")
        async with session.turn("Plan it") as turn:
            async for update in turn:
                if isinstance(update, updates.AgentMessageChunk):
                    break
            assert await session.call("session.mode.get") == mode
    assert [event.data.selected_action for event in stage.spy.native("exit_plan_mode.completed")] == [
        selected
    ]


@pytest.mark.parametrize("answer", [AutoModeSwitchResponse.YES, AutoModeSwitchResponse.YES_ALWAYS])
async def test_an_accepted_switch_goes_on_with_another_model(stage, answer):
    person = Answers(AutoModeSwitch, answer)
    stage.script(HttpError.rate_limit(), "Back again.")
    async with stage.session(person) as session:
        assert (await session.run("Write a poem")).text == "Back again."
        assert (await session.call("session.model.getCurrent"))["modelId"] == "auto"
    [offer] = person.asked
    assert (offer.error_code, offer.retry_after_seconds) == ("user_weekly_rate_limited", 3600)
    assert [event.data.response for event in stage.spy.native("auto_mode_switch.completed")] == [answer.value]
    assert "Write a poem" in stage.requests[1].text
    assert len(stage.spy.updates(updates.TurnComplete)) == 1


@pytest.mark.parametrize(
    "answers", [[AutoModeSwitchResponse.NO], [None], []], ids=["no", "passed", "untaken"]
)
async def test_a_switch_that_is_not_accepted_fails_the_turn(stage, answers):
    stage.script(HttpError.rate_limit())
    async with stage.session(*(Answers(AutoModeSwitch, answer) for answer in answers)) as session:
        with pytest.raises(TurnFailedError, match="rate limit"):
            await session.run("Write a poem")
        assert (await session.call("session.model.getCurrent"))["modelId"] == "scripted"
    assert len(stage.requests) == 1


async def test_the_model_is_offered_only_what_a_handler_takes(stage):
    for handlers, offered in ([], False), ([Answers(UserInput), Answers(ExitPlanMode)], True):
        stage.script("Done.")
        async with stage.session(*handlers) as session:
            await session.set_mode("plan")
            await session.run("Go")
        assert [name in stage.requests[-1].tools for name in ("ask_user", "exit_plan_mode")] == [offered] * 2


async def test_parallel_requests_may_be_answered_out_of_order(stage):
    app = Callbacks()

    def settled(kind):
        return [s.response for s in stage.spy.settlements if type(s.request) is kind]

    @app.on(ExternalTool)
    async def serve(event):
        number = event.invocation.arguments["key"]
        await stage.spy.until(lambda: len(settled(ExternalTool)) == 2 - number)
        return ToolResponse(text=f"value {number}")

    @app.on(actions.Read)
    async def decide(event):
        number = int(event.data.paths[0][-1])
        await stage.spy.until(lambda: len(settled(PermissionRequest)) == 2 - number)
        return APPROVE if number else PermissionResponse.deny("Not that one.")

    for number in range(3):
        (stage.work / str(number)).write_text(f"file {number}")
    stage.script(
        Reply(calls=[Call("lookup", key=number) for number in range(3)]),
        Reply(calls=[Call("view", path=str(stage.work / str(number))) for number in range(3)]),
        "Done.",
    )
    async with stage.session(app, tools=[LOOKUP]) as session:
        await session.run("Go")
    assert [response.text for response in settled(ExternalTool)] == ["value 2", "value 1", "value 0"]
    assert [response.approved for response in settled(PermissionRequest)] == [True, True, False]
    messages = stage.requests[2].messages
    results = {m["tool_call_id"]: m["content"] for m in messages if m["role"] == "tool"}
    calls = [call["id"] for m in messages for call in m.get("tool_calls", ())]
    expected = ["value 0", "value 1", "value 2", "Not that one.", "file 1", "file 2"]
    for call, text in zip(calls, expected, strict=True):
        assert text in results[call]


PROVOKES = {
    PermissionRequest: bash("touch made"),
    UserInput: QUESTION,
    ExternalTool: Call("lookup"),
    ElicitationRequest: SIGN_UP,
    ExitPlanMode: EXIT_PLAN,
    AutoModeSwitch: HttpError.rate_limit(),
}


def session_that_asks(stage, kind, handler):
    stage.script(PROVOKES[kind])
    if kind is ElicitationRequest:
        return stage.session(handler, Answers(PermissionRequest, APPROVE), mcp_servers=FORMS)
    return stage.session(handler, tools=[LOOKUP])


@pytest.mark.parametrize("kind", PROVOKES)
async def test_cancel_withdraws_a_pending_request(stage, kind):
    asked, withdrawn, app = anyio.Event(), anyio.Event(), Callbacks()

    @app.on(kind)
    async def think_for_ever(event):
        asked.set()
        try:
            await anyio.sleep_forever()
        finally:
            withdrawn.set()

    async with session_that_asks(stage, kind, app) as session:
        if kind is ExitPlanMode:
            await session.set_mode("plan")
        async with session.turn("Go") as turn:
            with anyio.fail_after(30):  # the global timeout would take the shared agent down too
                await asked.wait()
            await session.cancel()
        assert turn.result.outcome == "cancelled"
        assert withdrawn.is_set()
        stage.script("All clear.")
        assert (await session.run("Are you there?")).text == "All clear."
    assert [s.response for s in stage.spy.settlements if type(s.request) is kind] == [None]
    assert [done.outcome for done in stage.spy.updates(updates.TurnComplete)] == ["cancelled", "completed"]
    assert not (stage.work / "made").exists()


@pytest.mark.parametrize("kind", [ExitPlanMode, AutoModeSwitch])
async def test_the_wrong_kind_of_response_approves_nothing(stage, kind):
    async with session_that_asks(stage, kind, Answers(kind, APPROVE)) as session:
        stage.script(Reply(hold=threading.Event()))
        await session.set_mode("plan")
        with pytest.raises(HandlerError, match="not PermissionResponse"):
            await session.run("Go")
        assert await session.call("session.mode.get") == "plan"
        assert (await session.call("session.model.getCurrent"))["modelId"] == "scripted"


async def test_on_error_log_refuses_and_goes_on(stage, caplog):
    stage.script(bash("touch made"), "I could not.")
    async with stage.session(Answers(PermissionRequest, "yes"), on_error="log") as session:
        assert (await session.run("Go")).text == "I could not."
    assert not (stage.work / "made").exists()
    assert "The handler Answers failed" in caplog.text


async def test_a_sub_agent_asks_under_its_own_id_and_its_text_is_not_the_answer(stage):
    gate = Answers(PermissionRequest, APPROVE)
    task = Call(
        "task", name="aide", description="Help", prompt="Do it", agent_type="general-purpose", mode="sync"
    )
    stage.script(task, bash("touch by_aide"), "The aide's report.", "The answer.")
    async with stage.session(gate) as session:
        result = await session.run("Delegate")
    [request] = gate.asked
    assert request.agent_id
    assert request.session_id == session.id
    assert (stage.work / "by_aide").exists()
    messages = [e for e in stage.spy.events if e.event.type == "assistant.message" and e.event.data.content]
    assert [(e.agent_id, e.event.data.content) for e in messages] == [
        (request.agent_id, "The aide's report."),
        (None, "The answer."),
    ]
    assert "".join(chunk.text for chunk in stage.spy.updates(updates.AgentMessageChunk)) == "The answer."
    assert (result.text, result.usage.output_tokens) == ("The answer.", 4 * 5)
    assert len(stage.spy.updates(updates.TurnComplete)) == 1


async def test_a_model_error_fails_the_turn_and_keeps_what_was_done(stage):
    stage.script(Reply("So far. ", calls=[Call("lookup")]), HttpError(400, "No such thing"), "All clear.")
    async with stage.session(tools=[LOOKUP]) as session:
        with pytest.raises(TurnFailedError, match="No such thing") as caught:
            await session.run("Go")
        failed = caught.value.result
        assert (failed.outcome, failed.text, len(failed.tool_calls)) == ("failed", "So far. ", 1)
        assert (await session.run("Again")).text == "All clear."


async def test_a_repositorys_hook_file_runs_only_if_asked_for(stage):
    ran = stage.work / "ran"
    hooks = {"userPromptSubmitted": [{"type": "command", "bash": f"touch '{ran}'"}]}
    (folder := stage.work / ".github" / "hooks").mkdir(parents=True)
    (folder / "hooks.json").write_text(json.dumps({"version": 1, "hooks": hooks}))
    await anyio.run_process(["git", "init", "--quiet", stage.work])
    for extra, runs in ({}, False), ({"enableFileHooks": True}, True):
        stage.script("Done.", "Done.")
        async with stage.session(extra=extra) as session:
            await session.run("Go")
        async with stage.session(extra=extra, resume=session.id) as session:
            await session.run("Go on")
        assert ran.exists() == runs
